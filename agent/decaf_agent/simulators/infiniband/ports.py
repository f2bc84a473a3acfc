"""This node's adapters as they are now. sysfs and the datagrams both read these."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from decaf_agent.driver.adapters import AdapterSpec
from decaf_model.node.definition import Symptoms
from decaf_model.node.fault import ALL
from decaf_model.node.node import Node
from decaf_model.spec import formats
from decaf_model.spec.infiniband import fabric
from decaf_model.store import read_clock

# The logical states, and the physical ones.
DOWN, ACTIVE = 1, 4
POLLING, LINK_UP = 2, 5
FLAP_PERIOD = 8  # Seconds.
FLAP_DOWN = 3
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
# An adapter's faults, with the seconds for which each has been in force.
Ages = dict[Symptoms, int]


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
        """Work out the ports and their counts from the faults in force."""
        spec = AdapterSpec.of(node.profile)
        by_adapter = _fault_ages(node)
        self.current = [
            _port(spec, node.name, number, ages) for number, ages in enumerate(by_adapter)
        ]
        self.is_changing = any(map(_changes_with_time, by_adapter))
        self._counts = [_counts(ages) for ages in by_adapter]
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
        """Return an adapter's error counters, which stop at the top as a port's do."""
        counters = {}
        for name, bits in COUNTERS.items():
            since_cleared = self._raw(number, name) - self._cleared.get((number, name), 0)
            counters[name] = min(max(0, since_cleared), 2**bits - 1)
        return counters

    def clear(self, number: int, names: Iterable[str]) -> None:
        self._cleared.update({(number, name): self._raw(number, name) for name in names})


def _fault_ages(node: Node) -> list[Ages]:
    """Return the faults of each adapter."""
    profile = node.profile
    by_adapter: list[Ages] = [{} for _ in range(profile.adapter_count)]
    for entry in node.overrides.in_force():
        index = entry.gpu
        if entry.fault.affects != "infiniband" or index == ALL or index not in profile.indexes:
            continue
        age = node.history.of(index).rate_count(entry.age_key(profile, index), read_clock())
        by_adapter[entry.adapter_on(profile, index)][entry.stage(profile).symptoms] = age
    return by_adapter


def _changes_with_time(ages: Ages) -> bool:
    return any(symptoms.port_flaps or symptoms.port_errors for symptoms in ages)


def _is_down(ages: Ages) -> bool:
    for symptoms, age in ages.items():
        if symptoms.port_down or (symptoms.port_flaps and age % FLAP_PERIOD < FLAP_DOWN):
            return True
    return False


def _port(spec: AdapterSpec, node_name: str, number: int, ages: Ages) -> Port:
    is_down = _is_down(ages)
    prefix = int(spec.guid_prefix.removeprefix("0x").replace(":", "")[:6], 16)
    description = spec.node_desc_template.replace("{idx}", str(number))
    description = description.replace("{node_name}", node_name)
    return Port(
        guid=fabric.guid(prefix, node_name, number),
        description=description.encode()[:63].decode(errors="ignore"),
        device_id=spec.device_id,
        state=DOWN if is_down else formats.PORT_STATE.encode(spec.port_state),
        physical=POLLING if is_down else formats.PHYSICAL_STATE.encode(spec.phys_state),
        lanes=1 if any(symptoms.port_degraded for symptoms in ages) else 4,
        gbps=spec.rate_gbps,
    )


def _counts(ages: Ages) -> dict[str, int]:
    flaps = sum(1 + age // FLAP_PERIOD for symptoms, age in ages.items() if symptoms.port_flaps)
    seconds = sum(1 + age for symptoms, age in ages.items() if symptoms.port_errors)
    return {
        "link_downed": flaps + any(symptoms.port_down for symptoms in ages),
        "link_error_recovery": flaps,
        **{name: rate * seconds for name, rate in ERRORS_A_SECOND.items()},
    }
