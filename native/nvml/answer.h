/* Hand values to the caller, and stamp out the getters that do nothing more. */
#pragma once
#include <string.h>

#include "view.h"

#define NO_INSTANCE 0xFFFFFFFFu

/* Store a value, or give NOT_SUPPORTED for an absent one. */
#define PUT(out, value)                                                                            \
    ({                                                                                             \
        int64_t value_ = (value);                                                                  \
        value_ == ABSENT ? NVML_ERROR_NOT_SUPPORTED : (*(out) = value_, NVML_SUCCESS);             \
    })

/* Store a whole struct, if `present`. */
#define FILL(present, out, ...)                                                                    \
    ((present) ? (*(out) = (__typeof__(*(out))){__VA_ARGS__}, NVML_SUCCESS)                        \
               : NVML_ERROR_NOT_SUPPORTED)

#define NEEDS(condition) ((condition) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED)
#define READABLE(sensor)                                                                           \
    (view->ailing && HAS(gpu, sensor##_UNREADABLE) ? NVML_ERROR_UNKNOWN : NVML_SUCCESS)
#define CHECK(condition) ((condition) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT)

#define IF_VERSION(out, number, answer)                                                            \
    ((out)->version == VERSION_OF(*(out), number) ? (answer) : NVML_ERROR_ARGUMENT_VERSION_MISMATCH)

#define GETTER(name, access, type, value)                                                          \
    nvmlReturn_t name(nvmlDevice_t device, type *out) {                                            \
        ANSWER(access, device, out, PUT(out, value))                                               \
    }

/* Two values. The first decides whether there is an answer. */
#define PAIR_GETTER(name, access, type, first, second)                                             \
    nvmlReturn_t name(nvmlDevice_t device, type *one, type *two) {                                 \
        ANSWER(access, device, one && two,                                                         \
               PUT(one, first) ?: PUT(two, or_else(second, *one)))                                 \
    }

/* One of several values, by `choice`. */
#define CHOICE_GETTER(name, access, valid, value)                                                  \
    nvmlReturn_t name(nvmlDevice_t device, unsigned choice, unsigned *out) {                       \
        ANSWER(access, device, out && (valid), PUT(out, value))                                    \
    }

#define TEXT_GETTER(name, span)                                                                    \
    nvmlReturn_t name(nvmlDevice_t device, char *out, unsigned size) {                             \
        ANSWER(FACT, device, out, put_text(view, span, out, size))                                 \
    }

#define ALIAS(name, target) __typeof__(target) name __attribute__((alias(#target)));

ALWAYS_INLINE int64_t or_else(int64_t value, int64_t fallback) {
    return value == ABSENT ? fallback : value;
}

ALWAYS_INLINE int64_t only_if(bool condition, int64_t value) { return condition ? value : ABSENT; }

ALWAYS_INLINE int64_t clamp(int64_t value, int64_t least, int64_t most) {
    if (value < least) value = least;
    return value > most ? most : value;
}

/* Counters stop at the top, and stay absent if the first is. */
ALWAYS_INLINE int64_t add(int64_t counter, int64_t more) {
    int64_t sum;
    if (counter == ABSENT) return ABSENT;
    return __builtin_add_overflow(counter, or_else(more, 0), &sum) ? INT64_MAX : sum;
}

ALWAYS_INLINE int64_t scale(int64_t counter, int64_t factor) {
    int64_t product;
    if (counter == ABSENT) return ABSENT;
    return __builtin_mul_overflow(counter, factor, &product) ? INT64_MAX : product;
}

ALWAYS_INLINE int64_t since(int64_t instant) {
    int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    return instant >= 0 && instant < now ? now - instant : 0;
}

ALWAYS_INLINE int64_t accrued(const volatile decaf_accrual *accrual) {
    double total = accrual->base, rate = accrual->rate;
    if (rate > 0) total += rate * since(accrual->since) * 1e-9;
    return total >= 0x1p63 ? INT64_MAX : total > 0 ? (int64_t)total : 0;
}

ALWAYS_INLINE int64_t wall_clock_us(void) { return clock_ns(CLOCK_REALTIME) / 1000; }

static inline nvmlReturn_t put_text(const struct view *view, decaf_span span, char *out,
                                    unsigned size) {
    struct list text = list_at(view, span, 1);
    if (!span) return NVML_ERROR_NOT_SUPPORTED;
    if (text.count >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
    memcpy(out, text.data, text.count);
    out[text.count] = '\0';
    return NVML_SUCCESS;
}

/* A list call's `*count` is its room on the way in. Read it once, as an answer may run twice. */
ALWAYS_INLINE unsigned room_in(const unsigned *count, const void *array) {
    return count && array ? *count : 0;
}

ALWAYS_INLINE nvmlReturn_t put_count(unsigned *count, unsigned found, unsigned room) {
    *count = found;
    return found > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}
