/* The structs of the calls that Decaf's own clients do not make. nvml_types.h includes this. */
#pragma once

typedef struct nvmlGpuInstance_st *nvmlGpuInstance_t;
typedef struct nvmlComputeInstance_st *nvmlComputeInstance_t;
typedef struct nvmlGpmSample_st *nvmlGpmSample_t;

typedef struct {
    unsigned multiprocessorCount, sharedCopyEngineCount, sharedDecoderCount, sharedEncoderCount;
    unsigned sharedJpegCount, sharedOfaCount, gpuInstanceSliceCount, computeInstanceSliceCount;
    unsigned long long memorySizeMB;
} nvmlDeviceAttributes_t;

typedef struct {
    unsigned start, size;
} nvmlGpuInstancePlacement_t;

typedef struct {
    unsigned start, size;
} nvmlComputeInstancePlacement_t;

typedef struct {
    unsigned id, isP2pSupported, sliceCount, instanceCount, multiprocessorCount;
    unsigned copyEngineCount, decoderCount, encoderCount, jpegCount, ofaCount;
    unsigned long long memorySizeMB;
} nvmlGpuInstanceProfileInfo_t;

typedef struct {
    unsigned version, id, isP2pSupported, sliceCount, instanceCount, multiprocessorCount;
    unsigned copyEngineCount, decoderCount, encoderCount, jpegCount, ofaCount;
    unsigned long long memorySizeMB;
    char name[96];
} nvmlGpuInstanceProfileInfo_v2_t;

typedef struct {
    unsigned version, id, sliceCount, instanceCount, multiprocessorCount;
    unsigned copyEngineCount, decoderCount, encoderCount, jpegCount, ofaCount;
    unsigned long long memorySizeMB;
    char name[96];
    unsigned capabilities;
} nvmlGpuInstanceProfileInfo_v3_t;

typedef struct {
    nvmlDevice_t device;
    unsigned id, profileId;
    nvmlGpuInstancePlacement_t placement;
} nvmlGpuInstanceInfo_t;

typedef struct {
    unsigned id, sliceCount, instanceCount, multiprocessorCount, sharedCopyEngineCount;
    unsigned sharedDecoderCount, sharedEncoderCount, sharedJpegCount, sharedOfaCount;
} nvmlComputeInstanceProfileInfo_t;

typedef struct {
    unsigned version, id, sliceCount, instanceCount, multiprocessorCount, sharedCopyEngineCount;
    unsigned sharedDecoderCount, sharedEncoderCount, sharedJpegCount, sharedOfaCount;
    char name[96];
} nvmlComputeInstanceProfileInfo_v2_t;

typedef struct {
    unsigned version, id, sliceCount, instanceCount, multiprocessorCount, sharedCopyEngineCount;
    unsigned sharedDecoderCount, sharedEncoderCount, sharedJpegCount, sharedOfaCount;
    char name[96];
    unsigned capabilities;
} nvmlComputeInstanceProfileInfo_v3_t;

typedef struct {
    nvmlDevice_t device;
    nvmlGpuInstance_t gpuInstance;
    unsigned id, profileId;
    nvmlComputeInstancePlacement_t placement;
} nvmlComputeInstanceInfo_t;

typedef struct {
    unsigned version;
    char branch[80];
} nvmlSystemDriverBranchInfo_v1_t;

typedef union {
    char str[41];
    unsigned char bytes[16];
} nvmlUUIDValue_t;

typedef struct {
    unsigned version, type;
    nvmlUUIDValue_t value;
} nvmlUUID_v1_t;

typedef struct {
    unsigned version;
    unsigned long long value;
} nvmlPdi_v1_t;

typedef struct {
    char value[64];
} nvmlHostname_v1_t;

typedef struct {
    unsigned year;
    unsigned short month, day, hour, min, sec;
    unsigned char status;
} nvmlGridLicenseExpiry_t;

typedef struct {
    unsigned featureCode, featureState;
    char licenseInfo[128], productName[128];
    unsigned featureEnabled;
    nvmlGridLicenseExpiry_t licenseExpiry;
} nvmlGridLicensableFeature_t;

typedef struct {
    int isGridLicenseSupported;
    unsigned licensableFeaturesCount;
    nvmlGridLicensableFeature_t gridLicensableFeatures[3];
} nvmlGridLicensableFeatures_t;

typedef struct {
    unsigned version, value;
} nvmlDeviceAddressingMode_v1_t;

typedef struct {
    unsigned version, capMask;
} nvmlDeviceCapabilities_v1_t;

typedef struct {
    unsigned version, bChannelRepairPending, bTpcRepairPending;
} nvmlRepairStatus_v1_t;

typedef struct {
    unsigned bUnrepairableMemory;
} nvmlUnrepairableMemoryStatus_v1_t;

typedef struct {
    unsigned corrActiveRemaps, corrInactiveRemaps, uncActiveRemaps, uncInactiveRemaps;
    unsigned bPending, bFailureOccurred;
} nvmlRemappedRowsInfo_v2_t;

