/* NVLink ports, and the chip-to-chip link to the CPU. */
#include "pci.h"
#include "readings.h"

/* Return why link `number` is not among `links`. A link that the GPU merely lacks is not supported.
 */
ALWAYS_INLINE nvmlReturn_t missing_link_error(struct list links, unsigned number) {
    bool is_invalid = links.count && number >= DECAF_MAX_LINKS;
    return is_invalid ? NVML_ERROR_INVALID_ARGUMENT : NVML_ERROR_NOT_SUPPORTED;
}

/* As ANSWER, and `answer` may use `link` too. */
#define ANSWER_LINK(access, valid, answer)                                                         \
    ANSWER(access, device, valid, ({                                                               \
               struct list links = links_of(view);                                                 \
               link_t *link = number < links.count ? list_entry(links, number) : NULL;             \
               link ? (answer) : missing_link_error(links, number);                                \
           }))

#define LINK_GETTER(name, access, value)                                                           \
    nvmlReturn_t name(nvmlDevice_t device, unsigned number, unsigned *out) {                       \
        ANSWER_LINK(access, out, PUT(out, value));                                                 \
    }

LINK_GETTER(nvmlDeviceGetNvLinkState, READING, link->active)
LINK_GETTER(nvmlDeviceGetNvLinkVersion, FACT, view->node->nvlink_version)
LINK_GETTER(nvmlDeviceGetNvLinkRemoteDeviceType, FACT, link->peer_type)

nvmlReturn_t nvmlDeviceGetNvLinkCapability(nvmlDevice_t device, unsigned number,
                                           unsigned capability, unsigned *out) {
    ANSWER_LINK(FACT, out && capability < NVML_NVLINK_CAP_COUNT,
                PUT(out, link->active && capability != NVML_NVLINK_CAP_SLI_BRIDGE));
}

static nvmlReturn_t peer_info(nvmlDevice_t device, unsigned number, bool with_long_address,
                              nvmlPciInfo_t *out) {
    ANSWER_LINK(FACT, out,
                put_pci(view, link->peer_bus_id,
                        (nvmlPciInfo_t){.domain = link->peer_domain,
                                        .bus = link->peer_bus,
                                        .device = link->peer_slot,
                                        .pciDeviceId = link->peer_device_id},
                        with_long_address, out));
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned number,
                                                 nvmlPciInfo_t *out) {
    return peer_info(device, number, true, out);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned number,
                                              nvmlPciInfo_t *out) {
    return peer_info(device, number, false, out);
}

int64_t decaf_link_errors(link_t *link) {
    return saturating_add(counter_value(&link->errors), counter_value(&link->injected_errors));
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned number, unsigned counter,
                                             unsigned long long *out) {
    ANSWER_LINK(READING, out && counter < NVML_NVLINK_ERROR_COUNT,
                PUT(out, decaf_link_errors(link)));
}

nvmlReturn_t nvmlDeviceGetNvLinkUtilizationCounter(nvmlDevice_t device, unsigned number,
                                                   unsigned counter, unsigned long long *received,
                                                   unsigned long long *sent) {
    ANSWER_LINK(
        READING, received && sent && counter < 2,
        FIRST_ERROR(PUT(received, counter_value(&link->traffic_kib)), PUT(sent, *received)));
}

nvmlReturn_t nvmlDeviceGetC2cModeInfoV(nvmlDevice_t device, nvmlC2cModeInfo_v1_t *out) {
    ANSWER(FACT, device, out,
           PUT(&out->isC2cEnabled,
               or_else(view->node->c2c_enabled,
                       only_if(gpu->architecture >= DECAF_ARCHITECTURE_HOPPER, 0))));
}
