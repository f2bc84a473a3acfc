/* What the library needs as a guest in someone else's process: atomics, a lock and an error line.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define COUNT(array) (sizeof(array) / sizeof *(array))

#pragma GCC visibility push(hidden)
extern const char *decaf_library_name;
void decaf_lock(void);
void decaf_unlock(void);
void decaf_print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
#pragma GCC visibility pop

ALWAYS_INLINE int64_t clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
