"""What the ctl says about a node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from decaf_model.base.tree import Tree
from decaf_model.changes import timing
from decaf_model.changes.edit import find_indexes
from decaf_model.node.definition import Fault
from decaf_model.node.fault import ALL, FaultEntry
from decaf_model.node.gpu import Gpu
from decaf_model.node.node import Node
from decaf_model.store import read_clock


def status(node: Node, targets: list[str]) -> Tree:
    """The targeted GPUs, and the overrides that reach them."""
    node.overrides.require_known_faults()
    indexes = find_indexes(node.profile, targets)
    is_all = ALL in (target.strip().lower() for target in targets)
    active = node.overrides if is_all else node.overrides.of(indexes)
    return {
        "node": node.name,
        "driver_version": node.driver_version,
        "driver": {
            "installed_version": node.installed_version,
            "modules": list(node.modules),
            "services": {unit: running.pid for unit, running in node.driver_state.services.items()},
            "detached": {str(index): how for index, how in node.driver_state.detached.items()},
        },
        "gpus": [_gpu(node, index) for index in indexes],
        "timers": [_timer(node, entry) for entry in active.faults if entry.is_timed],
        "overrides": active.document(),
    }


def _timer(node: Node, entry: FaultEntry) -> Tree:
    now = read_clock()
    timer = timing.timer_of(node, entry, now)
    return {
        **entry.document(),
        "starts_in": round(timer.start - now.monotonic, 3) if entry.is_waiting else None,
        "ends_in": timer.end and round(timer.end - now.monotonic, 3),
    }


def identity(gpu: Gpu) -> Tree:
    return {"index": gpu.index, "uuid": gpu.uuid, "name": gpu.name, "bus_id": gpu.bus_id}


def _gpu(node: Node, index: int) -> Tree:
    health = node.health(index)
    return {
        **identity(health.gpu),
        "minor_number": health.gpu.minor_number,
        "answers": health.answers,
        "failure": health.mode,
        "xid": next(iter(health.xids), None),
        "xids": health.xids,
        "faults": health.fault_names,
        "affected_by": health.affected_by,
        "recovery_action": health.recovery_action,
        "cure": health.cure,
        "settings": node.settings_of(index).shown,
        "mig_devices": [device._asdict() for device in node.mig_devices(health.gpu)],
        "overridden": sorted({*node.overrides.all, *node.overrides.devices.get(index, ())}),
    }


def with_settings(node: Node) -> Tree:
    """The overrides, with the settings and the MIG instances, which a GPU reset changes too."""
    shown = {}
    for index in node.profile.indexes:
        names = [instance.profile for instance in node.mig_layout(node.overridden(index))]
        if own := {**node.settings_of(index).shown, **({"mig_instances": names} if names else {})}:
            shown[str(index)] = own
    return {**node.overrides.document(), **({"settings": shown} if shown else {})}


def survey(node: Node, own_faults: Sequence[Mapping[str, Fault]], further: list[Fault]) -> Tree:
    """Return what a campaign's planner must know of a node. `further` faults are judged too."""
    from decaf_model.changes import named
    from decaf_model.faults import catalogue, codes, entries

    node.overrides.require_known_faults()
    gpus = [node.as_set(index) for index in node.profile.indexes]
    faults = node.overrides.faults
    on_the_node = catalogue.Catalogue(*own_faults)
    unfit: dict[str, str] = {}
    for fault in on_the_node.with_own({fault.name: fault for fault in further}).faults():
        for gpu in gpus:
            reason = named.why_not(node, gpu, FaultEntry(gpu.index, fault))
            if reason:
                unfit[fault.name] = reason
                break
    own_names = sorted(set[str]().union(*own_faults))
    unfit_xids: dict[str, str] = {}
    for code in codes.NEEDS:
        reasons = (codes.why_not(node.profile, gpu, code) for gpu in gpus)
        if reason := next(filter(None, reasons), None):
            unfit_xids[str(code)] = reason
    links = set.intersection(*(set(node.profile.active_links(gpu.index)) for gpu in gpus))
    return {
        "gpus": len(gpus),
        "clique": gpus[0].value("fabric.clique_id"),
        "links": sorted(links),
        "addresses": [gpu.bus_id for gpu in gpus],
        "uuids": [gpu.uuid for gpu in gpus],
        "definitions": [on_the_node.require(name).document for name in own_names],
        "unfit": unfit,
        "unfit_xids": unfit_xids,
        "campaigns": sorted({entry.campaign for entry in faults if entry.campaign}),
        "room": entries.MAX_ENTRIES - len(faults),
    }
