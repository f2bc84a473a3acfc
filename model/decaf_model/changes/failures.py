"""Commands that inject a failure or errors as overrides, and heal them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import BOOL, COUNTER, Enum, Int
from decaf_model.base.schema import Field, List
from decaf_model.base.tree import Tree, flatten, get, merge
from decaf_model.changes.edit import Command, Edit, alone
from decaf_model.node.fault import ALL
from decaf_model.node.health import HEALTHY
from decaf_model.spec import enums
from decaf_model.spec.fields import LINK, MAX_LINKS, RATE, XID

SRAM_TYPES = dict(zip(("correctable", "parity", "secded"), enums.SRAM_COUNTERS))
MISCONFIGURATIONS = list(enums.MISCONFIGURATION.codes)[1:]
CONDITION = Enum.of(" ".join(("healthy", *enums.FABRIC_CONDITIONS, *MISCONFIGURATIONS)))


def _heal(edit: Edit, path: str, is_fault: Callable[[Any], object], healthy: Tree | None) -> None:
    """Remove the targeted GPUs' block. If a lower layer has the fault too, cover it."""
    edit.drop(path)
    if any(block and is_fault(block) for block in edit.inherited(path)):
        edit.put(path, healthy)


def _fail(edit: Edit, args: Tree) -> None:
    if args["mode"] == HEALTHY:
        _recover(edit, args)
        return
    failure = {"mode": args["mode"]}
    if args.get("after_calls"):
        failure["after_calls"] = args["after_calls"]
    if args.get("xid"):
        failure["xid"] = {"code": args["xid"]}
    edit.put("failure", failure)
    _seal_failures(edit)


def _recover(edit: Edit, _: Tree) -> None:
    """The named faults that a mode stands for go too, but not those that are still to come."""
    _heal_failure(edit)
    edit.remove_faults(lambda entry: entry.fault.fail_modes and entry.has_begun)


def _heal_failure(edit: Edit) -> None:
    _heal(edit, "failure", lambda failure: failure.get("mode", HEALTHY) != HEALTHY, None)
    _seal_failures(edit)


def remove_failures(edit: Edit, modes: Collection[str]) -> None:
    """Those of these modes, from whichever layer they come."""
    is_shared = edit.target == ALL and get(edit.layer, "failure.mode") in modes
    if is_shared:
        edit.draft.unshare("failure")  # A GPU whose own failure has another mode keeps it.
    for one in edit.each_gpu():
        mode = one.gpus()[0].text("failure.mode")
        if mode in modes or (is_shared and mode is None):
            _heal_failure(one)


def _seal_failures(edit: Edit) -> None:
    """Blocks merge key by key, so null what a failure would inherit, such as an Xid."""
    for layer in (edit, *edit.overriding("failure")):
        if get(layer.layer, "failure.mode"):
            inherited = {key: None for lower in layer.inherited("failure") for key in lower or ()}
            own = merge({}, layer.layer["failure"])
            layer.layer["failure"] = {**own, **{key: None for key in inherited if key not in own}}


def _nvlink_error(edit: Edit, args: Tree) -> None:
    if not args["rate"]:
        _heal_nvlink(edit, args)
        return
    links = sorted(set(args.get("links") or []))
    edit.put("nvlink_error", {"rate": args["rate"], "links": links})


def _heal_nvlink(edit: Edit, args: Tree) -> None:
    """End the errors of the given links, or of all."""
    healed = set(args.get("links") or ())
    left = {}
    for gpu in edit.gpus() if healed else ():
        failing = gpu.value("nvlink_error.links") or edit.profile.active_links(gpu.index)
        if gpu.value("nvlink_error.rate"):
            left[gpu.index] = set(failing)
    if all(links <= healed for links in left.values()):
        _heal(edit, "nvlink_error", lambda injected: injected.get("rate"), None)
        return
    for index, links in left.items():
        one = Edit(edit.draft, index)
        if links <= healed:
            _heal_nvlink(one, {})
        elif links & healed:
            rate = one.gpus()[0].value("nvlink_error.rate")
            one.put("nvlink_error", {"rate": rate, "links": sorted(links - healed)})


