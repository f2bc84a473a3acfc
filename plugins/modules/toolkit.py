#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: toolkit
short_description: Private. Give a host NVIDIA's container toolkit
description: >-
  Uses the host's own programs if it has them, else those in O(src), else builds them on the
  controller from the pinned Go module. Use it through role C(containerd_nvidia).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  src:
    description: A folder on the controller that has the three programs.
    type: str
  build:
    description: Whether they may be built on the controller.
    type: bool
    default: true
  flags:
    description: The container runtime flags of C(node-agent start), by name.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Supply the toolkit
  decaf.gpu.toolkit:
  register: toolkit
"""

RETURN = r"""
settings:
  description: The agent's variables, for M(decaf.gpu.agent_service).
  returned: when present
  type: dict
"""
