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
    description: An index, a UUID, a PCI address in quotes, V(all), or a list of those.
    type: list
    elements: str
    required: true
  code:
    description: The Xid.
    type: int
  text:
    description: What follows the code in its line of the kernel log. The default is the real text.
    type: str
    version_added: 0.3.0
  gpu_instance_id:
    description: For an Xid in one MIG instance. The default is that of the process that it names.
    type: int
    version_added: 0.2.0
  compute_instance_id:
    description: A compute instance within O(gpu_instance_id).
    type: int
    version_added: 0.2.0
  count:
    description: How many occurrences, up to a million. The default is one.
    type: int
  id:
    description: Nothing is sent to a GPU for which the node's journal has this id.
    type: str
  after:
    description: Start this much later, such as V(10s).
    type: str
  at:
    description: Start at this time, such as V(2027-01-31T09:30:00Z).
    type: str
  state:
    description: V(absent) calls off those that are still waiting.
    type: str
    choices: [present, absent]
    default: present
attributes:
  idempotent:
    support: partial
    details: Only with O(id).
seealso:
  - module: decaf.gpu.fault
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
  sample: {version: 1}
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
  sample: {version: 1}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "xid")


def main() -> None:
    run_module(options_of("xid"), converge)


if __name__ == "__main__":
    main()