typedef struct {
    unsigned timeRun;
} nvmlBBXTimeData_v1_t;

typedef struct {
    unsigned uptime;
} nvmlGpuUptime_v1_t;

typedef struct {
    unsigned version, encryptionState;
} nvmlDramEncryptionInfo_v1_t;

typedef struct {
    unsigned version, fan, speed;
} nvmlFanSpeedInfo_v1_t;

typedef struct {
    unsigned version, index, signalType, target;
} nvmlCoolerInfo_v1_t;

typedef struct {
    int controller, defaultMinTemp, defaultMaxTemp, currentTemp, target;
} nvmlGpuThermalSettingsSensor_t;

typedef struct {
    unsigned count;
    nvmlGpuThermalSettingsSensor_t sensor[3];
} nvmlGpuThermalSettings_t;

typedef struct {
    unsigned bIsPresent, percentage, incThreshold, decThreshold;
} nvmlGpuDynamicPstatesInfoUtilization_t;

typedef struct {
    unsigned flags;
    nvmlGpuDynamicPstatesInfoUtilization_t utilization[8];
} nvmlGpuDynamicPstatesInfo_t;

typedef struct {
    unsigned version, type, pstate;
    int clockOffsetMHz, minClockOffsetMHz, maxClockOffsetMHz;
} nvmlClockOffset_v1_t;

typedef struct {
    unsigned version;
    char str[2048];
} nvmlDevicePerfModes_v1_t;

typedef struct {
    unsigned version;
    char str[2048];
} nvmlDeviceCurrentClockFreqs_v1_t;

typedef struct {
    unsigned currentMode, mode, supportedPowerMizerModes;
} nvmlDevicePowerMizerModes_v1_t;

typedef struct {
    unsigned version;
    unsigned char powerScope;
    unsigned powerValueMw;
} nvmlPowerValue_v2_t;

typedef struct {
    unsigned inBandEnableRequest, featureAllowedByAdmin, adminOverrideEnabled;
    unsigned enablementStatus, adjustedLimitMw;
} nvmlAdaptiveTgpModeInfo_v1_t;

typedef struct {
    unsigned version, state;
} nvmlPowerSmoothingState_v1_t;

typedef struct {
    unsigned mask[8];
} nvmlMask255_t;

typedef struct {
    unsigned version, profileId, priority;
    nvmlMask255_t conflictingMask;
} nvmlWorkloadPowerProfileInfo_v1_t;

typedef struct {
    unsigned version;
    nvmlMask255_t perfProfilesMask;
    nvmlWorkloadPowerProfileInfo_v1_t perfProfile[255];
} nvmlWorkloadPowerProfileProfilesInfo_v1_t;

typedef struct {
    unsigned version;
    nvmlMask255_t perfProfilesMask, requestedProfilesMask, enforcedProfilesMask;
} nvmlWorkloadPowerProfileCurrentProfiles_v1_t;

typedef struct {
    unsigned version;
    nvmlMask255_t requestedProfilesMask;
} nvmlWorkloadPowerProfileRequestedProfiles_v1_t;

typedef struct {
    unsigned operation;
    nvmlMask255_t updateProfilesMask;
} nvmlWorkloadPowerProfileUpdateProfiles_v1_t;

typedef struct {
    unsigned long long timeStamp;
    nvmlValue_t sampleValue;
} nvmlSample_t;

typedef struct {
    unsigned sessionId, pid, vgpuInstance, codecType, hResolution, vResolution;
    unsigned averageFps, averageLatency;
} nvmlEncoderSessionInfo_t;

typedef struct {
    unsigned sessionId, pid, vgpuInstance, displayOrdinal, sessionType, sessionFlags;
    unsigned hMaxResolution, vMaxResolution, hResolution, vResolution, averageFPS, averageLatency;
} nvmlFBCSessionInfo_t;

typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
    unsigned long long usedGpuCcProtectedMemory;
} nvmlProcessDetail_v1_t;

typedef struct {
    unsigned version, mode, numProcArrayEntries;
    nvmlProcessDetail_v1_t *procArray;
} nvmlProcessDetailList_v1_t;

typedef struct {
    unsigned long long timeStamp;
    unsigned pid, smUtil, memUtil, encUtil, decUtil, jpgUtil, ofaUtil;
} nvmlProcessUtilizationInfo_v1_t;

typedef struct {
    unsigned version, processSamplesCount;
    unsigned long long lastSeenTimeStamp;
    nvmlProcessUtilizationInfo_v1_t *procUtilArray;
} nvmlProcessesUtilizationInfo_v1_t;

typedef struct {
    unsigned gpuUtilization, memoryUtilization;
    unsigned long long maxMemoryUsage, time, startTime;
    unsigned isRunning, reserved[5];
} nvmlAccountingStats_t;

typedef struct {
    unsigned pid, isRunning, gpuUtilization, memoryUtilization;
    unsigned long long maxMemoryUsage;
    unsigned sampleCount;
    unsigned long long sumGpuUtil, sumFbUtil, time, startTime;
} nvmlAccountingStats_v2_t;

