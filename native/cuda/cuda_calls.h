/* The part of CUDA's driver API that finds devices.
 *
 * The library holds a private copy of NVML's code, and asks that. So the two agree, and a program's
 * own nvmlShutdown takes nothing from CUDA.
 */
#pragma once
#include "../nvml/core/answer.h"

#define MAX_DEVICES DECAF_MAX_GPUS

typedef int CUdevice;
typedef enum {
#define RESULT(name, code, ...) CUDA_##name = code,
#include "results.def"
#undef RESULT
} CUresult;

struct device {
    nvmlDevice_t handle; /* A GPU's, or a MIG device's. */
    nvmlDevice_t gpu;
};

struct devices {
    unsigned count;
    struct device items[MAX_DEVICES];
};

#pragma GCC visibility push(hidden)
CUresult decaf_cuda_choose(struct devices *chosen);
CUresult decaf_cuda_ready(void);
CUresult decaf_cuda_device(CUdevice ordinal, bool valid, struct device *out);
CUresult decaf_cuda_result(nvmlReturn_t result);
#pragma GCC visibility pop

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *out);
CUresult cuDeviceGetCount(int *out);
CUresult cuDeviceGet(CUdevice *out, int ordinal);
CUresult cuDeviceGetName(char *out, int size, CUdevice ordinal);
CUresult cuDeviceGetUuid(unsigned char out[16], CUdevice ordinal);
CUresult cuDeviceGetUuid_v2(unsigned char out[16], CUdevice ordinal);
CUresult cuDeviceTotalMem(unsigned *out, CUdevice ordinal);
CUresult cuDeviceTotalMem_v2(size_t *out, CUdevice ordinal);
CUresult cuDeviceGetPCIBusId(char *out, int size, CUdevice ordinal);
CUresult cuDeviceGetByPCIBusId(CUdevice *out, const char *address);
CUresult cuDeviceCanAccessPeer(int *out, CUdevice ordinal, CUdevice peer);
CUresult cuDeviceGetAttribute(int *out, int attribute, CUdevice ordinal);
CUresult cuDeviceComputeCapability(int *major, int *minor, CUdevice ordinal);
CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *is_active);
CUresult cuCtxGetCurrent(void **out);
CUresult cuGetErrorName(CUresult code, const char **out);
CUresult cuGetErrorString(CUresult code, const char **out);
CUresult cuGetProcAddress(const char *name, void **out, int version, uint64_t flags);
CUresult cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags,
                             int *status);
