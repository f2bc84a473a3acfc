/* The calls that Decaf's own clients make. The library includes this too, so that they agree. */
#pragma once
#include <nvml_types.h>

/* What a versioned struct carries in its `version`. */
#define VERSION_OF(type, number) ((unsigned)(sizeof(type) | (number) << 24))

/* The table of calls that nvidia-smi asks for, and the place of its GPU reset. */
#define PRIVATE_TABLE_ID                                                                           \
    {0xC4, 0xFE, 0x3E, 0x6C, 0xC9, 0x8F, 0x6C, 0x4E, 0xA3, 0x27, 0xEE, 0x69, 0x6E, 0x12, 0xF7, 0xC4}
#define PRIVATE_RESET 168
nvmlReturn_t nvmlInternalGetExportTable(const void **, const void *);

typedef nvmlReturn_t number_getter(nvmlDevice_t, unsigned *);
typedef nvmlReturn_t pair_getter(nvmlDevice_t, unsigned *, unsigned *);
typedef nvmlReturn_t choice_getter(nvmlDevice_t, unsigned, unsigned *);
typedef nvmlReturn_t text_getter(nvmlDevice_t, char *, unsigned);
typedef nvmlReturn_t mask_getter(nvmlDevice_t, unsigned long long *);
typedef nvmlReturn_t process_getter(nvmlDevice_t, unsigned *, nvmlProcessInfo_v2_t *);
typedef nvmlReturn_t handle_finder(const char *, nvmlDevice_t *);

nvmlReturn_t nvmlInit_v2(void);
nvmlReturn_t nvmlShutdown(void);
const char *nvmlErrorString(nvmlReturn_t);
nvmlReturn_t nvmlSystemGetDriverVersion(char *, unsigned);
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *);
nvmlReturn_t nvmlSystemGetProcessName(unsigned, char *, unsigned);
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *);
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned, nvmlDevice_t *);
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t, unsigned, nvmlDevice_t *);
handle_finder nvmlDeviceGetHandleByUUID, nvmlDeviceGetHandleBySerial;
handle_finder nvmlDeviceGetHandleByPciBusId_v2;

number_getter nvmlDeviceGetIndex, nvmlDeviceGetPowerUsage;
choice_getter nvmlDeviceGetTemperature, nvmlDeviceGetClockInfo;
text_getter nvmlDeviceGetName, nvmlDeviceGetUUID;
process_getter nvmlDeviceGetComputeRunningProcesses_v3, nvmlDeviceGetGraphicsRunningProcesses_v3;
nvmlReturn_t nvmlDeviceGetInforomVersion(nvmlDevice_t, unsigned, char *, unsigned);
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t, int *, int *);
nvmlReturn_t nvmlDeviceGetPciInfoExt(nvmlDevice_t, nvmlPciInfoExt_v1_t *);
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t, nvmlMemory_t *);
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t, nvmlMemory_v2_t *);
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t, nvmlUtilization_t *);
nvmlReturn_t nvmlDeviceGetEncoderStats(nvmlDevice_t, unsigned *, unsigned *, unsigned *);
nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t, nvmlMarginTemperature_v1_t *);
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t, unsigned, unsigned, unsigned long long *);
nvmlReturn_t nvmlDeviceGetMemoryErrorCounter(nvmlDevice_t, unsigned, unsigned, unsigned,
                                             unsigned long long *);
nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t, nvmlEccSramErrorStatus_v1_t *);
nvmlReturn_t nvmlDeviceGetRowRemapperHistogram(nvmlDevice_t, nvmlRowRemapperHistogramValues_t *);
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t, nvmlGpuFabricInfo_v3_t *);
nvmlReturn_t nvmlDeviceGetPlatformInfo(nvmlDevice_t, nvmlPlatformInfo_v2_t *);
nvmlReturn_t nvmlDeviceGetC2cModeInfoV(nvmlDevice_t, nvmlC2cModeInfo_v1_t *);
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t, int, nvmlFieldValue_t *);

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *);
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t, unsigned long long, nvmlEventSet_t);
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t, nvmlEventData_t *, unsigned);
nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t);
