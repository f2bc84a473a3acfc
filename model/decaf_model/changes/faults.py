"""Commands that inject a fault, and heal it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import BOOL, COUNTER, Enum, Int
from decaf_model.base.schema import Field, List
from decaf_model.base.tree import Tree, flatten, get, merge
from decaf_model.changes.edit import Command, Edit, alone
from decaf_model.spec import enums, nvlink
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
    for gpu in edit.each_gpu():
        if get(gpu.bucket, path, ...) == healthy:
            gpu.drop(path)  # A cover with nothing left to cover.
    edit.warn_where(
        lambda gpu: get(gpu, path) and is_fault(get(gpu, path)),
        "its own override still holds; heal it by index, or use `reset`",
    )


def _ecc_is_off(gpu: Tree) -> bool:
    return bool(get(gpu, "ecc.mode_current") != "enabled")


def _fail(edit: Edit, args: Tree) -> None:
    if args["mode"] == "healthy":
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
    _heal(edit, "failure", lambda failure: failure.get("mode", "healthy") != "healthy", None)
    _seal_failures(edit)


def _seal_failures(edit: Edit) -> None:
    """Blocks merge key by key, so null what a failure would inherit, such as an Xid."""
    for layer in (edit, *edit.each_gpu()):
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

    def misses(gpu: Tree) -> bool:
        own = enumerate(nvlink.links_of(edit.profile, gpu["index"]))
        active = {number for number, link in own if link["state"] == "active"}
        return not active or not active.issuperset(links)

    edit.warn_where(misses, "errors land on active links only, and not all of those asked for are")


def _heal_nvlink(edit: Edit, _: Tree) -> None:
    _heal(edit, "nvlink_error", lambda injected: injected.get("rate"), None)


def cure_by_reset(edit: Edit) -> None:
    """The faults that a GPU reset ends. A lost GPU cannot be reset at all."""
    _recover(edit, {})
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
    edit.warn_where(lambda gpu: "fabric" not in gpu, "the profile has no fabric, so this adds one")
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
