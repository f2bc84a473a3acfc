#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: failure
short_description: Make a GPU fail, or recover it
description: >-
  Loses a GPU or gives it uncorrectable ECC errors, and sends an Xid to the clients that wait
  for events. The same failure again is no new event. Another Xid is, and so is the same one
  after a recovery. The named faults of M(decaf.gpu.fault), such as V(fallen-off-bus), are closer to
  what hardware does.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  mode:
    description: >-
      V(lost), which is the default, V(fallen_off_bus), V(ecc_uncorrectable) or V(healthy).
    type: str
    choices: [healthy, lost, fallen_off_bus, ecc_uncorrectable]
  xid:
    description: The Xid to send. With none there is no Xid event.
    type: int
  after_calls:
    description: >-
      Fail in each process at its Nth reading of the GPU, not for the whole node at once.
    type: int
seealso:
  - module: decaf.gpu.fault
  - module: decaf.gpu.xid
"""

EXAMPLES = r"""
- name: Lose GPU 3 at each process's tenth reading
  decaf.gpu.failure:
    gpu: 3
    after_calls: 10

- name: Recover it
  decaf.gpu.failure:
    gpu: 3
    state: absent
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
  sample: {version: 1, devices: {"0": {failure: {mode: lost}}}}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "failure")


def main() -> None:
    run_module(options_of("failure"), converge)


if __name__ == "__main__":
    main()
