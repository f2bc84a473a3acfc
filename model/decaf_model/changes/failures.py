"""Commands that inject a failure or errors as overrides, and heal them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from decaf_model.base.errors import DecafError, ignore
from decaf_model.base.kinds import BOOL, COUNTER, Enum, Int
from decaf_model.base.schema import Field, List
from decaf_model.base.tree import Tree, flatten, get, merge
from decaf_model.changes.edit import Command, Edit, alone
from decaf_model.node.fault import ALL
from decaf_model.node.gpu import Gpu
from decaf_model.node.health import HEALTHY
from decaf_model.spec import enums
from decaf_model.spec.fields import LINK, MAX_LINKS, RATE, XID

SRAM_TYPES = dict(zip(("correctable", "parity", "secded"), enums.SRAM_COUNTERS))
MISCONFIGURATIONS = list(enums.MISCONFIGURATION.codes)[1:]
CONDITION = Enum.of(" ".join(("healthy", *enums.FABRIC_CONDITIONS, *MISCONFIGURATIONS)))
ECC_IS_OFF = "ECC is off, so no counter shows this; `set ecc.mode_current=enabled` turns it on"


def _heal(edit: Edit, path: str, is_fault: Callable[[Any], object], healthy: Tree | None) -> None:
    """Remove this bucket's block. If a lower layer has the fault too, cover it with `healthy`."""
    edit.drop(path)
    if any(block and is_fault(block) for block in edit.beneath(path)):
        edit.put(path, healthy)
    own = edit.overriding(path)
    for each in own:
        if get(each.bucket, path, ...) == healthy:
            each.drop(path)  # A cover with nothing left to cover.
    gpus = (gpu for each in own for gpu in each.gpus())
    edit.warn_of(
        (gpu for gpu in gpus if gpu.value(path) and is_fault(gpu.value(path))),
        "its own override still holds; heal it by index, or use `reset`",
    )


def _ecc_is_off(gpu: Gpu) -> bool:
    return not gpu.is_enabled("ecc.mode_current")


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
    if args["mode"] == "ecc_uncorrectable":
        edit.warn_where(_ecc_is_off, ECC_IS_OFF)


def _recover(edit: Edit, _: Tree) -> None:
    """The named faults that a mode stands for go too, but not those that are still to come."""
    _heal_failure(edit)
    edit.remove_faults(lambda entry: entry.fault.modes and entry.has_begun)


def _heal_failure(edit: Edit) -> None:
    _heal(edit, "failure", lambda failure: failure.get("mode", HEALTHY) != HEALTHY, None)
    _seal_failures(edit)


def remove_failures(edit: Edit, modes: Collection[str]) -> None:
    """Those of these modes, from whichever layer they come."""
    failed = [x for x in edit.each_gpu() if x.gpus()[0].text("failure.mode") in modes]
    if edit.target == ALL and get(edit.bucket, "failure.mode") in modes:
        _heal_failure(Edit(edit.draft, ALL, ignore))
    for each in failed:
        _heal_failure(each)


def _seal_failures(edit: Edit) -> None:
    """Blocks merge key by key, so null what a failure would inherit, such as an Xid."""
    for layer in (edit, *edit.overriding("failure")):
        if get(layer.bucket, "failure.mode"):
            inherited = {key: None for lower in layer.beneath("failure") for key in lower or ()}
            own = merge({}, layer.bucket["failure"])
            layer.bucket["failure"] = {**own, **{key: None for key in inherited if key not in own}}


def _nvlink_error(edit: Edit, args: Tree) -> None:
    if not args["rate"]:
        _heal_nvlink(edit, args)
        return
    links = sorted(set(args.get("links") or []))
    edit.put("nvlink_error", {"rate": args["rate"], "links": links})

    def misses(gpu: Gpu) -> bool:
        active = edit.profile.active_links(gpu.index)
        return not active or not active.keys() >= set(links)

    edit.warn_where(misses, "errors land on active links only, and not all of those asked for are")


def _heal_nvlink(edit: Edit, _: Tree) -> None:
    _heal(edit, "nvlink_error", lambda injected: injected.get("rate"), None)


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
    edit.put("ecc.sram", _sram_block(args))
    edit.warn_where(_ecc_is_off, ECC_IS_OFF)
    if args.get("type") == "correctable" and args.get("source"):
        edit.warn("correctable errors have no source, so it is ignored")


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
    edit.drop("fabric.health")
    if None in edit.beneath("fabric"):
        lacking = (gpu for gpu in edit.gpus() if not gpu.has("fabric"))
        edit.warn_of(lacking, "the profile has no fabric, so this adds one")
    edit.put("fabric.health", _health_block(args["conditions"]))
    # A pinned summary or mask would go on saying that all is well.
    for pin in ("fabric.health_summary", "fabric.health_mask"):
        edit.drop(pin)
        if any(value is not None for value in edit.beneath(pin)):
            edit.put(pin, None)


def _heal_fabric(edit: Edit, _: Tree) -> None:
    def is_fault(health: Tree) -> bool:
        return any(value is True or value in MISCONFIGURATIONS for value in health.values())

    edit.drop("fabric.health_summary", "fabric.health_mask")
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
