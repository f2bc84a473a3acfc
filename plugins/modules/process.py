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
    type: raw
  name:
    description: What clients call it. The default is the real process's command.
    type: raw
  type:
    description: V(C), which is compute and the default, V(G) or V(C+G).
    type: raw
  used_memory_mib:
    description: The memory that it holds. More than is free is an error.
    type: raw
  sm_util:
    description: Its share of the multiprocessors, in percent.
    type: raw
  mem_util:
    description: Its share of the memory bandwidth, in percent.
    type: raw
  enc_util:
    description: Its share of the encoder, in percent.
    type: raw
  dec_util:
    description: Its share of the decoder, in percent.
    type: raw
  gpu_instance_id:
    description: Under MIG, where it runs. The default is the first device.
    type: raw
  compute_instance_id:
    description: The compute instance there.
    type: raw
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
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
"""

# Mitogen knows a module by the words "from ansible.module_utils.", which these lack.
from ..module_utils._changes import run_change


def main() -> None:
    run_change("process")


if __name__ == "__main__":
    main()
