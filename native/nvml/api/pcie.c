/* A GPU's PCI address and its link. */
#include "pci.h"
#include "readings.h"

#define DISPLAY_CONTROLLER 3
#define CONTROLLER_3D 2
#define ADDRESS_OF(gpu)                                                                            \
    .domain = gpu->pci_domain, .bus = gpu->pci_bus, .device = gpu->pci_slot,                       \
    .pciDeviceId = or_else(gpu->pci_device_id, 0),                                                 \
    .pciSubSystemId = or_else(gpu->pci_subsystem_id, 0)

static nvmlReturn_t pci_info(nvmlDevice_t device, bool with_long_address, nvmlPciInfo_t *out) {
    ANSWER(
        FACT, device, out,
        put_pci(view, gpu->pci_bus_id, (nvmlPciInfo_t){ADDRESS_OF(gpu)}, with_long_address, out));
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *out) {
    return pci_info(device, true, out);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v2(nvmlDevice_t device, nvmlPciInfo_t *out) {
    return pci_info(device, false, out);
}
ALIAS(nvmlDeviceGetPciInfo, nvmlDeviceGetPciInfo_v2)

nvmlReturn_t nvmlDeviceGetPciInfoExt(nvmlDevice_t device, nvmlPciInfoExt_v1_t *out) {
    ANSWER(
        FACT, device, out,
        IF_VERSION(out, 1,
                   FIRST_ERROR(
                       FILL(true, out, .version = out->version, ADDRESS_OF(gpu),
                            .baseClass = or_else(OPTIONAL_SLOT(pci_base_class), DISPLAY_CONTROLLER),
                            .subClass = or_else(OPTIONAL_SLOT(pci_sub_class), CONTROLLER_3D)),
                       put_long_address(view, gpu->pci_bus_id, out->busId))));
}

static int64_t megatransfers(int64_t generation) {
    static const int64_t rates[] = {ABSENT, 2500, 5000, 8000, 16000, 32000, 64000, 128000};
    return (uint64_t)generation < COUNT(rates) ? rates[generation] : ABSENT;
}

GETTER(nvmlDeviceGetBusType, FACT, unsigned, NVML_BUS_TYPE_PCIE)
GETTER(nvmlDeviceGetMaxPcieLinkGeneration, FACT, unsigned, gpu->pcie_max_link_gen)
GETTER(nvmlDeviceGetGpuMaxPcieLinkGeneration, FACT, unsigned,
       or_else(gpu->pcie_device_max_link_gen, gpu->pcie_max_link_gen))
/* NVML numbers the speeds as the generations are numbered. */
ALIAS(nvmlDeviceGetPcieLinkMaxSpeed, nvmlDeviceGetMaxPcieLinkGeneration)
GETTER(nvmlDeviceGetMaxPcieLinkWidth, FACT, unsigned, gpu->pcie_max_link_width)
GETTER(nvmlDeviceGetCurrPcieLinkGeneration, READING, unsigned, gpu->pcie_current_link_gen)
GETTER(nvmlDeviceGetCurrPcieLinkWidth, READING, unsigned, gpu->pcie_current_link_width)
GETTER(nvmlDeviceGetPcieSpeed, READING, unsigned, megatransfers(gpu->pcie_current_link_gen))
GETTER(nvmlDeviceGetPcieReplayCounter, READING, unsigned, replays(gpu))
CHOICE_GETTER(nvmlDeviceGetPcieThroughput, READING, choice <= NVML_PCIE_UTIL_RX_BYTES,
              choice == NVML_PCIE_UTIL_TX_BYTES ? gpu->pcie_tx_throughput_kbps
                                                : gpu->pcie_rx_throughput_kbps)
