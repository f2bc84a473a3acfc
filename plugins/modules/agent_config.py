#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: agent_config
short_description: Private. Check and render the agent's configuration
description: >-
  Runs on the controller alone, so a wrong profile or setting is refused before any host
  changes. Use it through role C(node_agent).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  profile:
    description: A built-in name, or a profile's path on the controller.
    type: str
    required: true
  gpu_count:
    description: How many GPUs, in place of the profile's count.
    type: raw
  driver_version:
    description: The driver's version, in place of the profile's.
    type: raw
  staged_driver_version:
    description: A version that an upgrade has put on the disk.
    type: raw
  overlay:
    description: A partial profile to lay over it.
    type: dict
    default: {}
  ignore_unknown_keys:
    description: Warn about unknown keys, and go on.
    type: bool
    default: false
  node_name:
    description: The name from which UUIDs are generated.
    type: str
    required: true
  flags:
    description: Flags of C(node-agent start), by name.
    type: dict
    default: {}
  topology:
    description: A topology document on the controller.
    type: str
    version_added: 0.2.0
  fault_definitions:
    description: Faults of your own, each a file on the controller or the definition itself.
    type: list
    elements: raw
    default: []
    version_added: 0.3.0
  unit:
    description: The text of the systemd unit, to return with the other files.
    type: str
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Render the configuration
  decaf.gpu.agent_config:
    profile: h100
    node_name: "{{ inventory_hostname }}"
  register: rendered
"""

RETURN = r"""
profile:
  description: The profile's text, with all that it extends.
  returned: success
  type: str
  sample: "version: '1.0'\nsystem: ..."
staged_driver:
  description: The text of the file that has the staged version, or null.
  returned: success
  type: str
  sample: "590.48.01\n"
faults:
  description: The text of the file that has O(fault_definitions), or null if there are none.
  returned: success
  type: str
  sample: "- name: stuck-fan\n  ..."
topology:
  description: The text of O(topology), or null if it places no node.
  returned: with a topology
  type: str
  sample: "version: 1\ndomains: ..."
unit:
  description: O(unit) as it was given.
  returned: success
  type: str
  sample: "[Unit]\n..."
settings:
  description: The agent's variables.
  returned: success
  type: dict
  sample: {NODE_NAME: gpu-1, MOKKA_LOG_LEVEL: info}
"""
