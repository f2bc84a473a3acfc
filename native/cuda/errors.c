/* The names and texts of results. */
#include "cuda_calls.h"

/* Return CUDA's result for one of NVML's. */
CUresult decaf_cuda_result(nvmlReturn_t result) {
    switch (result) {
    case NVML_SUCCESS:
        return CUDA_SUCCESS;
    case NVML_ERROR_NOT_SUPPORTED:
        return CUDA_ERROR_NOT_SUPPORTED;
    case NVML_ERROR_DRIVER_NOT_LOADED:
    case NVML_ERROR_NO_PERMISSION:
        return CUDA_ERROR_NO_DEVICE;
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
    default:
        return CUDA_ERROR_UNKNOWN;
    }
}

CUresult cuGetErrorName(CUresult code, const char **out) {
    if (!out) return CUDA_ERROR_INVALID_VALUE;
    switch (code) {
#define RESULT(name, ...)                                                                          \
    case CUDA_##name:                                                                              \
        *out = "CUDA_" #name;                                                                      \
        return CUDA_SUCCESS;
#include "results.def"
#undef RESULT
    }
    *out = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

/* A result with no text has its name. */
CUresult cuGetErrorString(CUresult code, const char **out) {
    CUresult result = cuGetErrorName(code, out);
#define RESULT(name, number, ...)                                                                  \
    if (!result && code == number && sizeof("" __VA_ARGS__) > 1) *out = "" __VA_ARGS__;
#include "results.def"
    return result;
}
