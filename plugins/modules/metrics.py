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
    description: Degrees Celsius, 0 to 200. The reading stops at the shutdown threshold.
    type: raw
  power:
    description: Watts. The reading keeps within the power limits.
    type: raw
  fan:
    description: Percent. A GPU with no fan gets one.
    type: raw
  utilization:
    description: Percent, for the GPU and its memory.
    type: raw
  clocks:
    description: MHz, for the SM and graphics clocks.
    type: raw
  throttle:
    description: The active throttle reasons, such as V(thermal) and V(power), or V(none).
    type: raw
  pstate:
    description: The performance state, 0 to 15.
    type: raw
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
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
"""

# Mitogen knows a module by the words "from ansible.module_utils.", which these lack.
from ..module_utils._changes import run_change


def main() -> None:
    run_change("metrics")


if __name__ == "__main__":
    main()
