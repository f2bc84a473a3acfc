# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Turn the options of a module, or of an entry of `faults`, into the ctl's changes."""

from __future__ import annotations

from typing import Any

from . import _ctl
from ._host import STATE_OPTION, Failure, Host, Result, run_module

_INSTANCE = ("gpu_instance_id", "compute_instance_id")
_TIMES = ("after", "at", "for", "every", "returns_after")
# Module: the ctl's command, and the options that it takes under the same names.
COMMANDS = {
    "failure": ("fail", ("mode", "xid", "after_calls")),
    "fault": ("fault", ("name", *_TIMES, "link", "hca", *_INSTANCE, "count", "id")),
    "xid": ("xid", ("code", "count", "id", "after", "at", *_INSTANCE)),
    "nvlink_error": ("nvlink-error", ("rate", "links")),
    "sram_ecc": ("sram-ecc", ("count", "type", "source", "threshold_exceeded")),
    "fabric_health": ("fabric-health", ("conditions",)),
    "override": ("set", ("values",)),
    "process": (
        "process",
        (
            "pid",
            "name",
            "type",
            "used_memory_mib",
            "sm_util",
            "mem_util",
            "enc_util",
            "dec_util",
            *_INSTANCE,
        ),
    ),
}
# An option of `metrics`: the ctl's command, and its one parameter.
METRICS = {
    "temperature": ("temp", "celsius"),
    "power": ("power", "watts"),
    "fan": ("fan", "percent"),
    "utilization": ("util", "percent"),
    "clocks": ("clocks", "mhz"),
    "throttle": ("throttle", "reasons"),
    "pstate": ("pstate", "pstate"),
}
OPTIONS = {**{kind: names for kind, (_, names) in COMMANDS.items()}, "metrics": tuple(METRICS)}
LIST_OPTIONS: dict[str, Result] = {
    "faults": {"type": "list", "elements": "dict", "required": True},
    "exclusive": {"type": "bool", "default": False},
    **STATE_OPTION,
}


def changes_for(kind: str, options: Result, gpu: object, state: object) -> list[Result]:
    given = {name: options[name] for name in OPTIONS[kind] if options.get(name) is not None}
    target = {"gpu": gpu, "state": state}
    if kind == "fault" and state == "absent" and gpu is None:
        target["gpu"] = "all"
    if kind == "failure":
        given.setdefault("mode", "lost")
    if kind != "metrics":
        return [{"command": COMMANDS[kind][0], **target, **given}]
    if not given and state != "absent":
        raise Failure(f"metrics: nothing to pin; give any of {', '.join(METRICS)}")
    return [
        {"command": command, **target, parameter: given.get(name)}
        for name, (command, parameter) in METRICS.items()
        if name in given or not given
    ]


def _entry_changes(where: str, entry: Result, state: str) -> list[Result]:
    kind = str(entry.get("kind", "fault" if "name" in entry else "failure"))
    if kind not in OPTIONS:
        raise Failure(f"{where}.kind: expected one of {', '.join(OPTIONS)}, got {kind!r}")
    known = ("kind", "gpu", "state", *OPTIONS[kind])
    for key in entry:
        if key not in known:
            raise Failure(f"{where}.{key}: unknown key; kind {kind} takes {', '.join(known)}")
    return changes_for(kind, entry, entry.get("gpu"), entry.get("state") or state)


def listed_changes(given: Result) -> list[Result]:
    """`given` are the options of `faults`."""
    return [
        change
        for number, entry in enumerate(given["faults"])
        for change in _entry_changes(f"faults[{number}]", entry, given["state"])
    ]


def run_change(kind: str, *, needs_gpu: bool = True) -> None:
    """Values are passed on untouched, so that a module and the ctl give the same errors."""

    def work(module: Any, host: Host) -> Result:
        given = module.params
        return _ctl.apply(module, host, changes_for(kind, given, given["gpu"], given["state"]))

    options = {name: {"type": "raw"} for name in OPTIONS[kind]}
    required = {"required": True} if needs_gpu else {}
    run_module({"gpu": {"type": "raw", **required}, **options, **STATE_OPTION}, work)
