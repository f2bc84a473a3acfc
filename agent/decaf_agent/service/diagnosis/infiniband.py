"""The check of the InfiniBand fabric."""

from __future__ import annotations

from collections.abc import Iterator

from decaf_agent.service.diagnosis.base import FAIL, OK, SITE, SKIPPED, Patient, Verdict
from decaf_agent.simulators.infiniband import peers

MOST_NAMED = 10
FIX = f"check its node_agent_ib_address and node_agent_ib_port, and {SITE} on all hosts"


def fabric(patient: Patient) -> Iterator[Verdict]:
    """Every other node of the fabric document must exchange datagrams with this one."""
    reason = patient.why_not("infiniband")
    if reason:
        yield reason
        return
    known = peers.read(patient.root)
    verdicts = []
    for name, absence in known.items():
        if absence:
            verdicts.append(Verdict(FAIL, f"{name} is not on the fabric: {absence.cause}", FIX))
    if len(verdicts) > MOST_NAMED:
        verdicts[MOST_NAMED:] = [Verdict(FAIL, f"nor are {len(verdicts) - MOST_NAMED} more", FIX)]
    if verdicts:
        yield from verdicts
    elif known:
        yield Verdict(OK, f"all {len(known) + 1} nodes are on the InfiniBand fabric")
    else:
        yield Verdict(SKIPPED, "this node has no InfiniBand peers")
