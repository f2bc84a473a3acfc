#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: fabric_health
short_description: Degrade the NVLink fabric health of a GPU
description: >-
  Turns the listed conditions on and the others off. The summary follows them.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  conditions:
    description: >-
      Any of V(degraded_bandwidth), V(route_recovery), V(route_unhealthy) and
      V(access_timeout_recovery), and at most one misconfiguration, such as V(no_partition).
      V(healthy) clears them. Required unless O(state=absent).
    type: list
    elements: str
    choices: [healthy, degraded_bandwidth, route_recovery, route_unhealthy,
      access_timeout_recovery, incorrect_sysguid, incorrect_chassis_sn, no_partition,
      insufficient_nvlinks, incompatible_gpu_fw, invalid_location, gpu_state_invalid]
seealso:
  - module: decaf.gpu.nvlink_error
  - module: decaf.gpu.fault
"""

EXAMPLES = r"""
- name: Break a route
  decaf.gpu.fabric_health:
    gpu: 0
    conditions: [route_unhealthy]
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
  sample: {version: 1, devices: {"0": {fabric: {health: {route_unhealthy: true}}}}}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "fabric_health")


def main() -> None:
    run_module(options_of("fabric_health"), converge)


if __name__ == "__main__":
    main()
