"""This node's adapters as they are now. sysfs and the datagrams both read these."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from decaf_agent.simulators.pci_adapters import block_of, device_id_of
from decaf_model.base.tree import Tree
from decaf_model.node.definition import Symptoms
from decaf_model.node.fault import ALL
from decaf_model.node.node import Node
from decaf_model.spec import formats
from decaf_model.spec.infiniband import fabric
from decaf_model.store import read_clock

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
Ages = dict[
    Symptoms, int
]  # An adapter's faults, with the seconds for which each has been in force.


class Port(NamedTuple):
    """An adapter and its one port. `gbps` is the rate on four lanes."""

    guid: int
    description: str
    device_id: int
    state: int
    physical: int
    lanes: int
    gbps: int


class Ports:
    """`current` and the counts are replaced whole, as another thread reads them."""

    def __init__(self) -> None:
        self.current: list[Port] = []
        self.is_changing = False
        self._counts: list[dict[str, int]] = []
        self._cleared: dict[tuple[int, str], int] = {}

    def refresh(self, node: Node) -> None:
        profile, block = node.profile, block_of(node.profile)
        ages: list[Ages] = [{} for _ in range(profile.adapter_count)]
        for entry in node.overrides.in_force():
            if (
                entry.fault.affects == "infiniband"
                and entry.gpu != ALL
                and entry.gpu in profile.indexes
            ):
                age = node.history.of(entry.gpu).rate_count(
                    entry.age_key(profile, entry.gpu), read_clock()
                )
                ages[entry.adapter_on(profile, entry.gpu)][entry.stage(profile).symptoms] = age
        self.current = [_port(block, node.name, n, own) for n, own in enumerate(ages)]
        self.is_changing = any(x.port_flaps or x.port_errors for own in ages for x in own)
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


def _port(block: Tree, node: str, number: int, ages: Ages) -> Port:
    down = any(
        x.port_down or (x.port_flaps and age % FLAP_PERIOD < FLAP_DOWN) for x, age in ages.items()
    )
    prefix = int(block["guid_prefix"].removeprefix("0x").replace(":", "")[:6], 16)
    described = block["node_desc_template"].replace("{idx}", str(number))
    return Port(
        fabric.guid(prefix, node, number),
        described.replace("{node_name}", node).encode()[:63].decode(errors="ignore"),
        device_id_of(block),
        DOWN if down else formats.PORT_STATE.encode(block["port_state"]),
        POLLING if down else formats.PHYSICAL_STATE.encode(block["phys_state"]),
        1 if any(x.port_degraded for x in ages) else 4,
        block["rate_gbps"],
    )


def _counts(ages: Ages) -> dict[str, int]:
    flaps = sum(1 + age // FLAP_PERIOD for x, age in ages.items() if x.port_flaps)
    seconds = sum(1 + age for x, age in ages.items() if x.port_errors)
    return {
        "link_downed": flaps + any(x.port_down for x in ages),
        "link_error_recovery": flaps,
        **{name: rate * seconds for name, rate in ERRORS_A_SECOND.items()},
    }
