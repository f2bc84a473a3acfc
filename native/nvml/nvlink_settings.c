/* What can be set or cleared on a GPU's NVLinks. A setting holds for all of its links. */
#include "change.h"
#include "readings.h"

#define BANDWIDTH_MODES 5
#define HAS_LINKS(since) (links_of(view).count && gpu->architecture >= DECAF_ARCHITECTURE_##since)
#define HAS_LINK                                                                                   \
    (CHECK(number < DECAF_MAX_LINKS || !links_of(view).count)                                      \
         ?: NEEDS(number < links_of(view).count))
#define LINK ((struct decaf_link *)entry(links_of(view), number))
#define MODE or_else(gpu->nvlink_settings_bandwidth_mode, 0)

static void clear_link_errors(const struct view *view, unsigned number) {
    /* Links that count nothing are shared between GPUs. */
    if (LINK->errors.rate) restart(&LINK->errors, 0, LINK->errors.rate);
    if (LINK->injected_errors.rate) restart(&LINK->injected_errors, 0, LINK->injected_errors.rate);
}

nvmlReturn_t nvmlDeviceResetNvLinkErrorCounters(nvmlDevice_t device, unsigned number) {
    CHANGE(device, true, HAS_LINK ?: (clear_link_errors(view, number), NVML_SUCCESS))
}

static bool counts_link_errors(unsigned id) {
    return (id >= NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY && id <= NVML_FI_DEV_NVLINK_ERROR_DL_CRC) ||
           (id >= NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS &&
            id <= NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS);
}

