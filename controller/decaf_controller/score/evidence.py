"""Whether an alert is evidence of a fault, going by what each is about and not by their times."""

from __future__ import annotations

import functools
from typing import NamedTuple

from decaf_controller.score import subjects
from decaf_controller.score.scorecard import FAILURE, OVERRIDE, Scorecard
from decaf_model.base.errors import DecafError, quote
from decaf_model.faults.catalogue import BUILTIN
from decaf_model.node.definition import ACTION_CHANGED, NO_SYMPTOMS, Fault
from decaf_model.node.fault import BARE_XID, NO_STEP


class FaultKind(NamedTuple):
    """What a monitor can see of a fault.

    xids:         those that it logs, or None if it could be any.
    hca:          its InfiniBand adapter, if it has one and that is known.
    is_logged:    it leaves a line in the kernel log, which can be read after the fault has ended.
    is_momentary: it leaves nothing else, so it is over as soon as it has happened.
    stalls:       it holds up a program that reads every GPU of the node.
    spread:       it made the node's other GPUs ask for a reboot.
    """

    name: str
    subjects: frozenset[str]
    xids: frozenset[int] | None
    hca: int | None = None
    is_logged: bool = False
    is_momentary: bool = False
    stalls: bool = False
    spread: bool = False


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


@functools.lru_cache(4096)
def fault_kind(
    name: str, xid: int | None, hca: int | None, definition: Fault | None = None, *, spread: bool
) -> FaultKind:
    """Return the kind of a journal's fault. `hca` is the adapter that it names, or its GPU's."""
    if name.startswith(OVERRIDE):
        named = _with_consequences(subjects.named_by(name.removeprefix(OVERRIDE)))
        return FaultKind(name, named or subjects.EVERY_GPU_SUBJECT | {subjects.LOAD}, None)
    if name == BARE_XID.name:
        causes = [fault for fault in BUILTIN.faults() if xid in _xids_of(fault)]
        named = _subjects_of(*causes) if causes else subjects.EVERY_GPU_SUBJECT
        return FaultKind(name, named, frozenset({xid or 0}), is_logged=True, is_momentary=True)
    if name.startswith(FAILURE):
        causes = [
            fault for fault in BUILTIN.faults() if name.removeprefix(FAILURE) in fault.fail_modes
        ]
        if causes:
            xids = frozenset({xid} if xid else ())
            return FaultKind(name, _subjects_of(*causes), xids, is_logged=bool(xid))
    if not definition:
        raise DecafError(
            f"a journal has the fault {quote(name)}, which this release does not know;"
            " score with the release that the hosts had"
        )
    fault = definition
    stages = fault.every_stage
    has_lasting_effects = any(
        stage.counters or stage.readings or stage.actions or stage.symptoms != NO_SYMPTOMS
        for stage in stages
    )
    return FaultKind(
        name,
        _subjects_of(fault),
        _xids_of(fault) | frozenset({xid} if xid else ()),
        hca if fault.affects == "infiniband" else None,
        is_logged=bool(xid or fault.xid or fault.stages[0].log),
        is_momentary=fault.cure == NO_STEP and len(fault.stages) == 1 and not has_lasting_effects,
        stalls=any(stage.symptoms.hung or stage.symptoms.stall_ms for stage in stages),
        spread=spread,
    )


def _xids_of(fault: Fault) -> frozenset[int]:
    codes: set[int] = set()
    for stage in fault.every_stage:
        codes.update(xid.code for xid in stage.xids)
        if stage.actions:
            codes.add(ACTION_CHANGED)
    return frozenset(codes)


def _subjects_of(*faults: Fault) -> frozenset[str]:
    named: set[str] = set()
    for fault in faults:
        named |= subjects.named_by(fault.name)
        symptoms = NO_SYMPTOMS
        for stage in fault.every_stage:
            symptoms = symptoms.worst(stage.symptoms)
        if _xids_of(fault) or any(stage.log for stage in fault.every_stage):
            named |= {subjects.XID, subjects.DRIVER}
        is_silent = symptoms.lost or symptoms.no_adapter or symptoms.hung or symptoms.reset_required
        if is_silent or symptoms.no_driver or symptoms.version_mismatch:
            named |= {subjects.ACCESS, subjects.DRIVER, subjects.PCIE, subjects.NVLINK}
    return _with_consequences(frozenset(named))


def _with_consequences(named: frozenset[str]) -> frozenset[str]:
    if named & {subjects.HEAT, subjects.POWER}:
        return named | {subjects.CLOCKS}
    return named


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


def could_cause_on_peer(fault: FaultKind, alert: AlertKind) -> bool:
    """Return whether the fault could have raised that alert on another GPU of its node."""
    if fault.stalls and subjects.ACCESS in alert.subjects:
        return True
    if not fault.spread or alert.xid not in (None, ACTION_CHANGED):
        return False
    return not alert.subjects or bool(alert.subjects & {subjects.XID, subjects.DRIVER})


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
