#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: process
short_description: Put a process on a GPU
description: >-
  Lists a process on a GPU, in place of any with its pid. Used and free memory follow.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  pid:
    description: It need not be a real process. Without it, O(state=absent) removes them all.
    type: int
  name:
    description: What clients call it. The default is the real process's command.
    type: str
  type:
    description: V(C), which is compute and the default, V(G) or V(C+G).
    type: str
    choices: [C, G, C+G]
  used_memory_mib:
    description: The memory that it holds. More than is free is an error.
    type: int
  sm_util:
    description: Its share of the multiprocessors, in percent.
    type: int
  mem_util:
    description: Its share of the memory bandwidth, in percent.
    type: int
  enc_util:
    description: Its share of the encoder, in percent.
    type: int
  dec_util:
    description: Its share of the decoder, in percent.
    type: int
  gpu_instance_id:
    description: Under MIG, where it runs. The default is the first device.
    type: int
  compute_instance_id:
    description: The compute instance there.
    type: int
seealso:
  - module: decaf.gpu.metrics
  - module: decaf.gpu.mig
"""

EXAMPLES = r"""
- name: Show a training job
  decaf.gpu.process:
    gpu: all
    pid: 4242
    name: python train.py
    used_memory_mib: 30000
    sm_util: 95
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
  sample: {version: 1, devices: {"0": {processes: [{pid: 4242, used_memory_mib: 30000}]}}}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "process")


def main() -> None:
    run_module(options_of("process"), converge)


if __name__ == "__main__":
    main()
