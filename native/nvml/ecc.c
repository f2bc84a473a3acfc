/* ECC modes and error counts. */
#include "change.h"
#include "readings.h"

PAIR_GETTER(nvmlDeviceGetEccMode, FACT, unsigned, gpu->ecc_mode_current, gpu->ecc_mode_pending)
GETTER(nvmlDeviceGetDefaultEccMode, FACT, unsigned, gpu->ecc_default_mode)

nvmlReturn_t nvmlDeviceSetEccMode(nvmlDevice_t device, unsigned mode) {
    CHANGE(device, mode <= 1, NEEDS(gpu->ecc_mode_current != ABSENT) ?: SET(ecc_mode_pending, mode))
}

#define COUNTER(place)                                                                             \
    (aggregate     ? uncorrected ? LATER(ecc_errors_aggregate_double_bit_##place)                  \
                                 : LATER(ecc_errors_aggregate_single_bit_##place)                  \
     : uncorrected ? LATER(ecc_errors_volatile_double_bit_##place)                                 \
                   : LATER(ecc_errors_volatile_single_bit_##place))
#define SRAM(kind) (aggregate ? gpu->ecc_sram_aggregate_##kind : gpu->ecc_sram_volatile_##kind)

ALWAYS_INLINE int64_t recorded(const struct view *view, bool uncorrected, bool aggregate,
                               unsigned location) {
    gpu_t *gpu = view->gpu;
    switch (location) {
    case NVML_MEMORY_LOCATION_L1_CACHE:
        return COUNTER(l1_cache);
    case NVML_MEMORY_LOCATION_L2_CACHE:
        return COUNTER(l2_cache);
    case NVML_MEMORY_LOCATION_DRAM:
        return COUNTER(device_memory);
    case NVML_MEMORY_LOCATION_REGISTER_FILE:
        return COUNTER(register_file);
    case NVML_MEMORY_LOCATION_TEXTURE_MEMORY:
        return COUNTER(texture_memory);
    case NVML_MEMORY_LOCATION_TEXTURE_SHM:
        return COUNTER(texture_shared);
    case NVML_MEMORY_LOCATION_CBU:
        return COUNTER(cbu);
    case NVML_MEMORY_LOCATION_SRAM:
        return uncorrected ? add(SRAM(uncorrectable_parity), SRAM(uncorrectable_secded))
                           : SRAM(correctable);
    case ECC_TOTAL:
        return COUNTER(total);
    default:
        return ABSENT;
    }
}

#define BEFORE(name) (gpu->architecture < DECAF_ARCHITECTURE_##name)

/* Whether the hardware counts there. Elsewhere a count shows only once someone has raised it. */
ALWAYS_INLINE bool counts_at(gpu_t *gpu, bool uncorrected, unsigned location) {
    switch (location) {
    case NVML_MEMORY_LOCATION_DRAM:
    case ECC_TOTAL:
        return true;
    case NVML_MEMORY_LOCATION_SRAM:
        return gpu->architecture == ABSENT || !BEFORE(TURING);
    case NVML_MEMORY_LOCATION_TEXTURE_SHM:
        return gpu->compute_capability_major == 6 && !gpu->compute_capability_minor;
    case NVML_MEMORY_LOCATION_CBU:
        return uncorrected && gpu->architecture == DECAF_ARCHITECTURE_VOLTA;
    default:
        return BEFORE(AMPERE);
    }
}

/* Inlined where clients poll the total, so that the choice of a location folds away. */
ALWAYS_INLINE int64_t counted(const struct view *view, bool uncorrected, bool aggregate,
                              unsigned location) {
    gpu_t *gpu = view->gpu;
    if (gpu->ecc_mode_current != 1) return ABSENT;
    int64_t count = recorded(view, uncorrected, aggregate, location);
    if (!count && !counts_at(gpu, uncorrected, location)) return ABSENT;
    /* The error that failed the GPU, and those since. They are in its DRAM. */
    if (view->failed && uncorrected &&
        (location == NVML_MEMORY_LOCATION_DRAM || location == ECC_TOTAL))
        return add(add(count, 1),
                   accrued(aggregate ? &gpu->fault_ecc_lifetime : &gpu->fault_ecc_errors));
    return count;
}

int64_t decaf_ecc_count(const struct view *view, unsigned uncorrected, unsigned aggregate,
                        unsigned location) {
    return counted(view, uncorrected, aggregate, location);
}

static bool is_counter(unsigned type, unsigned scope) {
    return type <= NVML_MEMORY_ERROR_TYPE_UNCORRECTED && scope <= NVML_AGGREGATE_ECC;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, unsigned type, unsigned scope,
                                         unsigned long long *out) {
    ANSWER(SHARE, device, out && is_counter(type, scope),
           PUT(out, counted(view, type, scope, ECC_TOTAL)))
}

nvmlReturn_t nvmlDeviceGetMemoryErrorCounter(nvmlDevice_t device, unsigned type, unsigned scope,
                                             unsigned location, unsigned long long *out) {
    ANSWER(SHARE, device, out && is_counter(type, scope) && location < NVML_MEMORY_LOCATION_COUNT,
           PUT(out, decaf_ecc_count(view, type, scope, location)))
}

nvmlReturn_t nvmlDeviceGetDetailedEccErrors(nvmlDevice_t device, unsigned type, unsigned scope,
                                            nvmlEccErrorCounts_t *out) {
#define AT(place) or_else(decaf_ecc_count(view, type, scope, NVML_MEMORY_LOCATION_##place), 0)
    ANSWER(SHARE, device, out && is_counter(type, scope),
           FILL(gpu->ecc_mode_current == 1, out, AT(L1_CACHE), AT(L2_CACHE), AT(DRAM),
                AT(REGISTER_FILE)))
}

static nvmlReturn_t put_sram(gpu_t *gpu, nvmlEccSramErrorStatus_v1_t *out) {
#define OF(field) or_else(gpu->ecc_sram_##field, 0)
    return FILL(gpu->ecc_mode_current == 1 && gpu->ecc_sram_volatile_correctable != ABSENT, out,
                .version = out->version, .aggregateUncParity = OF(aggregate_uncorrectable_parity),
                .aggregateUncSecDed = OF(aggregate_uncorrectable_secded),
                .aggregateCor = OF(aggregate_correctable),
                .volatileUncParity = OF(volatile_uncorrectable_parity),
                .volatileUncSecDed = OF(volatile_uncorrectable_secded),
                .volatileCor = OF(volatile_correctable),
                .aggregateUncBucketL2 = OF(uncorrectable_sources_l2),
                .aggregateUncBucketSm = OF(uncorrectable_sources_sm),
                .aggregateUncBucketPcie = OF(uncorrectable_sources_pcie),
                .aggregateUncBucketMcu = OF(uncorrectable_sources_microcontroller),
                .aggregateUncBucketOther = OF(uncorrectable_sources_other),
                .bThresholdExceeded = OF(threshold_exceeded));
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_v1_t *out) {
    ANSWER(SHARE, device, out, IF_VERSION(out, 1, put_sram(gpu, out)))
}
