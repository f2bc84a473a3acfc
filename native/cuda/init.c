/* cuInit, which fixes the process's list of devices, and the driver's version. */
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda_calls.h"

const char *decaf_library_name = "libcuda";
static struct devices devices;
static pid_t owner; /* The process in which cuInit succeeded. */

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

/* As with the real driver, a child that was forked after cuInit cannot use CUDA. */
CUresult decaf_cuda_ready(void) {
    return LOAD(owner) == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuInit(unsigned flags) {
    struct devices chosen = {0};
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (LOAD(owner)) return decaf_cuda_ready();
    CUresult result = decaf_cuda_result(nvmlInit_v2());
    if (result) return result;
    result = decaf_cuda_choose(&chosen);
    decaf_lock();
    bool is_first = !result && !owner;
    if (is_first) devices = chosen, STORE(owner, getpid());
    decaf_unlock();
    if (!is_first) nvmlShutdown();
    return result;
}

CUresult cuDeviceGetCount(int *out) {
    return decaf_cuda_ready() ?: out ? (*out = devices.count, CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

CUresult decaf_cuda_device(CUdevice ordinal, bool valid, struct device *out) {
    CUresult result = decaf_cuda_ready();
    if (result || !valid) return result ?: CUDA_ERROR_INVALID_VALUE;
    if ((unsigned)ordinal >= devices.count) return CUDA_ERROR_INVALID_DEVICE;
    *out = devices.each[ordinal];
    return CUDA_SUCCESS;
}

/* The real library knows its version with no driver loaded, so this does without NVML's Init. */
static int64_t stored_version(void) {
    char path[PATH_MAX];
    struct stat file;
    int descriptor = decaf_locate(path, sizeof path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (descriptor < 0) return ABSENT;
    bool is_whole = !fstat(descriptor, &file) && file.st_size == DECAF_FILE_SIZE;
    void *map = is_whole ? mmap(NULL, DECAF_FILE_SIZE, PROT_READ, MAP_SHARED, descriptor, 0) : MAP_FAILED;
    close(descriptor);
    if (map == MAP_FAILED) return ABSENT;
    struct view view;
    int64_t version;
    do {
        look_at(&view, map);
        version = decaf_judge(&view) ? ABSENT : view.node->cuda_version;
    } while (!settled(&view));
    munmap(map, DECAF_FILE_SIZE);
    return version;
}

CUresult cuDriverGetVersion(int *out) {
    if (!out) return CUDA_ERROR_INVALID_VALUE;
    if (LOAD(owner)) return decaf_cuda_result(nvmlSystemGetCudaDriverVersion(out));
    return PUT(out, stored_version()) ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
