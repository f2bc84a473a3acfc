/* FIRST_ERROR(a, b, ...) takes two to five steps in order, and stops at the first that fails.
 *
 * A step gives a result of NVML or CUDA, where success is 0. The whole gives that failure, or
 * success.
 */
#pragma once

#define FIRST_ERROR_2(a, b) ((a) ?: (b))
#define FIRST_ERROR_3(a, ...) ((a) ?: FIRST_ERROR_2(__VA_ARGS__))
#define FIRST_ERROR_4(a, ...) ((a) ?: FIRST_ERROR_3(__VA_ARGS__))
#define FIRST_ERROR_5(a, ...) ((a) ?: FIRST_ERROR_4(__VA_ARGS__))
#define FIRST_ERROR_FOR(a, b, c, d, e, count, ...) FIRST_ERROR_##count
#define FIRST_ERROR(...) FIRST_ERROR_FOR(__VA_ARGS__, 5, 4, 3, 2, 1)(__VA_ARGS__)
