/* ECC modes and error counts. */
#include "../core/change.h"
#include "readings.h"

PAIR_GETTER(nvmlDeviceGetEccMode, FACT, unsigned, gpu->ecc_mode_current, gpu->ecc_mode_pending)
GETTER(nvmlDeviceGetDefaultEccMode, FACT, unsigned, gpu->ecc_default_mode)

nvmlReturn_t nvmlDeviceSetEccMode(nvmlDevice_t device, unsigned mode) {
    CHANGE(device, mode <= 1,
           FIRST_ERROR(SUPPORTED_IF(gpu->ecc_mode_current != ABSENT), SET(ecc_mode_pending, mode)));
}

#define COUNTER_IN(scope, location)                                                                \
    (uncorrected ? OPTIONAL_SLOT(ecc_errors_##scope##_double_bit_##location)                       \
                 : OPTIONAL_SLOT(ecc_errors_##scope##_single_bit_##location))
#define COUNTER(location)                                                                          \
    (aggregate ? COUNTER_IN(aggregate, location) : COUNTER_IN(volatile, location))
#define SRAM(kind) (aggregate ? gpu->ecc_sram_aggregate_##kind : gpu->ecc_sram_volatile_##kind)

/* Return the count that the state has for a location. */
ALWAYS_INLINE int64_t stored_count(const struct view *view, bool uncorrected, bool aggregate,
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
        return uncorrected ? saturating_add(SRAM(uncorrectable_parity), SRAM(uncorrectable_secded))
                           : SRAM(correctable);
    case ECC_TOTAL:
        return COUNTER(total);
    default:
        return ABSENT;
    }
}

#define BEFORE(name) (gpu->architecture < DECAF_ARCHITECTURE_##name)

/* Return whether the hardware counts errors at a location. Elsewhere a count shows only once
 * someone has raised it. */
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

/* Return the count that NVML reports. It is inlined where clients poll the total, so that the
 * choice of a location folds away. */
ALWAYS_INLINE int64_t reported_count(const struct view *view, bool uncorrected, bool aggregate,
                                     unsigned location) {
    gpu_t *gpu = view->gpu;
    if (gpu->ecc_mode_current != 1) return ABSENT;
    int64_t count = stored_count(view, uncorrected, aggregate, location);
    if (!count && !counts_at(gpu, uncorrected, location)) return ABSENT;
    /* The error that failed the GPU, and those since. They are in its DRAM. */
    if (view->failed && uncorrected &&
        (location == NVML_MEMORY_LOCATION_DRAM || location == ECC_TOTAL))
        return saturating_add(
            saturating_add(count, 1),
            counter_value(aggregate ? &gpu->fault_ecc_lifetime : &gpu->fault_ecc_errors));
    return count;
}

int64_t decaf_ecc_count(const struct view *view, unsigned uncorrected, unsigned aggregate,
                        unsigned location) {
    return reported_count(view, uncorrected, aggregate, location);
}

static bool is_counter(unsigned type, unsigned scope) {
    return type <= NVML_MEMORY_ERROR_TYPE_UNCORRECTED && scope <= NVML_AGGREGATE_ECC;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, unsigned type, unsigned scope,
                                         unsigned long long *out) {
    ANSWER(MIG_READING, device, out && is_counter(type, scope),
           PUT(out, reported_count(view, type, scope, ECC_TOTAL)));
}

nvmlReturn_t nvmlDeviceGetMemoryErrorCounter(nvmlDevice_t device, unsigned type, unsigned scope,
                                             unsigned location, unsigned long long *out) {
    ANSWER(MIG_READING, device,
           out && is_counter(type, scope) && location < NVML_MEMORY_LOCATION_COUNT,
           PUT(out, decaf_ecc_count(view, type, scope, location)));
}

nvmlReturn_t nvmlDeviceGetDetailedEccErrors(nvmlDevice_t device, unsigned type, unsigned scope,
                                            nvmlEccErrorCounts_t *out) {
#define COUNT_AT(location)                                                                         \
    or_else(decaf_ecc_count(view, type, scope, NVML_MEMORY_LOCATION_##location), 0)
    ANSWER(MIG_READING, device, out && is_counter(type, scope),
           FILL(gpu->ecc_mode_current == 1, out, COUNT_AT(L1_CACHE), COUNT_AT(L2_CACHE),
                COUNT_AT(DRAM), COUNT_AT(REGISTER_FILE)));
}

static nvmlReturn_t put_sram(gpu_t *gpu, nvmlEccSramErrorStatus_v1_t *out) {
#define SRAM_COUNT(field) or_else(gpu->ecc_sram_##field, 0)
    return FILL(gpu->ecc_mode_current == 1 && gpu->ecc_sram_volatile_correctable != ABSENT, out,
                .version = out->version,
                .aggregateUncParity = SRAM_COUNT(aggregate_uncorrectable_parity),
                .aggregateUncSecDed = SRAM_COUNT(aggregate_uncorrectable_secded),
                .aggregateCor = SRAM_COUNT(aggregate_correctable),
                .volatileUncParity = SRAM_COUNT(volatile_uncorrectable_parity),
                .volatileUncSecDed = SRAM_COUNT(volatile_uncorrectable_secded),
                .volatileCor = SRAM_COUNT(volatile_correctable),
                .aggregateUncBucketL2 = SRAM_COUNT(uncorrectable_sources_l2),
                .aggregateUncBucketSm = SRAM_COUNT(uncorrectable_sources_sm),
                .aggregateUncBucketPcie = SRAM_COUNT(uncorrectable_sources_pcie),
                .aggregateUncBucketMcu = SRAM_COUNT(uncorrectable_sources_microcontroller),
                .aggregateUncBucketOther = SRAM_COUNT(uncorrectable_sources_other),
                .bThresholdExceeded = SRAM_COUNT(threshold_exceeded));
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device,
                                             nvmlEccSramErrorStatus_v1_t *out) {
    ANSWER(MIG_READING, device, out, IF_VERSION(out, 1, put_sram(gpu, out)));
}

#define ZERO(field)                                                                                \
    if (OPTIONAL_SLOT(field) != ABSENT) gpu->field = 0
#define ZERO_LOCATIONS(kind)                                                                       \
    ZERO(kind##_device_memory);                                                                    \
    ZERO(kind##_l1_cache);                                                                         \
    ZERO(kind##_l2_cache);                                                                         \
    ZERO(kind##_register_file);                                                                    \
    ZERO(kind##_texture_memory);                                                                   \
    ZERO(kind##_total);                                                                            \
    ZERO(kind##_texture_shared);                                                                   \
    ZERO(kind##_cbu)
#define ZERO_SCOPE(scope)                                                                          \
    ZERO_LOCATIONS(ecc_errors_##scope##_single_bit);                                               \
    ZERO_LOCATIONS(ecc_errors_##scope##_double_bit);                                               \
    ZERO(ecc_sram_##scope##_correctable);                                                          \
    ZERO(ecc_sram_##scope##_uncorrectable_parity);                                                 \
    ZERO(ecc_sram_##scope##_uncorrectable_secded)

static nvmlReturn_t clear_volatile_counts(const struct view *view) {
    edit_gpu(view, COUNTERS);
    struct decaf_gpu *gpu = edit_gpu(view, VOLATILE);
    restart_counter(&gpu->fault_ecc_errors, 0, gpu->fault_ecc_errors.rate);
    ZERO_SCOPE(volatile);
    return NVML_SUCCESS;
}

static nvmlReturn_t clear_aggregate_counts(const struct view *view) {
    edit_gpu(view, COUNTERS);
    struct decaf_gpu *gpu = edit_gpu(view, AGGREGATE);
    restart_counter(&gpu->fault_ecc_lifetime, 0, gpu->fault_ecc_lifetime.rate);
    ZERO_SCOPE(aggregate);
    ZERO(ecc_sram_uncorrectable_sources_l2);
    ZERO(ecc_sram_uncorrectable_sources_sm);
    ZERO(ecc_sram_uncorrectable_sources_microcontroller);
    ZERO(ecc_sram_uncorrectable_sources_pcie);
    ZERO(ecc_sram_uncorrectable_sources_other);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceClearEccErrorCounts(nvmlDevice_t device, unsigned scope) {
    CHANGE(device, scope <= NVML_AGGREGATE_ECC,
           FIRST_ERROR(SUPPORTED_IF(gpu->ecc_mode_current == 1),
                       (scope == NVML_AGGREGATE_ECC ? clear_aggregate_counts(view)
                                                    : clear_volatile_counts(view))));
}
