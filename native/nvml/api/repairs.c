/* How a GPU works round bad memory: retired pages, and from Ampere on remapped rows. */
#include "readings.h"

#define MAX_PAGES 1024
#define RETIREMENT(gpu, cause, member)                                                             \
    ((cause) ? gpu->retired_pages_double_bit_retirement_##member                                   \
             : gpu->retired_pages_single_bit_retirement_##member)

/* Count the pages that were retired for a cause: the profile's count, or its list if that is
 * longer. */
int64_t decaf_retired_count(const struct view *view, unsigned cause) {
    int64_t count = RETIREMENT(view->gpu, cause, count);
    int64_t listed = list_at(view, RETIREMENT(view->gpu, cause, addresses), 8).count;
    return only_if(count >= 0 && count <= MAX_PAGES, count > listed ? count : listed);
}

/* Store the addresses of the pages that were retired for a cause, if all fit. `times` may be null.
 */
static nvmlReturn_t put_pages(const struct view *view, unsigned cause, unsigned capacity,
                              unsigned *count, unsigned long long *addresses,
                              unsigned long long *times) {
    struct list listed = list_at(view, RETIREMENT(view->gpu, cause, addresses), 8);
    int64_t total = decaf_retired_count(view, cause);
    if (total == ABSENT) return NVML_ERROR_NOT_SUPPORTED;
    for (unsigned n = 0; n < total && total <= capacity; n++) {
        /* Pages that the profile only counts get addresses of their own. */
        addresses[n] = n < listed.count ? *(const volatile uint64_t *)list_entry(listed, n)
                                        : 0x100000 * (cause + 1) + n;
        if (times) times[n] = 0;
    }
    return put_count(count, total, capacity);
}

nvmlReturn_t nvmlDeviceGetRetiredPages_v2(nvmlDevice_t device, unsigned cause, unsigned *count,
                                          unsigned long long *addresses,
                                          unsigned long long *times) {
    unsigned capacity = capacity_of(count, addresses);
    ANSWER(READING, device, count && cause < NVML_PAGE_RETIREMENT_CAUSE_COUNT,
           put_pages(view, cause, capacity, count, addresses, times));
}

nvmlReturn_t nvmlDeviceGetRetiredPages(nvmlDevice_t device, unsigned cause, unsigned *count,
                                       unsigned long long *addresses) {
    return nvmlDeviceGetRetiredPages_v2(device, cause, count, addresses, NULL);
}

GETTER(nvmlDeviceGetRetiredPagesPendingStatus, READING, unsigned, retirement_pending(gpu))

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected,
                                       unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    ANSWER(READING, device, corrected && uncorrected && pending && failed,
           FIRST_ERROR(PUT(corrected, gpu->remapped_rows_correctable),
                       PUT(uncorrected, or_else(gpu->remapped_rows_uncorrectable, 0)),
                       PUT(pending, or_else(gpu->remapped_rows_pending, 0)),
                       PUT(failed, or_else(gpu->remapped_rows_failure_occurred, 0))));
}

nvmlReturn_t nvmlDeviceGetRowRemapperHistogram(nvmlDevice_t device,
                                               nvmlRowRemapperHistogramValues_t *out) {
#define BANKS(level) or_else(gpu->remapped_rows_availability_histogram_##level, 0)
    ANSWER(READING, device, out,
           FILL(gpu->remapped_rows_availability_histogram_max != ABSENT, out, BANKS(max),
                BANKS(high), BANKS(partial), BANKS(low), BANKS(none)));
}

/* Store the remapped rows, split into the active ones and those that wait for a reset. */
static nvmlReturn_t put_rows(const struct view *view, nvmlRemappedRowsInfo_v2_t *out) {
    gpu_t *gpu = view->gpu;
#define INACTIVE(uncorrected) ((unsigned)or_else(inactive_rows(view, uncorrected), 0))
#define ACTIVE(kind, uncorrected)                                                                  \
    clamp((int64_t)(unsigned)gpu->remapped_rows_##kind - INACTIVE(uncorrected), 0, UINT32_MAX)
    return FILL(gpu->remapped_rows_correctable != ABSENT, out, ACTIVE(correctable, false),
                INACTIVE(false), ACTIVE(uncorrectable, true), INACTIVE(true),
                gpu->remapped_rows_pending == 1, gpu->remapped_rows_failure_occurred == 1);
}

nvmlReturn_t nvmlDeviceGetRemappedRows_v2(nvmlDevice_t device, nvmlRemappedRowsInfo_v2_t *out) {
    ANSWER(READING, device, out, put_rows(view, out));
}

#define REPAIRS(field) only_if(gpu->architecture >= DECAF_ARCHITECTURE_AMPERE, gpu->field)

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_v1_t *out) {
    ANSWER(READING, device, out,
           IF_VERSION(
               out, 1,
               FIRST_ERROR(PUT(&out->bChannelRepairPending, REPAIRS(ecc_channel_repair_pending)),
                           PUT(&out->bTpcRepairPending, gpu->ecc_tpc_repair_pending))));
}

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(nvmlDevice_t device,
                                                    nvmlUnrepairableMemoryStatus_v1_t *out) {
    ANSWER(READING, device, out, PUT(&out->bUnrepairableMemory, REPAIRS(ecc_unrepairable_memory)));
}

/* The name that DCGM asks for. Its header, unlike go-nvml's, gives the struct a version. */
struct versioned_flag {
    unsigned version, is_unrepairable;
};

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag(nvmlDevice_t device, struct versioned_flag *out) {
    ANSWER(READING, device, out,
           IF_VERSION(out, 1, PUT(&out->is_unrepairable, REPAIRS(ecc_unrepairable_memory))));
}
