/* Clearing error counts, and the GPU reset. */
#include "change.h"
#include "mig.h"
#include "readings.h"

#define ZERO(field) (gpu->field = only_if(gpu->field != ABSENT, 0))
#define ZERO_PLACES(kind)                                                                          \
    ZERO(kind##_device_memory), ZERO(kind##_l1_cache), ZERO(kind##_l2_cache),                      \
        ZERO(kind##_register_file), ZERO(kind##_texture_memory), ZERO(kind##_total)
#define ZERO_SCOPE(scope)                                                                          \
    ZERO_PLACES(ecc_errors_##scope##_single_bit), ZERO_PLACES(ecc_errors_##scope##_double_bit),    \
        ZERO(ecc_sram_##scope##_correctable), ZERO(ecc_sram_##scope##_uncorrectable_parity),       \
        ZERO(ecc_sram_##scope##_uncorrectable_secded)
#define ZERO_SOURCE(unit) ZERO(ecc_sram_uncorrectable_sources_##unit)

static nvmlReturn_t clear_ecc(const struct view *view, bool aggregate) {
    touch(view, COUNTERS);
    struct decaf_gpu *gpu = aggregate ? touch(view, AGGREGATE) : touch(view, VOLATILE);
    decaf_accrual *climbing = aggregate ? &gpu->fault_ecc_lifetime : &gpu->fault_ecc_errors;
    restart(climbing, 0, climbing->rate);
    if (!aggregate) return ZERO_SCOPE(volatile), NVML_SUCCESS;
    ZERO_SCOPE(aggregate), ZERO_SOURCE(l2), ZERO_SOURCE(sm), ZERO_SOURCE(microcontroller);
    ZERO_SOURCE(pcie), ZERO_SOURCE(other);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceClearEccErrorCounts(nvmlDevice_t device, unsigned scope) {
    CHANGE(device, scope <= NVML_AGGREGATE_ECC,
           NEEDS(gpu->ecc_mode_current == 1) ?: clear_ecc(view, scope))
}

#define TAKE_PENDING(current, pending)                                                             \
    if (gpu->current != ABSENT && gpu->pending != ABSENT && gpu->current != gpu->pending)          \
    (void)SET(current, gpu->pending), (void)SET(pending, gpu->current)

/* What the InfoROM holds outlasts it: aggregate counts, and a row remapper's failure.
 * decaf_model/faults/recovery.py does the same for the ctl.
 */
nvmlReturn_t decaf_reset_gpu(const struct view *view) {
    if (decaf_runs_on(view, ABSENT, ABSENT)) return NVML_ERROR_IN_USE;
    struct decaf_gpu *gpu = touch(view, RESET);
    if (view->failed && gpu->ecc_mode_current == 1) {
        int64_t errors = add(accrued(&gpu->fault_ecc_lifetime), 1);
        int64_t *dram = &gpu->ecc_errors_aggregate_double_bit_device_memory;
        int64_t *total = &gpu->ecc_errors_aggregate_double_bit_total;
        *dram = add(*dram, errors), *total = add(*total, errors);
    }
    gpu->fault_id = gpu->stall_ms = 0;
    gpu->symptoms &= ~(DECAF_SYMPTOM_RESET_REQUIRED | DECAF_SYMPTOM_STALL_MS);
    gpu->reset_us = wall_clock_us();
    clear_ecc(view, false);
    ZERO(remapped_rows_pending), ZERO(retired_pages_pending_retirement);
    ZERO(retired_pages_pending_blacklist), ZERO(ecc_channel_repair_pending);
    ZERO(ecc_tpc_repair_pending);
    if (gpu->recovery_action != NVML_GPU_RECOVERY_ACTION_NODE_REBOOT) ZERO(recovery_action);
    struct list links = links_of(view);
    for (unsigned n = 0; n < links.count; n++) {
        struct decaf_link *link = (struct decaf_link *)entry(links, n);
        link->injected_errors = (decaf_accrual){0};
        if (link->held_down == 1) link->active = 1, link->held_down = 0;
        decaf_clear_link_errors(view, n);
    }
    decaf_unlock_clocks(gpu);
    if (gpu->mig_mode_current == 1 || gpu->mig_mode_pending == 1) decaf_destroy_instances(view);
    TAKE_PENDING(ecc_mode_current, ecc_mode_pending);
    TAKE_PENDING(mig_mode_current, mig_mode_pending);
    TAKE_PENDING(dram_encryption_mode_current, dram_encryption_mode_pending);
    TAKE_PENDING(gpu_operation_mode_current, gpu_operation_mode_pending);
    return NVML_SUCCESS;
}