static nvmlReturn_t clear_fields(const struct view *view, int count, nvmlFieldValue_t *field) {
    for (; count--; field++) {
        field->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
        for (unsigned n = 0; counts_link_errors(field->fieldId) && n < links_of(view).count; n++)
            if (field->scopeId == n || field->scopeId == ALL_LINKS)
                clear_link_errors(view, n), field->nvmlReturn = NVML_SUCCESS;
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceClearFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    CHANGE(device, fields && count >= 0, clear_fields(view, count, fields))
}

static nvmlReturn_t clear_traffic(decaf_accrual *traffic) {
    if (traffic->rate || traffic->base) restart(traffic, 0, traffic->rate);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceResetNvLinkUtilizationCounter(nvmlDevice_t device, unsigned number,
                                                     unsigned counter) {
    CHANGE(device, counter < 2, HAS_LINK ?: clear_traffic(&LINK->traffic_kib))
}

nvmlReturn_t nvmlDeviceSetNvLinkUtilizationControl(nvmlDevice_t device, unsigned number,
                                                   unsigned counter,
                                                   nvmlNvLinkUtilizationControl_t *control,
                                                   unsigned reset) {
    CHANGE(device, control && counter < 2 && control->units < 3 && control->pktfilter <= 0xFF,
           HAS_LINK ?: (reset ? clear_traffic(&LINK->traffic_kib) : NVML_SUCCESS)
               ?: counter ? SET(nvlink_settings_counter1_control, control->pktfilter * 4 + control->units)
                          : SET(nvlink_settings_counter0_control, control->pktfilter * 4 + control->units))
}

nvmlReturn_t nvmlDeviceGetNvLinkUtilizationControl(nvmlDevice_t device, unsigned number,
                                                   unsigned counter,
                                                   nvmlNvLinkUtilizationControl_t *out) {
    unsigned control = 0;
    ANSWER(FACT, device, out && counter < 2,
           HAS_LINK ?: PUT(&control, or_else(counter ? gpu->nvlink_settings_counter1_control
                                                     : gpu->nvlink_settings_counter0_control, 0xFF * 4 + 2))
               ?: FILL(true, out, control % 4, control / 4))
}

nvmlReturn_t nvmlDeviceSetNvLinkDeviceLowPowerThreshold(nvmlDevice_t device,
                                                        nvmlNvLinkPowerThres_t *info) {
    unsigned value = info ? info->lowPwrThreshold : 0;
    CHANGE(device, value && (value <= 0x1FFF || value == ~0u),
           NEEDS(HAS_LINKS(HOPPER))
               ?: SET(nvlink_settings_low_power_threshold, only_if(value != ~0u, value)))
}

static nvmlReturn_t set_every_mode(struct view *view, unsigned mode) {
    struct list gpus = gpus_of(view);
    for (unsigned n = 0; n < gpus.count; n++) {
        view->gpu = entry(gpus, n);
        struct decaf_gpu *gpu = touch(view, SETTINGS);
        if (!HAS_LINKS(HOPPER)) return NVML_ERROR_NOT_SUPPORTED;
        if (processes_of(view, gpu).count) return NVML_ERROR_IN_USE;
        (void)SET(nvlink_settings_bandwidth_mode, mode);
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemSetNvlinkBwMode(unsigned mode) {
    CHANGE_NODE(mode < BANDWIDTH_MODES, set_every_mode(view, mode))
}

nvmlReturn_t nvmlSystemGetNvlinkBwMode(unsigned *out) {
    gpu_t *gpu;
    ANSWER_NODE(out,
                NEEDS(gpus_of(view).count)
                    ?: (gpu = entry(gpus_of(view), 0),
                        PUT(out, only_if(gpu->architecture >= DECAF_ARCHITECTURE_HOPPER, MODE))))
}

nvmlReturn_t nvmlDeviceGetNvlinkSupportedBwModes(nvmlDevice_t device,
                                                 nvmlNvlinkSupportedBwModes_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(
               out, 1,
               FILL(HAS_LINKS(BLACKWELL), out, out->version, {0, 1, 2, 3, 4}, BANDWIDTH_MODES)))
}

nvmlReturn_t nvmlDeviceGetNvlinkBwMode(nvmlDevice_t device, nvmlNvlinkGetBwMode_v1_t *out) {
    ANSWER(FACT, device, out,
           IF_VERSION(out, 1, FILL(HAS_LINKS(BLACKWELL), out, out->version, !MODE, MODE)))
}

#define SET_MODE(request)                                                                          \
    (NEEDS(HAS_LINKS(BLACKWELL)) ?: CHECK(request->bSetBest || request->bwMode < BANDWIDTH_MODES)  \
         ?: SET(nvlink_settings_bandwidth_mode, request->bSetBest ? 0 : request->bwMode))

nvmlReturn_t nvmlDeviceSetNvlinkBwMode(nvmlDevice_t device, nvmlNvlinkSetBwMode_v1_t *request) {
    CHANGE(device, request, IF_VERSION(request, 1, SET_MODE(request)))
}

nvmlReturn_t nvmlDeviceSetNvlinkBwModeAsync_v1(nvmlDevice_t device,
                                               nvmlNvlinkSetBwModeAsync_v1_t *request) {
    CHANGE(device, request, SET_MODE(request))
}

/* Links are encrypted under confidential computing. No firmware versions are listed. */
#define ENCRYPTED .isNvleEnabled = gpu->conf_compute_mode == 1

nvmlReturn_t nvmlDeviceGetNvLinkInfo(nvmlDevice_t device, nvmlNvLinkInfo_v2_t *out) {
    nvmlNvLinkInfo_v1_t *first = (void *)out;
    ANSWER(FACT, device, out,
           first->version == VERSION_OF(*first, 1)
               ? FILL(HAS_LINKS(BLACKWELL), first, .version = first->version, ENCRYPTED)
               : IF_VERSION(out, 2,
                            FILL(HAS_LINKS(BLACKWELL), out, .version = out->version, ENCRYPTED)))
}

nvmlReturn_t nvmlDeviceGetNvLinkInfo_v3(nvmlDevice_t device, nvmlNvLinkInfo_v3_t *out) {
    ANSWER(FACT, device, out,
           FILL(HAS_LINKS(BLACKWELL), out, ENCRYPTED, .isNvleReady = gpu->conf_compute_ready == 1))
}
