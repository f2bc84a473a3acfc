"""The GPUs, NVSwitches and InfiniBand adapters on the PCI bus, as sysfs shows them."""

from __future__ import annotations

from collections.abc import Iterator

from decaf_agent.core.hostroot import MOCK_ROOT
from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.core.staging import Entries, Entry, File, Folder, Link, attributes
from decaf_agent.simulators.pci_config import (
    MEMORY,
    REVISION,
    SPEEDS,
    WIDE_PREFETCHABLE,
    Function,
    Region,
)
from decaf_agent.simulators.pci_config import Link as PcieLink
from decaf_agent.simulators.procfs import irq_of
from decaf_model.base.tree import Tree, get
from decaf_model.faults.symptoms import is_lost
from decaf_model.spec import pcie
from decaf_model.spec.nvlink import SWITCH_DEVICE_IDS

SYS = f"{MOCK_ROOT}/sys"
BUS = f"{SYS}/bus/pci"
CONTROLLER_3D, OTHER_BRIDGE, INFINIBAND, ETHERNET = 0x030200, 0x068000, 0x020700, 0x020000
DRIVERS = {
    CONTROLLER_3D: "nvidia",
    OTHER_BRIDGE: "nvidia-nvswitch",
    INFINIBAND: "mlx5_core",
    ETHERNET: "mlx5_core",
}
REGISTERS_SIZE = 16 << 20


def _number(gpu: Tree, path: str) -> int:
    value = get(gpu, path)
    return value if isinstance(value, int) else 0


def _functions(now: Pass) -> Iterator[tuple[Function, Tree]]:
    """Each with its root complex."""
    roots = now.profile["pcie_topology"]["root_complexes"]
    for gpu in now.gpus:
        address, index = gpu["pci"]["bus_id"], gpu["index"]
        best, current = (
            PcieLink(_number(gpu, f"pcie.{x}_link_gen"), _number(gpu, f"pcie.{x}_link_width"))
            for x in ("max", "current")
        )
        regions = {0: Region(0x8000_0000 + index * REGISTERS_SIZE, REGISTERS_SIZE, MEMORY)}
        if size := _number(gpu, "bar1_memory.total_bytes"):
            regions[1] = Region(index + 32 << 40, min(size, 1 << 40), WIDE_PREFETCHABLE)
        ids = _number(gpu, "pci.device_id") or 0x10DE, _number(gpu, "pci.subsystem_id")
        function = Function(
            address, *ids, CONTROLLER_3D, irq_of(gpu), best, current, regions, is_lost(gpu)
        )
        yield function, next(root for root in roots if address in root["devices"])
    if now.node.get("ib_mode", "off") != "off":
        from decaf_agent.simulators.infiniband.ports import pci_functions

        yield from pci_functions(now.profile)
    # Later generations of switch are not on the host's bus.
    if switch_id := SWITCH_DEVICE_IDS.get(get(now.profile, "nvlink.version")):
        link = PcieLink(3, 2)
        for switch in get(now.profile, "nvlink.switches", []):
            yield (
                Function(switch["bdf"], switch_id, 0x10DE, OTHER_BRIDGE, 0, link, link, {}),
                roots[0],
            )


def files_of(function: Function, root: Tree, folder: str) -> dict[str, Entry]:
    device, vendor = divmod(function.device_id, 0x10000)
    subsystem, maker = divmod(function.subsystem_id, 0x10000)
    base, kind, interface = function.class_code.to_bytes(3, "big")
    ids = f"v{vendor:08X}d{device:08X}sv{maker:08X}sd{subsystem:08X}"
    mask = pcie.cpu_mask(root["cpu_affinity"])
    words = [f"{mask >> bit & 0xFFFF_FFFF:08x}" for bit in range(0, mask.bit_length(), 32)]
    texts = attributes(
        folder,
        vendor=f"0x{vendor:04x}",
        device=f"0x{device:04x}",
        subsystem_vendor=f"0x{maker:04x}",
        subsystem_device=f"0x{subsystem:04x}",
        revision=f"0x{0xFF if function.is_gone else REVISION:02x}",
        modalias=f"pci:{ids}bc{base:02X}sc{kind:02X}i{interface:02X}",
        enable=1,
        irq=function.irq,
        resource=function.resources(),
        numa_node=root["numa_node"],
        local_cpulist=root["cpu_affinity"],
        local_cpus=",".join(reversed(words)),
        max_link_speed=SPEEDS[function.best.generation],
        max_link_width=function.best.width,
        current_link_speed=SPEEDS[function.current.generation],
        current_link_width=function.current.width,
        **{"class": f"0x{function.class_code:06x}"},
    )
    return {**texts, f"{folder}/config": File(function.config(), 0o444)}


class Pci(Simulator):
    name = "pci"
    owns = (BUS, f"{SYS}/devices/pci*")  # The links go first, so that none dangles.

    def staged(self, now: Pass) -> Entries:
        entries: dict[str, Entry] = {}
        bound = "driver" not in self.settings.disable and now.has_modules
        missing = {gpu["pci"]["bus_id"] for gpu in now.gpus if get(gpu, "symptoms.missing")}
        for function, root in _functions(now):
            address = function.address.lower()
            place = f"devices/{root['id']}/{address}"
            entries.update(files_of(function, root, f"{SYS}/{place}"))
            entries[f"{SYS}/{place}/subsystem"] = Link("../../../bus/pci")
            driver = DRIVERS[function.class_code]
            if function.adapter:
                entries[f"{SYS}/{place}/infiniband/{function.adapter}"] = Folder()
            if function.adapter or (bound and function.address not in missing):
                entries[f"{BUS}/drivers/{driver}/{address}"] = Link(f"../../../../{place}")
                entries[f"{SYS}/{place}/driver"] = Link(f"../../../bus/pci/drivers/{driver}")
            entries[f"{BUS}/devices/{address}"] = Link(f"../../../{place}")
        return entries
