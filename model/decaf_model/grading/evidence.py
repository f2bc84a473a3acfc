"""Where and when a fault shows, as its definition tells."""

from __future__ import annotations

from decaf_model.node.definition import NO_SYMPTOMS, Stage, Symptoms
from decaf_model.node.work import WorkEffects

COUNTER_SECONDS = 1.2  # By then a counter that climbs each second has moved.


def is_logged(stage: Stage) -> bool:
    """Return whether the kernel's log has a line about it."""
    symptoms = stage.symptoms
    has_records = bool(stage.xids or stage.log or stage.log_on_init or stage.actions)
    is_logged_by_mlx5 = changes_an_interface(symptoms) or symptoms.hca_pcie_narrow
    is_logged_by_driver = symptoms.version_mismatch or symptoms.no_driver
    return has_records or is_logged_by_mlx5 or is_logged_by_driver


def changes_an_interface(symptoms: Symptoms) -> bool:
    return symptoms.port_down or symptoms.port_flaps or symptoms.hca_missing


def changes_a_unit(symptoms: Symptoms) -> bool:
    return symptoms.no_fabric_manager or symptoms.no_driver or symptoms.version_mismatch


def stalls(stage: Stage) -> bool:
    return bool(stage.symptoms.hung or stage.symptoms.stall_ms)


def first_shown(stages: tuple[Stage, ...]) -> Stage | None:
    """Return the first stage that leaves a trace on an idle node, or that a test would meet."""
    for stage in stages:
        has_state = stage.readings or stage.counters or stage.aer or stage.symptoms != NO_SYMPTOMS
        lasting_work = stage.work.followed_by({})
        if has_state or is_logged(stage) or lasting_work != WorkEffects():
            return stage
    return None


def seconds_to_show(stage: Stage) -> float:
    """Return how long after the fault's start a check can first see this stage."""
    symptoms = stage.symptoms
    climbs = symptoms.replays_a_second or symptoms.link_errors_a_second or symptoms.port_errors
    return stage.seconds + (COUNTER_SECONDS if climbs else 0)
