/* Hand values to the caller, and stamp out the getters that do nothing more. */
#pragma once
#include <string.h>

#include "values.h"
#include "view.h"

#define NO_INSTANCE 0xFFFFFFFFu

/* Store a value, or give NOT_SUPPORTED for an absent one. */
#define PUT(out, value)                                                                            \
    ({                                                                                             \
        int64_t value_ = (value);                                                                  \
        if (value_ != ABSENT) *(out) = value_;                                                     \
        SUPPORTED_IF(value_ != ABSENT);                                                            \
    })

/* Store a whole struct if `present`, or else give NOT_SUPPORTED. */
#define FILL(present, out, ...)                                                                    \
    ({                                                                                             \
        bool present_ = (present);                                                                 \
        if (present_) *(out) = (__typeof__(*(out))){__VA_ARGS__};                                  \
        SUPPORTED_IF(present_);                                                                    \
    })

#define SUPPORTED_IF(condition) ((condition) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED)
/* Give UNKNOWN if a fault has broken the sensor. */
#define READABLE(sensor)                                                                           \
    (view->has_symptoms && HAS(gpu, sensor##_UNREADABLE) ? NVML_ERROR_UNKNOWN : NVML_SUCCESS)
#define VALID_IF(condition) ((condition) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT)

/* Give `answer` if a versioned struct is of version `number`. */
#define IF_VERSION(out, number, answer)                                                            \
    ((out)->version == VERSION_OF(*(out), number) ? (answer) : NVML_ERROR_ARGUMENT_VERSION_MISMATCH)

/* Define a getter of one number. `value` may use `view` and `gpu`. */
#define GETTER(name, access, type, value)                                                          \
    nvmlReturn_t name(nvmlDevice_t device, type *out) {                                            \
        ANSWER(access, device, out, PUT(out, value));                                              \
    }

/* Define a getter of two numbers. The first decides whether there is an answer, and stands in for
 * an absent second. */
#define PAIR_GETTER(name, access, type, first, second)                                             \
    nvmlReturn_t name(nvmlDevice_t device, type *one, type *two) {                                 \
        ANSWER(access, device, one && two,                                                         \
               FIRST_ERROR(PUT(one, first), PUT(two, or_else(second, *one))));                     \
    }

/* Define a getter of one of several numbers. `valid` and `value` may use `choice`. */
#define CHOICE_GETTER(name, access, valid, value)                                                  \
    nvmlReturn_t name(nvmlDevice_t device, unsigned choice, unsigned *out) {                       \
        ANSWER(access, device, out && (valid), PUT(out, value));                                   \
    }

#define TEXT_GETTER(name, span)                                                                    \
    nvmlReturn_t name(nvmlDevice_t device, char *out, unsigned size) {                             \
        ANSWER(FACT, device, out, put_text(view, span, out, size));                                \
    }

#define ALIAS(name, target) __typeof__(target) name __attribute__((alias(#target)));

/* Copy a text of the state, with a terminator. */
static inline nvmlReturn_t put_text(const struct view *view, decaf_span span, char *out,
                                    unsigned size) {
    struct list text = list_at(view, span, 1);
    if (!span) return NVML_ERROR_NOT_SUPPORTED;
    if (text.count >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
    memcpy(out, text.data, text.count);
    out[text.count] = '\0';
    return NVML_SUCCESS;
}

/* Return how many entries a caller's array holds. Read it before ANSWER, which may run twice and
 * overwrites `*count`. */
ALWAYS_INLINE unsigned capacity_of(const unsigned *count, const void *array) {
    return count && array ? *count : 0;
}

/* Store a list's length, and give INSUFFICIENT_SIZE if the caller's array is shorter. */
ALWAYS_INLINE nvmlReturn_t put_count(unsigned *count, unsigned total, unsigned capacity) {
    *count = total;
    return total > capacity ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}
