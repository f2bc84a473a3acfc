# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
name: fleet_table
short_description: Lay out a fleet's state as a table
description: One line for each host, from what M(decaf.gpu.node_info) returned for it.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
options:
  _input:
    description: The results, by host name.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Show one host
  ansible.builtin.debug:
    msg: "{{ {inventory_hostname: node} | decaf.gpu.fleet_table }}"
"""

RETURN = r"""
_value:
  description: The table's lines.
  type: list
  elements: str
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..plugin_utils._source import make_importable


def _fault(gpu: Mapping[str, Any]) -> str:
    named = gpu.get("faults", [])
    parts = [f"{', '.join(named)} (needs {gpu['cure']})"] if named else []
    if gpu["failure"] == "healthy":
        parts += [key for key in gpu["overridden"] if key != "failure"]
    elif not named or "failure" in gpu["overridden"]:
        parts.append(f"{gpu['failure']} (Xid {gpu['xid']})" if gpu["xid"] else gpu["failure"])
    return ", ".join(parts)


def _row(host: str, info: Mapping[str, Any]) -> dict[str, object]:
    if "agent" not in info:
        state = "unreachable" if info.get("unreachable") else "unknown"
        return {"host": host, "agent": state, **dict.fromkeys(("gpus", "driver", "faults"))}
    agent, gpus = info["agent"], info["gpus"]
    state = "ready" if agent["ready"] else "not ready" if agent["running"] else "stopped"
    indexes: dict[str, list[str]] = {}
    for gpu in gpus:
        indexes.setdefault(_fault(gpu), []).append(str(gpu["index"]))
    faults = [f"GPU {','.join(found)}: {fault}" for fault, found in indexes.items() if fault]
    if waiting := sum(timer["starts_in"] is not None for timer in info.get("timers", ())):
        faults.append(f"{waiting} to come")
    return {
        "host": host,
        "agent": state if info["installed"] else "not installed",
        "gpus": f"{len(gpus)} x {gpus[0]['name']}" if gpus else None,
        "driver": info.get("driver_version"),
        "faults": "; ".join([*faults, *agent["problems"]]) or "none",
    }


def fleet_table(fleet: Mapping[str, Mapping[str, Any]]) -> list[str]:
    make_importable()
    from decaf_model.base.tables import table

    return table([_row(host, info) for host, info in fleet.items()])


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"fleet_table": fleet_table}