def cure_by_reset(edit: Edit) -> None:
    """The faults that a GPU reset ends. A lost GPU cannot be reset at all."""
    _heal_failure(edit)
    _heal_nvlink(edit, {})


def _sram_block(args: Tree) -> Tree:
    count, counter = args["count"], SRAM_TYPES[args.get("type") or "secded"]
    source = None if counter == "correctable" else args.get("source") or "other"
    counters = {name: count * (name == counter) for name in enums.SRAM_COUNTERS}
    return {
        "volatile": counters,
        "aggregate": dict(counters),
        "uncorrectable_sources": {name: count * (name == source) for name in enums.SRAM_SOURCES},
        "threshold_exceeded": bool(args.get("threshold_exceeded")),
    }


def _sram_ecc(edit: Edit, args: Tree) -> None:
    if not args["count"] and not args.get("threshold_exceeded"):
        _heal_sram(edit, args)
        return
    if args.get("type") == "correctable" and args.get("source"):
        raise DecafError("sram-ecc: correctable errors have no source; leave that out")
    edit.put("ecc.sram", _sram_block(args))


def _heal_sram(edit: Edit, _: Tree) -> None:
    _heal(edit, "ecc.sram", lambda sram: any(flatten(sram).values()), _sram_block({"count": 0}))


def _health_block(conditions: list[str]) -> Tree:
    wrong = sorted(set(conditions) & set(MISCONFIGURATIONS))
    if len(wrong) > 1:
        raise DecafError(
            f"fabric-health: a GPU has one misconfiguration; keep one of {', '.join(wrong)}"
        )
    flags: Tree = {name: name in conditions for name in enums.FABRIC_CONDITIONS}
    return {**flags, "incorrect_configuration": wrong[0] if wrong else "none"}


def _fabric_health(edit: Edit, args: Tree) -> None:
    if alone("fabric-health", "healthy", args["conditions"]):
        _heal_fabric(edit, args)
        return
    if None in edit.inherited("fabric"):
        lacking = (gpu for gpu in edit.gpus() if not gpu.has("fabric"))
        edit.warn_of(lacking, "the profile has no fabric, so this adds one")
    edit.put("fabric.health", _health_block(args["conditions"]))
    # A pinned summary or mask would go on saying that all is well.
    for pin in ("fabric.health_summary", "fabric.health_mask"):
        edit.drop(pin)
        if any(value is not None for value in edit.inherited(pin)):
            edit.put(pin, None)


def _heal_fabric(edit: Edit, _: Tree) -> None:
    def is_fault(health: Tree) -> bool:
        return any(value is True or value in MISCONFIGURATIONS for value in health.values())

    edit.revert("fabric.health_summary", "fabric.health_mask")
    if {"unhealthy", "limited_capacity"}.intersection(edit.inherited("fabric.health_summary")):
        edit.put("fabric.health_summary", None)
    _heal(edit, "fabric.health", is_fault, _health_block([]))


COMMANDS = (
    Command(
        "fail",
        (
            Field("mode", enums.FAILURE_MODE, required=True),
            Field("after_calls", COUNTER),
            Field("xid", XID),
        ),
        _fail,
        _recover,
    ),
    Command(
        "nvlink-error",
        (Field("rate", RATE, required=True), Field("links", List(LINK, MAX_LINKS, loose=True))),
        _nvlink_error,
        _heal_nvlink,
    ),
    Command(
        "sram-ecc",
        (
            Field("count", Int(0, 1_000_000_000), required=True),
            Field("type", Enum.of(" ".join(SRAM_TYPES))),
            Field("source", Enum.of(" ".join(enums.SRAM_SOURCES))),
            Field("threshold_exceeded", BOOL),
        ),
        _sram_ecc,
        _heal_sram,
    ),
    Command(
        "fabric-health",
        (Field("conditions", List(CONDITION, 32, loose=True), required=True),),
        _fabric_health,
        _heal_fabric,
    ),
)
