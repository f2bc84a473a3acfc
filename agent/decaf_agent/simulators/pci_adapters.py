"""The InfiniBand adapters as devices on the PCI bus."""

from __future__ import annotations

from collections.abc import Iterator

from decaf_agent.simulators.pci_config import Function, Link
from decaf_model.base.tree import Tree
from decaf_model.node.profile import Profile, RootComplex
from decaf_model.spec import formats
from decaf_model.spec.resolve import free_addresses

MELLANOX = 0x15B3
# PCI class codes.
INFINIBAND = 0x020700
ETHERNET = 0x020000


def block_of(profile: Profile) -> Tree:
    """Return the profile's block `infiniband`, with its defaults."""
    defaults = {field.path: field.default for field in formats.INFINIBAND}
    return {**defaults, **profile.document.get("infiniband", {})}


def device_id_of(block: Tree) -> int:
    return int(block["hca_type"].removeprefix("MT"))


def pci_functions(profile: Profile) -> Iterator[tuple[Function, RootComplex]]:
    """Yield each adapter, on the next free bus after its GPU's, under the same root complex."""
    block = block_of(profile)
    taken = {*profile.index_by_bus_id, *profile.switches}
    link = Link({400: 5, 800: 6}.get(block["rate_gbps"], 4), 16)
    class_code = INFINIBAND if block["link_layer"] == "InfiniBand" else ETHERNET
    device_id = device_id_of(block) << 16 | MELLANOX
    for number in range(profile.adapter_count):
        gpu_address = profile.gpus[profile.gpu_beside(number)].bus_id
        address = next(free_addresses(after=gpu_address, taken=taken))
        taken.add(address)
        function = Function(
            address, device_id, MELLANOX, class_code, 0, link, link, {}, adapter=f"mlx5_{number}"
        )
        yield function, profile.root_of(gpu_address)
