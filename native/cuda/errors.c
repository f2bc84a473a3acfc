/* The names and texts of results. */
#include "cuda_calls.h"

CUresult cuGetErrorName(CUresult code, const char **out) {
    if (!out) return CUDA_ERROR_INVALID_VALUE;
    switch (code) {
#define RESULT(name, ...)                                                                          \
    case CUDA_##name:                                                                              \
        return *out = "CUDA_" #name, CUDA_SUCCESS;
#include "results.def"
#undef RESULT
    }
    return *out = NULL, CUDA_ERROR_INVALID_VALUE;
}

/* A result with no text has its name. */
CUresult cuGetErrorString(CUresult code, const char **out) {
    CUresult result = cuGetErrorName(code, out);
#define RESULT(name, number, ...)                                                                  \
    if (!result && code == number && sizeof("" __VA_ARGS__) > 1) *out = "" __VA_ARGS__;
#include "results.def"
    return result;
}
