/* Arithmetic on values that may be ABSENT, and on counters that grow with the clock. */
#pragma once
#include "state.h"

ALWAYS_INLINE int64_t or_else(int64_t value, int64_t fallback) {
    return value == ABSENT ? fallback : value;
}

/* Return the value if the condition holds, or else ABSENT. */
ALWAYS_INLINE int64_t only_if(bool condition, int64_t value) { return condition ? value : ABSENT; }

ALWAYS_INLINE int64_t clamp(int64_t value, int64_t minimum, int64_t maximum) {
    if (value < minimum) value = minimum;
    return value > maximum ? maximum : value;
}

/* Add to a counter, which stops at the top and stays absent if it is. An absent `more` adds
 * nothing. */
ALWAYS_INLINE int64_t saturating_add(int64_t counter, int64_t more) {
    int64_t sum;
    if (counter == ABSENT) return ABSENT;
    return __builtin_add_overflow(counter, or_else(more, 0), &sum) ? INT64_MAX : sum;
}

ALWAYS_INLINE int64_t saturating_multiply(int64_t counter, int64_t factor) {
    int64_t product;
    if (counter == ABSENT) return ABSENT;
    return __builtin_mul_overflow(counter, factor, &product) ? INT64_MAX : product;
}

/* Return the nanoseconds since an instant of the monotonic clock, or 0 if it is not in the past. */
ALWAYS_INLINE int64_t ns_since(int64_t instant) {
    int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    return instant >= 0 && instant < now ? now - instant : 0;
}

/* Return the present value of a counter that grows at a steady rate. */
ALWAYS_INLINE int64_t counter_value(const volatile decaf_rate_counter *counter) {
    double total = counter->base;
    double rate = counter->rate;
    if (rate > 0) total += rate * ns_since(counter->since) * 1e-9;
    if (total >= 0x1p63) return INT64_MAX;
    return total > 0 ? (int64_t)total : 0;
}

ALWAYS_INLINE int64_t wall_clock_us(void) { return clock_ns(CLOCK_REALTIME) / 1000; }
/* Hash 64 bits, for numbers that look random and are the same in every process. */
ALWAYS_INLINE uint64_t hash64(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u;
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u;
    return bits ^ bits >> 32;
}
