#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: node_info
short_description: Describe a simulated node
description: >-
  Reports the GPUs, the overrides in force and the state of the agent. It needs no privileges,
  and does not fail on a host that has no Decaf.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  gpu:
    description: An index, a UUID, V(all), or a list of those.
    type: list
    elements: str
    default: [all]
seealso:
  - module: decaf.gpu.history_info
"""

EXAMPLES = r"""
- name: Look at the node
  decaf.gpu.node_info:
  register: node

- name: Expect no failed GPU
  ansible.builtin.assert:
    that: node.gpus | rejectattr('failure', 'eq', 'healthy') | length == 0
"""

RETURN = r"""
installed:
  description: Whether the host has Decaf.
  returned: always
  type: bool
  sample: true
agent:
  description: C(running), C(ready), and a list of C(problems), such as a refused edit.
  returned: always
  type: dict
  sample: {running: true, ready: true, problems: []}
gpus:
  description: >-
    Each has C(index), C(uuid), C(name), C(bus_id), C(minor_number), C(answers), C(failure),
    C(xid), C(xids), C(recovery_action), C(overridden), C(settings), C(mig_devices), its named
    C(faults), and its C(cure).
  returned: always
  type: list
  sample: [{index: 0, uuid: GPU-5c2d1e0a-7b3f-4a68-9d41-0e8f6a2b7c19, name: NVIDIA H100 80GB HBM3}]
node:
  description: The node's name.
  returned: when the node is up
  type: str
  sample: gpu-1
driver_version:
  description: The driver's version.
  returned: when the node is up
  type: str
  sample: 580.65.06
timers:
  description: Each timed fault, with the seconds that it C(starts_in) and C(ends_in).
  returned: when the node is up
  type: list
  sample: []
overrides:
  description: The overrides that reach those GPUs.
  returned: when the node is up
  type: dict
  sample: {version: 1, faults: [{name: overheat, gpu: 2}]}
"""

import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import GPU, ManagedHost, Result
from ..module_utils._module import run_module


def describe(module: AnsibleModule, host: ManagedHost) -> Result:
    status = host.agent_status()
    running = os.path.exists(f"/proc/{status.pid}")
    problems = [*status.errors.values(), *status.refused.values()]
    info = {
        "changed": False,
        "installed": _ctl.is_installed(host),
        "agent": {"running": running, "ready": running and status.ready, "problems": problems},
        "gpus": [],
    }
    if _ctl.is_up(host):
        info.update(_ctl.call(module, host, "status", _ctl.gpu_flag(module)))
    return info


def main() -> None:
    run_module({"gpu": {**GPU, "default": ["all"]}}, describe)


if __name__ == "__main__":
    main()
