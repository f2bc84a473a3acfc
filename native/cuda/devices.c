/* What a device is called, where it is and how much memory it has. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda_calls.h"

/* Return unless `ordinal` is a device, which is then `device`. */
#define OPEN(valid)                                                                                \
    struct device device;                                                                          \
    CUresult result = decaf_cuda_device(ordinal, valid, &device);                                  \
    if (result) return result
#define ASK(call)                                                                                  \
    if ((result = decaf_cuda_result(call))) return result

CUresult cuDeviceGet(CUdevice *out, int ordinal) {
    OPEN(out);
    *out = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *out, int size, CUdevice ordinal) {
    char name[256];
    OPEN(out && size > 0);
    ASK(nvmlDeviceGetName(device.handle, name, sizeof name));
    snprintf(out, size, "%s", name);
    return CUDA_SUCCESS;
}

/* A profile's UUID may be any text. Its first 32 hex digits count, after the prefix. */
static CUresult put_uuid(nvmlDevice_t handle, unsigned char out[16]) {
    char text[96];
    CUresult result;
    ASK(nvmlDeviceGetUUID(handle, text, sizeof text));
    memset(out, 0, 16);
    unsigned digits = 0;
    for (const char *at = strchr(text, '-') ?: text; *at && digits < 32; at++) {
        if (!isxdigit((unsigned char)*at)) continue;
        out[digits / 2] |= strtoul((char[]){*at, 0}, NULL, 16) << (digits % 2 ? 0 : 4);
        digits++;
    }
    return CUDA_SUCCESS;
}

/* Only the second version tells a MIG device from its GPU. */
CUresult cuDeviceGetUuid(unsigned char out[16], CUdevice ordinal) {
    OPEN(out);
    return put_uuid(device.gpu, out);
}

CUresult cuDeviceGetUuid_v2(unsigned char out[16], CUdevice ordinal) {
    OPEN(out);
    return put_uuid(device.handle, out);
}

/* CUDA does not count what the driver reserves. */
CUresult cuDeviceTotalMem_v2(size_t *out, CUdevice ordinal) {
    nvmlMemory_v2_t memory = {.version = VERSION_OF(memory, 2)};
    OPEN(out);
    ASK(nvmlDeviceGetMemoryInfo_v2(device.handle, &memory));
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
    OPEN(out && size > 0);
    ASK(nvmlDeviceGetPciInfo_v3(device.gpu, &pci));
    return snprintf(out, size, "%s", pci.busIdLegacy) < size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *out, const char *address) {
    nvmlDevice_t gpu = NULL;
    CUdevice ordinal = 0;
    OPEN(out && address);
    if (nvmlDeviceGetHandleByPciBusId_v2(address, &gpu) == NVML_ERROR_INVALID_ARGUMENT)
        return CUDA_ERROR_INVALID_VALUE;
    while (!result && device.gpu != gpu) result = decaf_cuda_device(++ordinal, true, &device);
    if (!result) *out = ordinal;
    return result;
}

CUresult cuDeviceCanAccessPeer(int *out, CUdevice ordinal, CUdevice peer) {
    struct device other;
    unsigned status;
    OPEN(out);
    if ((result = decaf_cuda_device(peer, true, &other))) return result;
    if (ordinal == peer || device.handle != device.gpu) return *out = 0, CUDA_SUCCESS;
    ASK(nvmlDeviceGetP2PStatus(device.gpu, other.gpu, 0 /* reads */, &status));
    *out = !status;
    return CUDA_SUCCESS;
}

/* No context can be made, so none is ever active or current. */
CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *is_active) {
    OPEN(flags && is_active);
    *flags = *is_active = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(void **out) {
    return decaf_cuda_ready() ?: out ? (*out = NULL, CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}
