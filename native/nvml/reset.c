/* Clearing error counts, and the GPU reset. */
#include "change.h"
#include "hold.h"
#include "mig.h"
#include "readings.h"

#define ZERO(field) (LATER(field) == ABSENT ? 0 : (gpu->field = 0))
#define ZERO_PLACES(kind)                                                                          \
    ZERO(kind##_device_memory), ZERO(kind##_l1_cache), ZERO(kind##_l2_cache),                      \
        ZERO(kind##_register_file), ZERO(kind##_texture_memory), ZERO(kind##_total),               \
        ZERO(kind##_texture_shared), ZERO(kind##_cbu)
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

/* A word of a GPU or of one of its links, with room for `count` words from there. */
static int64_t *words_at(const struct view *view, int64_t link, uint64_t word, unsigned count) {
    struct list links = links_of(view);
    if (link >= links.count) return NULL;
    size_t words = (link < 0 ? gpus_of(view).stride : links.stride) / sizeof(int64_t);
    int64_t *record = (int64_t *)(link < 0 ? (const volatile void *)view->gpu : entry(links, link));
    return word < words && word + count <= words ? record + word : NULL;
}

/* How many of the steps after it are skipped. */
static unsigned take_step(const struct view *view, struct decaf_reset_step step) {
    int64_t *word = words_at(view, step.link, step.word, step.action == DECAF_RESET_RESTART ? 3 : 1);
    int64_t *other = words_at(view, -1, step.value, step.action == DECAF_RESET_ADD_ERRORS ? 3 : 1);
    volatile uint64_t *place;
    if (!word) return 0;
    switch (step.action) {
    case DECAF_RESET_PUT:
        *word = step.value;
        break;
    case DECAF_RESET_IF_PENDING:
        return other && *other != ABSENT && *other != *word ? 0 : 3;
    case DECAF_RESET_COPY:
        if (other) *word = *other;
        break;
    case DECAF_RESET_ADD_ERRORS:
        if (other && view->failed) *word = add(*word, add(accrued((decaf_accrual *)other), 1));
        break;
    case DECAF_RESET_RESTART:
        restart((decaf_accrual *)word, 0, step.value ? 0 : ((decaf_accrual *)word)->rate);
        break;
    case DECAF_RESET_EMPTY:
        for (unsigned n = 0; (place = cell(view, *word, n)); n++) *place = 0;
    }
    return 0;
}

/* The model decides what a reset does, and compiles that into steps: statefile/reset_steps.py. */
nvmlReturn_t decaf_reset_gpu(const struct view *view) {
    int64_t result = LATER(reset_result);
    if (result == ABSENT) {
        decaf_complain("an older release wrote the state; run `nvml-mock-ctl gpu-reset`");
        return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
    }
    if (result) return result;
    struct list steps = list_at(view, LATER(reset_steps), sizeof(struct decaf_reset_step));
    decaf_sign(view);
    touch(view, RESET)->reset_us = wall_clock_us();
    for (unsigned n = 0; n < steps.count; n++)
        n += take_step(view, *(const struct decaf_reset_step *)entry(steps, n));
    return NVML_SUCCESS;
}
