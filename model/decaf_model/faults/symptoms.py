"""Lay a GPU's named faults and its damage over its fields."""

from __future__ import annotations

from decaf_model.base.kinds import I64
from decaf_model.base.tree import Tree, flatten, get, merge, put
from decaf_model.faults import entries, needs
from decaf_model.faults.catalogue import FAULTS, LADDER
from decaf_model.spec.infiniband import adapters

_URGENCY = ("none", "drain_p2p", "gpu_reset", "drain_and_reset", "node_reboot")


def why_not(profile: Tree, gpu: Tree, entry: Tree) -> str | None:
    """Why this GPU cannot have the fault."""
    fault = FAULTS[entry["name"]]
    reason = next(filter(None, (need(profile, gpu) for need in fault.needs)), None)
    if not reason and "link" in entry and entry["link"] not in needs.active_links(profile, gpu):
        return f"it has no active link {entry['link']}"
    if not reason and "hca" in entry and entry["hca"] not in adapters.beside(profile, gpu["index"]):
        return f"mlx5_{entry['hca']} is not beside it"
    return reason


def on_adapters(profile: Tree, document: Tree, index: int) -> dict[str, tuple[int, str]]:
    """The faults beside a GPU, each with its adapter, by the history's key for its age."""
    found = {}
    for entry in entries.in_force(document, index):
        if "hca" in FAULTS[entry["name"]].takes and (near := adapters.beside(profile, index)):
            number = entry.get("hca", near[0])
            found[f"{index}/mlx5_{number}/{entry['name']}"] = number, entry["name"]
    return found


def link_of(profile: Tree, gpu: Tree, entry: Tree) -> int:
    return int(entry.get("link", min(needs.active_links(profile, gpu), default=0)))


def counts_of(entry: Tree) -> dict[str, int]:
    cleared = entry.get("cleared", ())
    counts = FAULTS[entry["name"]].counts.items()
    return {path: count for path, count in counts if scope_of(path) not in cleared}


def scope_of(path: str) -> str | None:
    """Which of NVML's two ways to clear ECC counts reaches a counter."""
    return "volatile" if "volatile" in path else "aggregate" if path.startswith("ecc.") else None


def applied(profile: Tree, document: Tree, gpu: Tree) -> Tree:
    """A fault that the GPU cannot have, since its profile has changed, does not show."""
    shown: Tree = {}
    counts = flatten(get(document, f"damage.{gpu['index']}") or {})
    actions, down = [gpu.get("recovery_action")], []
    for entry in entries.in_force(document, gpu["index"]):
        fault = FAULTS[entry["name"]]
        # ECC can be switched at run time, and the library hides its counts while it is off.
        if any(need(profile, gpu) for need in fault.needs if need is not needs.ecc):
            continue
        shown.update(fault.shows(gpu) if callable(fault.shows) else fault.shows)
        if shown.pop("symptoms.link_down", False):
            down.append(link_of(profile, gpu, entry))
        for path, count in counts_of(entry).items():
            counts[path] = (counts.get(path) or 0) + count
        if fault.action != "none" and "action" not in entry.get("cleared", ()):
            actions.append(fault.action)
    if actions[1:]:
        shown["recovery_action"] = max(set(actions) & set(_URGENCY), key=_URGENCY.index)
    if down:
        shown["symptoms.links_down"] = sorted(down)
    for path, count in counts.items():
        own = get(gpu, path, 0)
        if count and isinstance(own, int) and path.partition(".")[0] in gpu:
            shown[path] = min(max(0, own + count), I64 if path.startswith("ecc.") else 2**32 - 1)
    patch: Tree = {}
    for path, value in shown.items():
        if value is not None or get(gpu, path) is not None:
            put(patch, path, value)
    return merge(gpu, patch)


def cure_for(document: Tree, index: int) -> str | None:
    """The lowest step of the ladder that cures all of a GPU's named faults."""
    cures = (FAULTS[entry["name"]].cure for entry in entries.in_force(document, index))
    return max(cures, key=LADDER.index, default=None)


def is_lost(gpu: Tree) -> bool:
    """For the whole node, and not just for processes that trip a failure."""
    failure = gpu.get("failure", {})
    at_once = not failure.get("after_calls") and not failure.get("probability")
    failed = at_once and failure.get("mode") in ("lost", "fallen_off_bus")
    return bool(failed or get(gpu, "symptoms.lost"))
