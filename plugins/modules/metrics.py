#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: metrics
short_description: Pin the readings of a GPU
description: >-
  Holds readings at fixed values, over any dynamic metrics. With O(state=absent) it releases the
  readings that are named, whatever their values, or all seven if none is.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  temperature:
    description: Degrees Celsius, 0 to 200.
    type: int
  power:
    description: Watts.
    type: float
  fan:
    description: Percent. A GPU with no fan gets one.
    type: int
  utilization:
    description: Percent, for the GPU and its memory.
    type: int
  clocks:
    description: MHz, for the SM and graphics clocks.
    type: int
  throttle:
    description: The active throttle reasons, such as V(thermal) and V(power), or V(none).
    type: list
    elements: str
  pstate:
    description: The performance state, 0 to 15.
    type: str
seealso:
  - module: decaf.gpu.override
  - module: decaf.gpu.process
"""

EXAMPLES = r"""
- name: Overheat two GPUs
  decaf.gpu.metrics:
    gpu: [0, 1]
    temperature: 92
    clocks: 600
    throttle: [thermal]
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
  sample: {version: 1, devices: {"0": {thermal: {temperature_gpu_c: 92}}}}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "metrics")


def main() -> None:
    run_module(options_of("metrics"), converge)


if __name__ == "__main__":
    main()
