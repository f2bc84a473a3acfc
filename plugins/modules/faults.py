#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: faults
short_description: Converge a node on a list of faults
description: >-
  Applies the whole list in one call, or none of it if an entry is wrong.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  faults:
    description: >-
      Each entry has C(kind), which is V(fault), V(xid), V(failure), V(metrics), V(nvlink_error),
      V(sram_ecc), V(fabric_health), V(process) or V(override), and the options of the module of
      that name, C(gpu) and C(state) among them. The default kind is V(fault) for an entry with a
      C(name), and else V(failure).
    type: list
    elements: dict
    required: true
  exclusive:
    description: Remove every override and named fault that the list does not make.
    type: bool
    default: false
  state:
    description: The state of the entries that have none of their own.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Have exactly these faults
  decaf.gpu.faults:
    exclusive: true
    faults:
      - {kind: failure, gpu: 3, mode: lost, xid: 79}
      - {name: nvlink-down, gpu: 0, link: 4}
      - {kind: metrics, gpu: all, temperature: 88}
"""

RETURN = r"""
before:
  description: The node's overrides before the task, as C(overrides.yaml) has them.
  returned: when Decaf is installed
  type: dict
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
"""

from typing import Any

from ..module_utils import _ctl
from ..module_utils._changes import OPTIONS, changes_for
from ..module_utils._host import STATE_OPTION, Failure, Host, Result, run_module


def entry_changes(where: str, entry: Result, state: str) -> list[Result]:
    kind = str(entry.get("kind", "fault" if "name" in entry else "failure"))
    if kind not in OPTIONS:
        raise Failure(f"{where}.kind: expected one of {', '.join(OPTIONS)}, got {kind!r}")
    known = ("kind", "gpu", "state", *OPTIONS[kind])
    for key in entry:
        if key not in known:
            raise Failure(f"{where}.{key}: unknown key; kind {kind} takes {', '.join(known)}")
    return changes_for(kind, entry, entry.get("gpu"), entry.get("state") or state)


def converge(module: Any, host: Host) -> Result:
    given, changes = module.params, []
    for number, entry in enumerate(given["faults"]):
        changes += entry_changes(f"faults[{number}]", entry, given["state"])
    return _ctl.apply(module, host, changes, exclusive=given["exclusive"])


def main() -> None:
    options = {
        "faults": {"type": "list", "elements": "dict", "required": True},
        "exclusive": {"type": "bool", "default": False},
    }
    run_module({**options, **STATE_OPTION}, converge)


if __name__ == "__main__":
    main()
