/* What a device is called, where it is and how much memory it has. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda_calls.h"

/* Return unless `ordinal` is a device, which is then `device`. */
#define OPEN_DEVICE(valid)                                                                         \
    struct device device;                                                                          \
    CUresult result = decaf_cuda_device(ordinal, valid, &device);                                  \
    if (result) return result
/* Make an NVML call, and return CUDA's result if it fails. */
#define TRY_NVML(call)                                                                             \
    do {                                                                                           \
        CUresult failure_ = decaf_cuda_result(call);                                               \
        if (failure_) return failure_;                                                             \
    } while (0)

CUresult cuDeviceGet(CUdevice *out, int ordinal) {
    OPEN_DEVICE(out);
    *out = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *out, int size, CUdevice ordinal) {
    char name[256];
    OPEN_DEVICE(out && size > 0);
    TRY_NVML(nvmlDeviceGetName(device.handle, name, sizeof name));
    snprintf(out, size, "%s", name);
    return CUDA_SUCCESS;
}

/* Store a UUID as bytes. A profile's may be any text, so its first 32 hex digits count, after the
 * prefix. */
static CUresult put_uuid(nvmlDevice_t handle, unsigned char out[16]) {
    char text[96];
    TRY_NVML(nvmlDeviceGetUUID(handle, text, sizeof text));
    memset(out, 0, 16);
    unsigned digits = 0;
    for (const char *letter = strchr(text, '-') ?: text; *letter && digits < 32; letter++) {
        if (!isxdigit((unsigned char)*letter)) continue;
        out[digits / 2] |= strtoul((char[]){*letter, 0}, NULL, 16) << (digits % 2 ? 0 : 4);
        digits++;
    }
    return CUDA_SUCCESS;
}

/* Only the second version tells a MIG device from its GPU. */
CUresult cuDeviceGetUuid(unsigned char out[16], CUdevice ordinal) {
    OPEN_DEVICE(out);
    return put_uuid(device.gpu, out);
}

CUresult cuDeviceGetUuid_v2(unsigned char out[16], CUdevice ordinal) {
    OPEN_DEVICE(out);
    return put_uuid(device.handle, out);
}

/* CUDA does not count what the driver reserves. */
CUresult cuDeviceTotalMem_v2(size_t *out, CUdevice ordinal) {
    nvmlMemory_v2_t memory = {.version = VERSION_OF(memory, 2)};
    OPEN_DEVICE(out);
    TRY_NVML(nvmlDeviceGetMemoryInfo_v2(device.handle, &memory));
    *out = memory.total > memory.reserved ? memory.total - memory.reserved : 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(unsigned *out, CUdevice ordinal) {
    size_t bytes;
    CUresult result = cuDeviceTotalMem_v2(out ? &bytes : NULL, ordinal);
    if (!result) *out = bytes < UINT_MAX ? bytes : UINT_MAX;
    return result;
}

CUresult cuDeviceGetPCIBusId(char *out, int size, CUdevice ordinal) {
    nvmlPciInfo_t pci;
    OPEN_DEVICE(out && size > 0);
    TRY_NVML(nvmlDeviceGetPciInfo_v3(device.gpu, &pci));
    return snprintf(out, size, "%s", pci.busIdLegacy) < size ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *out, const char *address) {
    nvmlDevice_t gpu = NULL;
    CUdevice ordinal = 0;
    OPEN_DEVICE(out && address);
    if (nvmlDeviceGetHandleByPciBusId_v2(address, &gpu) == NVML_ERROR_INVALID_ARGUMENT)
        return CUDA_ERROR_INVALID_VALUE;
    while (device.gpu != gpu) {
        ordinal++;
        result = decaf_cuda_device(ordinal, true, &device);
        if (result) return result;
    }
    *out = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *out, CUdevice ordinal, CUdevice peer) {
    struct device other;
    unsigned status;
    OPEN_DEVICE(out);
    result = decaf_cuda_device(peer, true, &other);
    if (result) return result;
    if (ordinal == peer || device.handle != device.gpu) {
        *out = 0;
        return CUDA_SUCCESS;
    }
    TRY_NVML(nvmlDeviceGetP2PStatus(device.gpu, other.gpu, 0 /* reads */, &status));
    *out = !status;
    return CUDA_SUCCESS;
}

/* No context can be made, so none is ever active or current. */
CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *is_active) {
    OPEN_DEVICE(flags && is_active);
    *flags = 0;
    *is_active = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(void **out) {
    CUresult result = decaf_cuda_ready();
    if (result) return result;
    if (!out) return CUDA_ERROR_INVALID_VALUE;
    *out = NULL;
    return CUDA_SUCCESS;
}
