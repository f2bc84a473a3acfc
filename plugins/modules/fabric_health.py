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
    type: raw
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
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
"""

# Mitogen knows a module by the words "from ansible.module_utils.", which these lack.
from ..module_utils._changes import run_change


def main() -> None:
    run_change("fabric_health")


if __name__ == "__main__":
    main()
