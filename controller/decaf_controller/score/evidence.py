"""Whether an alert is evidence of a fault, going by what each is about and not by their times."""

from __future__ import annotations

import functools
from typing import NamedTuple

from decaf_controller.score import subjects
from decaf_controller.score.fault_kinds import FaultKind
from decaf_controller.score.scorecard import Scorecard


class AlertKind(NamedTuple):
    """What an alert's name and labels say that it is about. No `subjects` stands for any."""

    name: str
    subjects: frozenset[str]
    is_about_gpus: bool
    xid: int | None
    hca: int | None


@functools.lru_cache(4096)
def alert_kind(name: str, *, names_gpu: bool, xid: int | None, hca: int | None) -> AlertKind:
    named = subjects.named_by(name)
    if hca is not None:
        named = frozenset({subjects.INFINIBAND})
    elif subjects.HOST in named and not subjects.speaks_of_gpus(name):
        named = frozenset({subjects.HOST})
    xid = xid or subjects.xid_in(name)
    is_about_gpus = (
        names_gpu or bool(xid) or subjects.speaks_of_gpus(name) or subjects.INFINIBAND in named
    )
    return AlertKind(name, named, is_about_gpus, xid, hca)


def _labels_agree(alert: AlertKind, fault: FaultKind) -> bool:
    """Return False if the alert names an Xid or an adapter, and the fault has another."""
    if alert.xid and fault.xids is not None and alert.xid not in fault.xids:
        return False
    return alert.hca is None or fault.hca in (None, alert.hca)


def could_cause(fault: FaultKind, alert: AlertKind) -> bool:
    """Return whether the fault could have raised that alert, on its own GPU or its host."""
    if not _labels_agree(alert, fault):
        return False
    if alert.subjects:
        return bool(alert.subjects & fault.subjects)
    # No reading of a GPU shows a fault of an adapter.
    return not (alert.is_about_gpus and fault.subjects == {subjects.INFINIBAND})


def could_cause_on_peer(fault: FaultKind, alert: AlertKind, gpu: int | None) -> bool:
    """Return whether the fault could have raised that alert on another GPU of its node."""
    if fault.stalls and subjects.ACCESS in alert.subjects:
        return True
    if not fault.on_peers or gpu not in (None, *fault.peers):
        return False
    return could_cause(fault.on_peers, alert)


def could_follow_a_step(alert: AlertKind) -> bool:
    """Return whether a repair could raise that alert, as it takes GPUs and services away."""
    if alert.subjects:
        return bool(alert.subjects & {subjects.ACCESS, subjects.DRIVER, subjects.NVLINK})
    return not alert.is_about_gpus


def may_answer(alert: AlertKind, fault: FaultKind, card: Scorecard) -> bool:
    """Return whether that alert, at the right time and place, shows that the fault was noticed."""
    if card.of(fault.name).alerts:
        return card.expects(alert.name, fault.name) and _labels_agree(alert, fault)
    return alert.is_about_gpus and could_cause(fault, alert)
