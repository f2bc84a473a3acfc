# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Turn the options of a module, or of an entry of `faults`, into the ctl's changes."""

from __future__ import annotations

from typing import Any

from . import _ctl
from ._host import GPU, STATE_OPTION, ManagedHost, Result, TaskError

_INT, _FLOAT, _STR = ({"type": kind} for kind in ("int", "float", "str"))
_INSTANCE = {"gpu_instance_id": _INT, "compute_instance_id": _INT}
_SENDING = {"count": _INT, "id": _STR, "after": _STR, "at": _STR, **_INSTANCE}
_WORDS = {"type": "list", "elements": "str"}
_CONDITIONS = """healthy degraded_bandwidth route_recovery route_unhealthy access_timeout_recovery
incorrect_sysguid incorrect_chassis_sn no_partition insufficient_nvlinks incompatible_gpu_fw
invalid_location gpu_state_invalid"""


def _one_of(choices: str) -> Result:
    return {"type": "str", "choices": choices.split()}


# Each module's options. The ctl takes them under the same names, except those of `metrics`.
OPTIONS: dict[str, dict[str, Result]] = {
    "failure": {
        "mode": _one_of("healthy lost fallen_off_bus ecc_uncorrectable"),
        "xid": _INT,
        "after_calls": _INT,
    },
    "fault": {
        **dict.fromkeys(("name", "for", "every", "returns_after", "cure"), _STR),
        **dict.fromkeys(("link", "hca"), _INT),
        **_SENDING,
    },
    "xid": {"code": _INT, "text": _STR, **_SENDING},
    "nvlink_error": {"rate": _FLOAT, "links": {"type": "list", "elements": "int"}},
    "sram_ecc": {
        "count": _INT,
        "type": _one_of("correctable parity secded"),
        "source": _one_of("l2 sm microcontroller pcie other"),
        "threshold_exceeded": {"type": "bool"},
    },
    "fabric_health": {"conditions": {**_one_of(_CONDITIONS), **_WORDS}},
    "override": {"values": {"type": "dict"}},
    "process": {
        "pid": _INT,
        "name": _STR,
        "type": _one_of("C G C+G"),
        **dict.fromkeys(("used_memory_mib", "sm_util", "mem_util", "enc_util", "dec_util"), _INT),
        **_INSTANCE,
    },
    "metrics": {
        **dict.fromkeys(("temperature", "fan", "utilization", "clocks"), _INT),
        "power": _FLOAT,
        "throttle": _WORDS,
        "pstate": _STR,
    },
}
# The ctl's commands that are not named as their modules are.
_COMMANDS = {"failure": "fail", "override": "set"}
_XIDS_OF_A_LOST_GPU = ("0", "79")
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
        return [{"command": _COMMANDS.get(kind, kind.replace("_", "-")), **target, **given}]
    if not given and state != "absent":
        raise TaskError(f"metrics: nothing to pin; give any of {', '.join(METRICS)}")
    return [
        {"command": command, **target, parameter: given.get(name)}
        for name, (command, parameter) in METRICS.items()
        if name in given or not given
    ]


def _entry_changes(where: str, entry: Result, state: str) -> list[Result]:
    kind = str(entry.get("kind", "fault" if "name" in entry else "failure"))
    if kind not in OPTIONS:
        raise TaskError(f"{where}.kind: expected one of {', '.join(OPTIONS)}, got {kind!r}")
    known = ("kind", "gpu", "state", *OPTIONS[kind])
    for key in entry:
        if key not in known:
            raise TaskError(f"{where}.{key}: unknown key; kind {kind} takes {', '.join(known)}")
        if entry[key] is None:
            raise TaskError(f"{where}.{key} has no value; give it one, or leave it out")
    is_lost_by_default = kind == "failure" and not entry.keys() & {"kind", "mode"}
    if is_lost_by_default and str(entry.get("xid") or 0) not in _XIDS_OF_A_LOST_GPU:
        raise TaskError(
            f"{where}: this would lose the GPU; add mode: lost if you mean that, or send only"
            f" the Xid with {{kind: xid, gpu: {entry.get('gpu')}, code: {entry['xid']}}}"
        )
    return changes_for(kind, entry, entry.get("gpu"), entry.get("state") or state)


def listed_changes(given: Result) -> list[Result]:
    """`given` are the options of `faults`."""
    return [
        change
        for number, entry in enumerate(given["faults"])
        for change in _entry_changes(f"faults[{number}]", entry, given["state"])
    ]


def options_of(kind: str, *, needs_gpu: bool = True) -> dict[str, Result]:
    gpu = {**GPU, "required": True} if needs_gpu else GPU
    return {"gpu": gpu, **OPTIONS[kind], **STATE_OPTION}


def apply_options(module: Any, host: ManagedHost, kind: str) -> Result:
    """The ctl checks ranges and whether the node supports it, so both give the same errors."""
    given = module.params
    return _ctl.apply(module, host, changes_for(kind, given, given["gpu"], given["state"]))
