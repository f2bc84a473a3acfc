"""This node's adapters as they are now. sysfs and the datagrams both read these."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from decaf_agent.simulators.pci import ETHERNET, INFINIBAND
from decaf_agent.simulators.pci_config import Function, Link
from decaf_model.base.tree import Tree, get
from decaf_model.faults import symptoms
from decaf_model.spec import formats
from decaf_model.spec.infiniband import adapters, fabric
from decaf_model.spec.resolve import addresses_after
from decaf_model.statefile import history

MELLANOX = 0x15B3
DOWN, ACTIVE, POLLING, LINK_UP = 1, 4, 2, 5
FLAP_PERIOD, FLAP_DOWN = 8, 3
ERRORS_A_SECOND = {"symbol_error": 100, "port_rcv_errors": 10}
# The error counters, in the order of the bits that select them, with their widths.
COUNTERS = {
    "symbol_error": 16,
    "link_error_recovery": 8,
    "link_downed": 8,
    "port_rcv_errors": 16,
    "port_rcv_remote_physical_errors": 16,
    "port_rcv_switch_relay_errors": 16,
    "port_xmit_discards": 16,
    "port_xmit_constraint_errors": 8,
    "port_rcv_constraint_errors": 8,
    "local_link_integrity_errors": 4,
    "excessive_buffer_overrun_errors": 4,
    "VL15_dropped": 16,
}


class Port(NamedTuple):
    """An adapter and its one port. `gbps` is the rate on four lanes."""

    guid: int
    description: str
    device_id: int
    state: int
    physical: int
    lanes: int
    gbps: int


def block_of(profile: Tree) -> Tree:
    defaults = {field.path: field.default for field in formats.INFINIBAND}
    return {**defaults, **profile.get("infiniband", {})}


def _device_id(block: Tree) -> int:
    return int(block["hca_type"].removeprefix("MT"))


def pci_functions(profile: Tree) -> Iterator[tuple[Function, Tree]]:
    """Each adapter takes the next free bus after its GPU's, under the same root complex."""
    block, roots = block_of(profile), profile["pcie_topology"]["root_complexes"]
    addresses = [device["pci"]["bus_id"] for device in profile["devices"]]
    taken = {*addresses, *(switch["bdf"] for switch in get(profile, "nvlink.switches", []))}
    link = Link({400: 5, 800: 6}.get(block["rate_gbps"], 4), 16)
    kind = INFINIBAND if block["link_layer"] == "InfiniBand" else ETHERNET
    for number in range(adapters.count(profile)):
        gpu = addresses[adapters.gpu_of(profile, number)]
        taken.add(address := next(x for x in addresses_after(gpu) if x not in taken))
        ids = _device_id(block) << 16 | MELLANOX, MELLANOX
        function = Function(address, *ids, kind, 0, link, link, {}, adapter=f"mlx5_{number}")
        yield function, next(root for root in roots if gpu in root["devices"])


class Ports:
    """`current` and the counts are replaced whole, as another thread reads them."""

    def __init__(self) -> None:
        self.current: list[Port] = []
        self.is_changing = False
        self._counts: list[dict[str, int]] = []
        self._cleared: dict[tuple[int, str], int] = {}

    def refresh(self, node: Tree) -> None:
        profile, block = node["profile"], block_of(node["profile"])
        ages: list[dict[str, int]] = [{} for _ in range(adapters.count(profile))]
        for index in range(len(profile["devices"])):
            for key, (number, name) in symptoms.on_adapters(
                profile, node["overrides"], index
            ).items():
                if number < len(ages):
                    ages[number][name] = history.accrued(node["history"], key)
        self.current = [_port(block, node["name"], n, own) for n, own in enumerate(ages)]
        self.is_changing = any(own.keys() & {"ib-link-flap", "ib-errors"} for own in ages)
        self._counts = [*map(_counts, ages)]
        # A count that has gone back, with its fault, is no longer one that was cleared.
        self._cleared = {
            (number, name): level
            for (number, name), level in list(self._cleared.items())
            if self._raw(number, name) >= level
        }

    def _raw(self, number: int, name: str) -> int:
        counts = self._counts
        return counts[number].get(name, 0) if 0 <= number < len(counts) else 0

    def counters(self, number: int) -> dict[str, int]:
        """They stop at the top, as a port's do."""
        return {
            name: min(
                max(0, self._raw(number, name) - self._cleared.get((number, name), 0)), 2**bits - 1
            )
            for name, bits in COUNTERS.items()
        }

    def clear(self, number: int, names: Iterable[str]) -> None:
        self._cleared.update({(number, name): self._raw(number, name) for name in names})


def _port(block: Tree, node: str, number: int, ages: dict[str, int]) -> Port:
    """`ages` has the adapter's faults, each with the seconds for which it has been in force."""
    down = "ib-port-down" in ages or ages.get("ib-link-flap", FLAP_DOWN) % FLAP_PERIOD < FLAP_DOWN
    prefix = int(block["guid_prefix"].removeprefix("0x").replace(":", "")[:6], 16)
    described = block["node_desc_template"].replace("{idx}", str(number))
    return Port(
        fabric.guid(prefix, node, number),
        described.replace("{node_name}", node).encode()[:63].decode(errors="ignore"),
        _device_id(block),
        DOWN if down else formats.PORT_STATE.encode(block["port_state"]),
        POLLING if down else formats.PHYSICAL_STATE.encode(block["phys_state"]),
        1 if "ib-rate-degraded" in ages else 4,
        block["rate_gbps"],
    )


def _counts(ages: dict[str, int]) -> dict[str, int]:
    flaps = 1 + ages["ib-link-flap"] // FLAP_PERIOD if "ib-link-flap" in ages else 0
    seconds = 1 + ages["ib-errors"] if "ib-errors" in ages else 0
    return {
        "link_downed": flaps + ("ib-port-down" in ages),
        "link_error_recovery": flaps,
        **{name: rate * seconds for name, rate in ERRORS_A_SECOND.items()},
    }
