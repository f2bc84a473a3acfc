"""The InfiniBand adapters that a profile gives a node."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from decaf_agent.driver.pci_function import ETHERNET, INFINIBAND, PcieLink, PciFunction
from decaf_model.node.profile import Profile, RootComplex
from decaf_model.spec import formats
from decaf_model.spec.resolve import free_addresses

MELLANOX = 0x15B3
PCIE_GENERATION_BY_GBPS = {400: 5, 800: 6}


class AdapterSpec(NamedTuple):
    """The profile's `infiniband` block, with its defaults."""

    hca_type: str
    board_id: str
    hw_rev: str
    fw_version: str
    guid_prefix: str
    node_desc_template: str
    link_layer: str
    port_state: str
    phys_state: str
    rate_gbps: int

    @classmethod
    def of(cls, profile: Profile) -> AdapterSpec:
        values = {field.path: field.default for field in formats.INFINIBAND}
        values.update(profile.document.get("infiniband", {}))
        return cls._make(values[name] for name in cls._fields)

    @property
    def device_id(self) -> int:
        return int(self.hca_type.removeprefix("MT"))

    @property
    def is_infiniband(self) -> bool:
        return self.link_layer == "InfiniBand"


def pci_functions(profile: Profile) -> Iterator[tuple[PciFunction, RootComplex]]:
    """Yield each adapter, on the next free bus after its GPU's and under the same root complex."""
    spec = AdapterSpec.of(profile)
    taken = {*profile.index_by_bus_id, *profile.switches}
    link = PcieLink(PCIE_GENERATION_BY_GBPS.get(spec.rate_gbps, 4), 16)
    for number in range(profile.adapter_count):
        gpu_address = profile.gpus[profile.gpu_beside(number)].bus_id
        address = next(free_addresses(after=gpu_address, taken=taken))
        taken.add(address)
        function = PciFunction(
            address=address,
            device_id=spec.device_id << 16 | MELLANOX,
            subsystem_id=MELLANOX,
            class_code=INFINIBAND if spec.is_infiniband else ETHERNET,
            irq=0,
            max_link=link,
            current_link=link,
            regions={},
            adapter=f"mlx5_{number}",
        )
        yield function, profile.root_of(gpu_address)
