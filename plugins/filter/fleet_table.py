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

HEADINGS = ["HOST", "AGENT", "GPUS", "DRIVER", "FAULTS"]


def _fault(gpu: Mapping[str, Any]) -> str:
    if gpu["failure"] == "healthy":
        return ", ".join(key for key in gpu["overridden"] if key != "failure")
    return f"{gpu['failure']} (Xid {gpu['xid']})" if gpu["xid"] else str(gpu["failure"])


def _row(host: str, info: Mapping[str, Any]) -> list[str]:
    if "agent" not in info:
        return [host, "unreachable" if info.get("unreachable") else "unknown", "-", "-", "-"]
    agent, gpus = info["agent"], info["gpus"]
    state = "ready" if agent["ready"] else "not ready" if agent["running"] else "stopped"
    indexes: dict[str, list[str]] = {}
    for gpu in gpus:
        indexes.setdefault(_fault(gpu), []).append(str(gpu["index"]))
    faults = [f"GPU {','.join(found)}: {fault}" for fault, found in indexes.items() if fault]
    return [
        host,
        state if info["installed"] else "not installed",
        f"{len(gpus)} x {gpus[0]['name']}" if gpus else "-",
        info.get("driver_version", "-"),
        "; ".join([*faults, *agent["problems"]]) or "none",
    ]


def fleet_table(fleet: Mapping[str, Mapping[str, Any]]) -> list[str]:
    rows = [HEADINGS, *(_row(host, info) for host, info in fleet.items())]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"fleet_table": fleet_table}
