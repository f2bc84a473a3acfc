"""The recovery ladder: what a GPU reset and a restart each cure, and what they leave behind.

native/nvml/reset.c does the same GPU reset for NVML's callers, and a test holds the two together.
"""

from __future__ import annotations

from decaf_model import journal
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, clone, drop, flatten, get, put
from decaf_model.changes import faults, settings, timing
from decaf_model.changes.edit import Edit
from decaf_model.faults import entries, symptoms
from decaf_model.faults.catalogue import FAULTS, LADDER, RESET, RESTART
from decaf_model.spec import fields, overrides
from decaf_model.statefile import history

VOLATILE = (
    "ecc.errors.volatile.",
    "ecc.sram.volatile.",
    "remapped_rows.pending",
    "retired_pages.pending",
    "ecc.channel_repair_pending",
    "ecc.tpc_repair_pending",
    "recovery_action",
)


def _cleared(entry: Tree, *what: str) -> Tree:
    fault = FAULTS[entry["name"]]
    had = {*map(symptoms.scope_of, fault.counts), fault.action != "none" and "action"}
    return entries.tidy({**entry, "cleared": sorted({*entry.get("cleared", ()), *had & {*what}})})


def cure(document: Tree, step: str, index: int | None = None) -> None:
    """Take one step of the ladder, for one GPU or for all. It edits `document`."""
    kept = []
    for entry in document.get("faults", []):
        if entries.is_waiting(entry) or index not in (None, entry["gpu"]):
            kept.append(entry)
        elif LADDER.index(FAULTS[entry["name"]].cure) > LADDER.index(step):
            kept.append(_cleared(entry, "volatile", "action"))
        else:
            for path, count in symptoms.counts_of(_cleared(entry, "volatile")).items():
                place = f"damage.{entry['gpu']}.{path}"
                put(document, place, (get(document, place) or 0) + count)
    document["faults"] = kept


def clear_counts(document: Tree, index: int, scope: str) -> None:
    """What nvmlDeviceClearEccErrorCounts does to the counts of faults and of damage."""
    document["faults"] = [
        _cleared(entry, scope) if entry["gpu"] == index and not entries.is_waiting(entry) else entry
        for entry in document.get("faults", [])
    ]
    if scope == "aggregate":
        drop(document, f"damage.{index}.ecc")


def restarted(node: Tree) -> Tree:
    """Only damage outlasts a restart, with what a campaign has yet to do."""
    before = clone(node.get("overrides", {}))
    cure(before, RESTART)
    lasting = [x for x in before["faults"] if "campaign" in x or not entries.is_waiting(x)]
    node, lasting = timing.carried_over(node, lasting)
    after = overrides.tidy({"faults": lasting, "damage": before.get("damage")})
    node = settings.after_driver_reload({**node, "overrides": after})
    past = history.after_driver_reload(node.get("history", {}))
    return journal.noted({**node, "history": past}, RESTART)


def _refusal(node: Tree, gpu: Tree) -> str | None:
    if symptoms.is_lost(gpu):
        return "it has fallen off the bus; restart the agent, which stands for a reboot"
    if get(gpu, "symptoms.hung"):
        return "it does not answer; restart the agent, which stands for a reboot"
    for name in ("driver-not-loaded", "version-mismatch"):
        if entries.has(node["overrides"], name):
            return f"the node has the fault {name}; restart the agent, which stands for a reboot"
    return "it is in use; remove its processes first" if gpu.get("processes") else None


def gpu_reset(node: Tree, index: int) -> Tree:
    profile, document = node["profile"], clone(node["overrides"])
    if refusal := _refusal(node, overrides.effective(profile, document, index)):
        raise DecafError(f"cannot reset GPU {index}: {refusal}")
    edit = Edit(profile, document, str(index), lambda _: None)
    (gpu,) = edit.gpus()
    _keep_lifetime_errors(node, edit, gpu)
    for path, value in flatten(gpu).items():
        if path.startswith(VOLATILE) and value not in (0, "none", "node_reboot", "N/A"):
            edit.restore(path, fields.default_of(path))
    faults.cure_by_reset(edit)
    cure(document, RESET, index)
    node = {**node, "overrides": overrides.tidy(document)}
    return journal.noted(settings.after_gpu_reset(node, index), RESET)


def _keep_lifetime_errors(node: Tree, edit: Edit, gpu: Tree) -> None:
    """The errors of the failure `ecc_uncorrectable` stay in the aggregate counts."""
    failure = gpu.get("failure", {})
    at_once = not failure.get("after_calls") and not failure.get("probability")
    if at_once and failure.get("mode") == "ecc_uncorrectable":
        errors = 1 + history.accrued(node.get("history", {}), f"{gpu['index']}/fault_ecc_lifetime")
        path = "ecc.errors.aggregate.double_bit.device_memory"
        if get(gpu, "ecc.mode_current") == "enabled" and isinstance(get(gpu, path, 0), int):
            edit.put(path, get(gpu, path, 0) + errors)
