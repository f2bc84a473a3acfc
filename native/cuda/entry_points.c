/* cuGetProcAddress, and the calls that need a GPU to compute or allocate. */
#include "cuda_calls.h"

#define KNOWN_FLAGS 3 /* Which default stream. No call here has one. */
enum status { FOUND, NO_SUCH_SYMBOL, VERSION_TOO_LOW };

/* Answer a call that needs a real GPU, and say why once. */
static CUresult refuse(void) {
    static bool has_told;
    CUresult result = decaf_cuda_ready();
    if (!result && !__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED))
        decaf_print_error(
            "these GPUs are simulated: CUDA can list them, but not compute or allocate");
    return result ?: CUDA_ERROR_NOT_SUPPORTED;
}

#define R(name) CUresult cu##name(void) __attribute__((alias("refuse")));
#include "refused.def"
#undef R

/* The CUDA runtime asks for these before cuInit. They are private to NVIDIA. */
CUresult cuGetExportTable(const void **out, const void *id) {
    if (!out || !id) return CUDA_ERROR_INVALID_VALUE;
    *out = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

#define CALL(name, since) {#name, since, name}
#define CALL_V2(name, since) {#name, since, name##_v2}
/* `ns_since` is the CUDA version that brought it. A later version of a call comes first. */
static const struct {
    const char *name;
    int since;
    void *function;
} ANSWERED[] = {
    CALL(cuInit, 2000),
    CALL(cuDriverGetVersion, 2020),
    CALL(cuDeviceGet, 2000),
    CALL(cuDeviceGetCount, 2000),
    CALL(cuDeviceGetName, 2000),
    CALL_V2(cuDeviceGetUuid, 11040),
    CALL(cuDeviceGetUuid, 9020),
    CALL_V2(cuDeviceTotalMem, 3020),
    CALL(cuDeviceTotalMem, 2000),
    CALL(cuDeviceGetPCIBusId, 4010),
    CALL(cuDeviceGetByPCIBusId, 4010),
    CALL(cuDeviceCanAccessPeer, 4000),
    CALL(cuDeviceGetAttribute, 2000),
    CALL(cuDeviceComputeCapability, 2000),
    CALL(cuDevicePrimaryCtxGetState, 7000),
    CALL(cuCtxGetCurrent, 4000),
    CALL(cuGetErrorName, 6000),
    CALL(cuGetErrorString, 6000),
    CALL(cuGetExportTable, 3000),
    CALL_V2(cuGetProcAddress, 12000),
    CALL(cuGetProcAddress, 11030),
};

/* Store the function that a name stands for in a version of CUDA, or null. */
static enum status find_function(const char *name, int version, void **out) {
#define R(name) "cu" #name "\0"
    static const char refused[] =
#include "refused.def"
        ;
    enum status status = NO_SUCH_SYMBOL;
    for (unsigned n = 0; n < COUNT(ANSWERED); n++) {
        if (strcmp(name, ANSWERED[n].name)) continue;
        if (version >= ANSWERED[n].since) {
            *out = ANSWERED[n].function;
            return FOUND;
        }
        status = VERSION_TOO_LOW;
    }
    for (const char *listed = refused; *listed; listed += strlen(listed) + 1) {
        if (strcmp(name, listed)) continue;
        *out = refuse;
        return FOUND;
    }
    *out = NULL;
    return status;
}

/* This version succeeds for a name that it does not know, and gives a null pointer. */
CUresult cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags,
                             int *status) {
    if (!name || !out || flags & ~(uint64_t)KNOWN_FLAGS) return CUDA_ERROR_INVALID_VALUE;
    enum status lookup_status = find_function(name, version, out);
    if (status) *status = lookup_status;
    return CUDA_SUCCESS;
}

ALIAS(cuGetProcAddress_v2_ptsz, cuGetProcAddress_v2)

CUresult cuGetProcAddress(const char *name, void **out, int version, uint64_t flags) {
    CUresult result = cuGetProcAddress_v2(name, out, version, flags, NULL);
    if (result) return result;
    return *out ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
