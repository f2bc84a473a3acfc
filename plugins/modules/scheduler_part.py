#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: scheduler_part
short_description: Private. Install or remove one scheduler's part
description: >-
  Writes the part's files, runs its service if it has one, and restarts the scheduler if asked. It
  remembers what it replaced, and puts that back on removal or failure. Use it through the roles
  C(nomad_gpu), C(hami_mock), C(node_health) and C(slurm_gres).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  name:
    description: The part. With O(state=absent), V(all) removes every one.
    type: str
    required: true
  files:
    description: Text by path. A path that was written before and is now left out is put back.
    type: dict
    default: {}
  launchers:
    description: By path, the command or the part of C(decaf-scheduler) that a script there runs.
    type: dict
    default: {}
  service:
    description: The arguments of C(decaf-scheduler) for the service C(decaf-NAME).
    type: list
    elements: str
  unit:
    description: That service's unit. The default is the template in role C(nvml_mock).
    type: str
    version_added: 0.2.0
  restart:
    description: The scheduler's unit, which is restarted on a change if it is running.
    type: str
  timeout:
    description: Seconds to wait for the service's first pass.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Remove every part
  decaf.gpu.scheduler_part:
    name: all
    state: absent
"""

RETURN = r"""
{}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _parts
from ..module_utils._host import PART_OPTIONS, ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return _parts.run(module, host)


def main() -> None:
    run_module(PART_OPTIONS, converge)


if __name__ == "__main__":
    main()
