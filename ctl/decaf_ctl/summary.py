"""What the ctl says about a node."""

from __future__ import annotations

import time

from decaf_model.base.tree import Tree, get
from decaf_model.changes import named, settings, timing
from decaf_model.changes.edit import find_indexes
from decaf_model.faults import entries, needs, symptoms
from decaf_model.faults.catalogue import FAULTS
from decaf_model.faults.entries import ALL
from decaf_model.spec import overrides


def status(node: Tree, targets: list[str]) -> Tree:
    """The targeted GPUs, and the overrides that reach them."""
    profile, active = node["profile"], node["overrides"]
    indexes = find_indexes(profile, targets)
    if ALL not in (target.strip().lower() for target in targets):
        own = {x: {str(n): get(active, f"{x}.{n}") for n in indexes} for x in ("devices", "damage")}
        faults = [x for x in active.get("faults", ()) if x["gpu"] in (ALL, *indexes)]
        active = overrides.tidy({**active, **own, "faults": faults})
    return {
        "node": node["name"],
        "driver_version": profile["system"]["driver_version"],
        "gpus": [_gpu(node, index) for index in indexes],
        "timers": [_timer(node, x) for x in filter(timing.is_timed, active.get("faults", ()))],
        "overrides": active,
    }


def _timer(node: Tree, entry: Tree) -> Tree:
    now = time.monotonic()
    start, end = timing.window(node, entry, now)
    return {
        **entry,
        "starts_in": round(start - now, 3) if entries.is_waiting(entry) else None,
        "ends_in": end and round(end - now, 3),
    }


def _identity(gpu: Tree) -> Tree:
    return {**{key: gpu[key] for key in ("index", "uuid", "name")}, "bus_id": gpu["pci"]["bus_id"]}


def identities(node: Tree) -> list[Tree]:
    indexes = range(len(get(node, "profile.devices", ())))
    return [_identity(overrides.layered(node["profile"], {}, index)) for index in indexes]


def _gpu(node: Tree, index: int) -> Tree:
    active = node["overrides"]
    gpu = overrides.effective(node["profile"], active, index)
    lost = get(gpu, "symptoms.lost")
    return {
        **_identity(gpu),
        "minor_number": gpu["minor_number"],
        "failure": "fallen_off_bus" if lost else get(gpu, "failure.mode", "healthy"),
        "xid": get(gpu, "failure.xid.code"),
        "faults": sorted({entry["name"] for entry in entries.in_force(active, index)}),
        "cure": symptoms.cure_for(active, index),
        "settings": settings.shown(node, index),
        "mig_devices": settings.mig_devices(node, gpu),
        "overridden": sorted({*active.get(ALL, ()), *get(active, f"devices.{index}", ())}),
    }


def with_settings(node: Tree) -> Tree:
    """The overrides, with the settings and the MIG instances, which a GPU reset changes too."""
    shown = {}
    for index in range(len(node["profile"]["devices"])):
        parts = settings.mig_layout(
            node, overrides.layered(node["profile"], node["overrides"], index)
        )
        instances = {"mig_instances": [part["profile"] for part in parts]} if parts else {}
        if own := {**settings.shown(node, index), **instances}:
            shown[str(index)] = own
    return {**node["overrides"], **({"settings": shown} if shown else {})}


def survey(node: Tree) -> Tree:
    """What a campaign's planner must know of a node."""
    profile, active = node["profile"], node["overrides"]
    gpus = [settings.as_set(node, active, n) for n in range(len(profile["devices"]))]
    unfit: dict[str, str] = {}
    for name in FAULTS:
        reasons = (named.why_not(node, gpu, {"name": name}) for gpu in gpus)
        if reason := next(filter(None, reasons), None):
            unfit[name] = reason
    links = set.intersection(*(set(needs.active_links(profile, gpu)) for gpu in gpus))
    return {
        "gpus": len(gpus),
        "clique": get(gpus[0], "fabric.clique_id"),
        "links": sorted(links),
        "unfit": unfit,
        "campaigns": sorted({x["campaign"] for x in active.get("faults", ()) if "campaign" in x}),
        "room": entries.MAX_ENTRIES - len(active.get("faults", ())),
    }