typedef struct {
    unsigned cpuCaps, gpusCaps;
} nvmlConfComputeSystemCaps_t;

typedef struct {
    unsigned environment, ccFeature, devToolsMode;
} nvmlConfComputeSystemState_t;

typedef struct {
    unsigned version, environment, ccFeature, devToolsMode, multiGpuMode;
} nvmlSystemConfComputeSettings_v1_t;

typedef struct {
    unsigned version, environment, ccFeature, devToolsMode, multiGpuMode, tdispState;
} nvmlSystemConfComputeSettings_v2_t;

typedef struct {
    unsigned long long protectedMemSizeKib, unprotectedMemSizeKib;
} nvmlConfComputeMemSizeInfo_t;

typedef struct {
    unsigned version;
    unsigned long long maxAttackerAdvantage;
} nvmlConfComputeSetKeyRotationThresholdInfo_v1_t;

typedef struct {
    unsigned version;
    unsigned long long attackerAdvantage;
} nvmlConfComputeGetKeyRotationThresholdInfo_v1_t;

typedef struct {
    unsigned char type;
    unsigned id;
} nvmlGpuFabricClique_v1_t;

typedef struct {
    unsigned char clusterUuid[16];
    unsigned status;
    nvmlGpuFabricClique_v1_t cliques[64];
    unsigned numCliques;
    unsigned char state;
    unsigned healthMask;
    unsigned char healthSummary;
} nvmlGpuFabricInfo_v4_t;

typedef struct {
    unsigned units, pktfilter;
} nvmlNvLinkUtilizationControl_t;

typedef struct {
    unsigned lowPwrThreshold;
} nvmlNvLinkPowerThres_t;

typedef struct {
    unsigned version;
    unsigned char bwModes[23], totalBwModes;
} nvmlNvlinkSupportedBwModes_v1_t;

typedef struct {
    unsigned version, bIsBest;
    unsigned char bwMode;
} nvmlNvlinkGetBwMode_v1_t;

typedef struct {
    unsigned version, bSetBest;
    unsigned char bwMode;
} nvmlNvlinkSetBwMode_v1_t;

typedef struct {
    unsigned bSetBest, bwMode, asyncPollTimeoutMs;
} nvmlNvlinkSetBwModeAsync_v1_t;

typedef struct {
    unsigned char ucodeType;
    unsigned major, minor, subMinor;
} nvmlNvlinkFirmwareVersion_t;

typedef struct {
    nvmlNvlinkFirmwareVersion_t firmwareVersion[100];
    unsigned numValidEntries;
} nvmlNvlinkFirmwareInfo_t;

typedef struct {
    unsigned version, isNvleEnabled;
} nvmlNvLinkInfo_v1_t;

typedef struct {
    unsigned version, isNvleEnabled;
    nvmlNvlinkFirmwareInfo_t firmwareInfo;
} nvmlNvLinkInfo_v2_t;

typedef struct {
    unsigned isNvleEnabled;
    nvmlNvlinkFirmwareInfo_t firmwareInfo;
    unsigned isNvleReady;
} nvmlNvLinkInfo_v3_t;

typedef struct {
    unsigned timeoutMs, dataType;
    char uuid[96], sourceModule[16];
    unsigned long long eventType, eventData, groupCursor, instanceId, timestampUsec, traceId;
    unsigned gpuInstanceId, computeInstanceId, severity, categoryId, moduleEventCode, scope;
    unsigned originator, moduleInstance, chipletId, logLevel, attributes, groupCperSize;
    unsigned groupAttributes;
    unsigned char groupSize, groupIndex;
} nvmlEventSetWait_v3_t;

typedef struct {
    unsigned version;
    nvmlSystemEventSet_t set;
} nvmlSystemEventSetCreateRequest_v1_t, nvmlSystemEventSetFreeRequest_v1_t;

typedef struct {
    unsigned version;
    unsigned long long eventTypes;
    nvmlSystemEventSet_t set;
} nvmlSystemRegisterEventRequest_v1_t;

typedef struct {
    unsigned long long eventType;
    unsigned gpuId;
} nvmlSystemEventData_v1_t;

typedef struct {
    unsigned version, timeoutms;
    nvmlSystemEventSet_t set;
    nvmlSystemEventData_v1_t *data;
    unsigned dataSize, numEvent;
} nvmlSystemEventSetWaitRequest_v1_t;

typedef struct {
    char *shortName, *longName, *unit;
} nvmlGpmMetricMetricInfo_t;

typedef struct {
    unsigned metricId, nvmlReturn;
    double value;
    nvmlGpmMetricMetricInfo_t metricInfo;
} nvmlGpmMetric_t;

typedef struct {
    unsigned version, numMetrics;
    nvmlGpmSample_t sample1, sample2;
    nvmlGpmMetric_t metrics[NVML_GPM_METRIC_MAX];
} nvmlGpmMetricsGet_t;
