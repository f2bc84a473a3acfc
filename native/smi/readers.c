/* One reader for each shape of NVML getter. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "fields.h"

#define READER(name)                                                                               \
    nvmlReturn_t name(__attribute__((unused)) const struct field *field,                           \
                      __attribute__((unused)) nvmlDevice_t gpu, struct value *value)
#define GETTER(type) ((type *)function_named(field->function))
/* Make the call, and only then take the number. */
#define GIVE(call, result) ((call) ?: (value->number = (result), NVML_SUCCESS))
#define MEMBER(type, record) (*(type *)((char *)&(record) + field->a))

READER(read_timestamp) {
    struct timespec now;
    struct tm local;
    clock_gettime(CLOCK_REALTIME, &now);
    size_t end = strftime(value->text, 64, "%Y/%m/%d %H:%M:%S", localtime_r(&now.tv_sec, &local));
    snprintf(value->text + end, 64, ".%03ld", now.tv_nsec / 1000000);
    return NVML_SUCCESS;
}

READER(read_driver_version) { return CALL(nvmlSystemGetDriverVersion, value->text, TEXT_SIZE); }

READER(read_count) {
    unsigned count;
    return GIVE(CALL(nvmlDeviceGetCount_v2, &count), count);
}

READER(read_text) { return GETTER(text_getter)(gpu, value->text, TEXT_SIZE); }

READER(read_inforom) { return CALL(nvmlDeviceGetInforomVersion, gpu, field->a, value->text, TEXT_SIZE); }

READER(read_capability) {
    int major, minor;
    return GIVE(CALL(nvmlDeviceGetCudaComputeCapability, gpu, &major, &minor),
                snprintf(value->text, TEXT_SIZE, "%d.%d", major, minor));
}

READER(read_number) {
    unsigned number;
    return GIVE(GETTER(number_getter)(gpu, &number), number);
}

READER(read_pair) {
    unsigned pair[2];
    return GIVE(GETTER(pair_getter)(gpu, &pair[0], &pair[1]), pair[field->a]);
}

READER(read_choice) {
    unsigned number;
    return GIVE(GETTER(choice_getter)(gpu, field->a, &number), number);
}

READER(read_mask) {
    unsigned long long mask;
    return GIVE(GETTER(mask_getter)(gpu, &mask), mask);
}

READER(read_bit) { return GIVE(read_mask(field, gpu, value), value->number >> field->a & 1); }

READER(read_by_id) {
    nvmlFieldValue_t got = {.fieldId = field->a};
    return GIVE(CALL(nvmlDeviceGetFieldValues, gpu, 1, &got) ?: got.nvmlReturn,
                got.valueType == NVML_VALUE_TYPE_UNSIGNED_INT ? got.value.uiVal : got.value.ullVal);
}

/* Member `a` of a struct that holds nothing but up to five unsigned numbers. */
READER(read_member) {
    unsigned members[5];
    return GIVE(GETTER(number_getter)(gpu, members), members[field->a]);
}

READER(read_memory) {
    nvmlMemory_v2_t memory = {.version = VERSION_OF(memory, 2)};
    return GIVE(CALL(nvmlDeviceGetMemoryInfo_v2, gpu, &memory),
                whole_mib(MEMBER(unsigned long long, memory)));
}

READER(read_pci) {
    nvmlPciInfoExt_v1_t pci = {.version = VERSION_OF(pci, 1)};
    return GIVE(CALL(nvmlDeviceGetPciInfoExt, gpu, &pci),
                (strcpy(value->text, pci.busId), MEMBER(unsigned, pci)));
}

READER(read_ecc) {
    unsigned long long count;
    return GIVE(field->c == NVML_MEMORY_LOCATION_COUNT
                    ? CALL(nvmlDeviceGetTotalEccErrors, gpu, field->a, field->b, &count)
                    : CALL(nvmlDeviceGetMemoryErrorCounter, gpu, field->a, field->b, field->c, &count),
                count);
}

READER(read_sram) {
    nvmlEccSramErrorStatus_v1_t sram = {.version = VERSION_OF(sram, 1)};
    return GIVE(CALL(nvmlDeviceGetSramEccErrorStatus, gpu, &sram),
                field->a ? MEMBER(unsigned long long, sram) : sram.bThresholdExceeded);
}

READER(read_margin) {
    nvmlMarginTemperature_v1_t margin = {.version = VERSION_OF(margin, 1)};
    return GIVE(CALL(nvmlDeviceGetMarginTemperature, gpu, &margin), margin.marginTemperature);
}

READER(read_encoder) {
    unsigned stats[3];
    return GIVE(CALL(nvmlDeviceGetEncoderStats, gpu, &stats[0], &stats[1], &stats[2]), stats[field->a]);
}

static nvmlReturn_t fabric_of(nvmlDevice_t gpu, nvmlGpuFabricInfo_v3_t *fabric) {
    fabric->version = VERSION_OF(*fabric, 3);
    return CALL(nvmlDeviceGetGpuFabricInfoV, gpu, fabric) ?: fabric->state ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

/* The member at offset `a`, of size `b`. */
READER(read_fabric) {
    nvmlGpuFabricInfo_v3_t fabric;
    return GIVE(fabric_of(gpu, &fabric),
                field->b == 1 ? MEMBER(unsigned char, fabric) : MEMBER(unsigned, fabric));
}

/* The bits `b` of the health mask, from bit `a`. */
READER(read_fabric_health) {
    nvmlGpuFabricInfo_v3_t fabric;
    return GIVE(fabric_of(gpu, &fabric), fabric.healthMask >> field->a & field->b);
}

READER(read_cluster) {
    nvmlGpuFabricInfo_v3_t fabric;
    nvmlReturn_t result = fabric_of(gpu, &fabric);
    char *end = value->text;
    for (unsigned n = 0; n < sizeof fabric.clusterUuid && !result; n++)
        end += sprintf(end, n >= 4 && n <= 10 && n % 2 == 0 ? "-%02x" : "%02x", fabric.clusterUuid[n]);
    return result;
}

READER(read_platform) {
    nvmlPlatformInfo_v2_t platform = {.version = VERSION_OF(platform, 2)};
    return GIVE(CALL(nvmlDeviceGetPlatformInfo, gpu, &platform),
                (snprintf(value->text, TEXT_SIZE, "%.16s", platform.chassisSerialNumber),
                 MEMBER(unsigned char, platform)));
}
