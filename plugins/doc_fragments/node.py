# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  root:
    description: The folder that holds the node. The default is the host itself.
    type: str
    default: /
attributes:
  check_mode:
    description: Predicts whether anything would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows what changed, or would change.
    support: full
  idempotent:
    description: A second run with the same options changes nothing.
    support: full
"""

    STATE = r"""
options:
  state:
    description: Whether the host has it.
    type: str
    choices: [present, absent]
    default: present
"""

    CHANGE = r"""
options:
  gpu:
    description: An index, a UUID, V(all), or a list of those.
    type: list
    elements: str
    required: true
  state:
    description: V(absent) reverts this kind of change, and leaves the GPU's other overrides.
    type: str
    choices: [present, absent]
    default: present
notes:
  - Running clients see the change by the time the task ends.
  - It lasts until it is removed, the agent is stopped or restarted, or the host reboots.
"""
