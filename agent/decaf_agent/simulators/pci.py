"""The GPUs, NVSwitches and InfiniBand adapters on the PCI bus, as sysfs shows them."""

from __future__ import annotations

from collections.abc import Iterator

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.hostroot import MOCK_ROOT, WORK
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Entries, Entry, File, Folder, Link, attributes
from decaf_agent.simulators.pci_adapters import ETHERNET, INFINIBAND, pci_functions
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
from decaf_model.node.gpu import Gpu
from decaf_model.node.lifecycle import REMOVED
from decaf_model.node.profile import RootComplex
from decaf_model.spec import pcie

SYS = f"{MOCK_ROOT}/sys"
BUS = f"{SYS}/bus/pci"
CONTROLS = f"{WORK}/pci"
CONTROLLER_3D, OTHER_BRIDGE = 0x030200, 0x068000
GPU_DRIVER = "nvidia"
DRIVERS = {
    OTHER_BRIDGE: "nvidia-nvswitch",
    INFINIBAND: "mlx5_core",
    ETHERNET: "mlx5_core",
}
REGISTERS_SIZE = 16 << 20


def _link(gpu: Gpu, which: str) -> PcieLink:
    return PcieLink(*(gpu.number(f"pcie.{which}_link_{x}") or 0 for x in ("gen", "width")))


def _class_code(gpu: Gpu) -> int:
    base, sub = gpu.number("pci.base_class"), gpu.number("pci.sub_class")
    usual_base, usual_sub, _ = CONTROLLER_3D.to_bytes(3, "big")
    return (usual_base if base is None else base) << 16 | (usual_sub if sub is None else sub) << 8


def _functions(context: ReconcileContext) -> Iterator[tuple[Function, RootComplex]]:
    for health in context.healths:
        gpu = health.gpu
        regions = {0: Region(0x8000_0000 + gpu.index * REGISTERS_SIZE, REGISTERS_SIZE, MEMORY)}
        if size := gpu.number("bar1_memory.total_bytes"):
            regions[1] = Region(gpu.index + 32 << 40, min(size, 1 << 40), WIDE_PREFETCHABLE)
        ids = gpu.number("pci.device_id") or 0x10DE, gpu.number("pci.subsystem_id") or 0
        links = _link(gpu, "max"), _link(gpu, "current")
        kind = _class_code(gpu)
        yield (
            Function(gpu.bus_id, *ids, kind, irq_of(gpu), *links, regions, health.is_lost),
            context.profile.root_of(gpu.bus_id),
        )
    if context.node.driver.ib_mode != "off":
        yield from pci_functions(context.profile)
    if switch_id := context.profile.switch_device_id:
        link = PcieLink(3, 2)
        for address in context.profile.switches:
            function = Function(address, switch_id, 0x10DE, OTHER_BRIDGE, 0, link, link, {})
            yield function, context.profile.root_of(address)


def files_of(function: Function, root: RootComplex, folder: str) -> dict[str, Entry]:
    device, vendor = divmod(function.device_id, 0x10000)
    subsystem, maker = divmod(function.subsystem_id, 0x10000)
    base, kind, interface = function.class_code.to_bytes(3, "big")
    ids = f"v{vendor:08X}d{device:08X}sv{maker:08X}sd{subsystem:08X}"
    mask = pcie.cpu_mask(root.cpus)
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
        numa_node=root.numa_node,
        local_cpulist=root.cpus,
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
    after = ("driver",)
    depends_only_on_node = True
    owns = (BUS, f"{SYS}/devices/pci*")  # The links go first, so that none dangles.

    def staged(self, context: ReconcileContext) -> Entries:
        entries: dict[str, Entry] = {}
        has_driver = "driver" not in self.settings.disable and context.has_modules

        controls = self.root.entry(CONTROLS)

        def control(path: str, name: str) -> None:
            entries[path] = Link(f"{controls}/{name}")

        for name in ("bind", "unbind") * has_driver:
            control(f"{BUS}/drivers/{GPU_DRIVER}/{name}", name)
        for function, root in _functions(context):
            address = function.address.lower()
            index = context.profile.index_by_bus_id.get(function.address)
            if index is not None and context.node.driver_state.detached.get(index) == REMOVED:
                continue
            place = f"devices/{root.id}/{address}"
            entries.update(files_of(function, root, f"{SYS}/{place}"))
            entries[f"{SYS}/{place}/subsystem"] = Link("../../../bus/pci")
            driver = DRIVERS[function.class_code] if index is None else GPU_DRIVER
            control(f"{SYS}/{place}/rescan", "rescan")
            for name in ("remove", "reset"):
                control(f"{SYS}/{place}/{name}", "refuse" if index is None else f"{name}@{address}")
            if function.adapter:
                entries[f"{SYS}/{place}/infiniband/{function.adapter}"] = Folder()
            if function.adapter or (has_driver and (index is None or context.node.is_bound(index))):
                for name in ("bind", "unbind") * (index is None):
                    control(f"{BUS}/drivers/{driver}/{name}", "refuse")
                entries[f"{BUS}/drivers/{driver}/{address}"] = Link(f"../../../../{place}")
                entries[f"{SYS}/{place}/driver"] = Link(f"../../../bus/pci/drivers/{driver}")
            entries[f"{BUS}/devices/{address}"] = Link(f"../../../{place}")
        return entries
