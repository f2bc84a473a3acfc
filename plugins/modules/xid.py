#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: xid
short_description: Send an Xid
description: >-
  Sends occurrences of any code to event sets and to the kernel log, and leaves the GPU as it is.
  Each run sends them again, unless there is an O(id).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  gpu:
    description: An index, a UUID, V(all), or a list of those.
    type: raw
    required: true
  code:
    description: The Xid.
    type: raw
  gpu_instance_id:
    description: For an Xid in one MIG instance. The default is that of the process that it names.
    type: raw
  compute_instance_id:
    description: A compute instance within O(gpu_instance_id).
    type: raw
  count:
    description: How many occurrences, up to a million. The default is one.
    type: raw
  id:
    description: Nothing is sent to a GPU for which the node's journal has this id.
    type: raw
  after:
    description: Start this much later, such as V(10s).
    type: raw
  at:
    description: Start at this time, such as V(2027-01-31T09:30:00Z).
    type: raw
  state:
    description: V(absent) calls off those that are still waiting.
    type: str
    choices: [present, absent]
    default: present
attributes:
  idempotent:
    support: partial
    details: Only with O(id).
"""

EXAMPLES = r"""
- name: Send Xid 13 three times, on the first run only
  decaf.gpu.xid:
    gpu: 0
    code: 13
    count: 3
    id: alert-test-1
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
    run_change("xid")


if __name__ == "__main__":
    main()
