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
      C(name), and else V(failure). An entry with an C(xid) other than 79 needs a C(kind) or a
      C(mode).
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
seealso:
  - module: decaf.gpu.fault
  - module: decaf.gpu.failure
  - module: decaf.gpu.metrics
  - module: decaf.gpu.reset
"""

EXAMPLES = r"""
- name: Have exactly these faults
  decaf.gpu.faults:
    exclusive: true
    faults:
      - {name: fallen-off-bus, gpu: 3}
      - {name: nvlink-down, gpu: 0, link: 4}
      - {kind: metrics, gpu: all, temperature: 88}
"""

RETURN = r"""
before:
  description: The node's overrides before the task, as C(overrides.yaml) has them.
  returned: when Decaf is installed
  type: dict
  sample: {version: 1}
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
  sample: {version: 1, faults: [{name: overheat, gpu: 2}]}
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._changes import LIST_OPTIONS, listed_changes
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    changes = listed_changes(module.params)
    return _ctl.apply(module, host, changes, exclusive=module.params["exclusive"])


def main() -> None:
    run_module(LIST_OPTIONS, converge)


if __name__ == "__main__":
    main()
