#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: imex_archive
short_description: Private. Place NVIDIA's IMEX archive on a host
description: >-
  Fetches the archive once on the controller, or takes a local file, and verifies it before it is
  sent. Use it through role C(imex).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  src:
    description: The archive on the controller, or a folder that has it under NVIDIA's name.
    type: str
  url:
    description: A mirror's URL, in place of NVIDIA's.
    type: str
    default: ""
  sha256:
    description: The archive's hash, in place of the pinned one.
    type: str
    default: ""
  dest:
    description: The folder on the host.
    type: str
    default: /opt/mokka/imex
  timeout:
    description: Seconds that the download may take.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Place the archive
  decaf.gpu.imex_archive:
  register: placed
"""

RETURN = r"""
settings:
  description: The agent's variables, for M(decaf.gpu.agent_service).
  returned: when present
  type: dict
"""
