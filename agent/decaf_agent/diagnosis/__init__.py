"""What `nvml-mock-ctl doctor` checks. It changes nothing, and needs no root."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from decaf_agent.diagnosis import containers, host, node
from decaf_agent.diagnosis.base import FAIL, Finding, Patient, Verdict
from decaf_model.errors import DecafError, explain
from decaf_model.store import Store

CHECKS: dict[str, Callable[[Patient], Iterator[Verdict]]] = {
    "service": node.service,
    "state": node.state,
    "library": host.library,
    "mounts": host.mounted,
    "cdi": containers.cdi_spec,
    "runtime": containers.runtime,
    "faults": node.faults,
}


def examine(store: Store) -> list[Finding]:
    """A check that cannot be finished is a finding too, and the others go on."""
    patient, findings = Patient(store), []
    for name, check in CHECKS.items():
        try:
            for verdict in check(patient):
                findings.append(Finding(name, *verdict))
        except (DecafError, OSError) as error:
            findings.append(Finding(name, FAIL, explain(error), "mend that, and run this again"))
    return findings
