"""The check of the InfiniBand fabric."""

from __future__ import annotations

from collections.abc import Iterator

from decaf_agent.service.diagnosis.base import FAIL, OK, SITE, SKIPPED, Inspection, Verdict
from decaf_agent.simulators.infiniband import peers

MAX_NAMED = 10
FIX = f"check its node_agent_ib_address and node_agent_ib_port, and {SITE} on all hosts"


def fabric(inspection: Inspection) -> Iterator[Verdict]:
    """Check that every other node of the fabric document exchanges datagrams with this one."""
    skipped = inspection.skip_unless_on("infiniband")
    if skipped:
        yield skipped
        return
    absences = peers.read(inspection.root)
    verdicts = []
    for name, absence in absences.items():
        if absence:
            verdicts.append(Verdict(FAIL, f"{name} is not on the fabric: {absence.cause}", FIX))
    if len(verdicts) > MAX_NAMED:
        verdicts[MAX_NAMED:] = [Verdict(FAIL, f"nor are {len(verdicts) - MAX_NAMED} more", FIX)]
    if verdicts:
        yield from verdicts
    elif absences:
        yield Verdict(OK, f"all {len(absences) + 1} nodes are on the InfiniBand fabric")
    else:
        yield Verdict(SKIPPED, "this node has no InfiniBand peers")
