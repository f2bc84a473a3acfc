#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: sram_ecc
short_description: Report SRAM ECC errors
description: >-
  Sets the volatile and aggregate SRAM counters. A later task replaces them and does not add.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  count:
    description: How many errors, up to a billion. 0 heals. Required unless O(state=absent).
    type: int
  type:
    description: V(correctable), V(parity) or V(secded), which is the default.
    type: str
    choices: [correctable, parity, secded]
  source:
    description: V(l2), V(sm), V(microcontroller), V(pcie) or V(other), which is the default.
    type: str
    choices: [l2, sm, microcontroller, pcie, other]
  threshold_exceeded:
    description: Whether the GPU says that it needs service.
    type: bool
seealso:
  - module: decaf.gpu.fault
  - module: decaf.gpu.gpu_reset
"""

EXAMPLES = r"""
- name: Push a GPU past its service threshold
  decaf.gpu.sram_ecc:
    gpu: 0
    count: 4
    source: sm
    threshold_exceeded: true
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
  sample: {version: 1, devices: {"0": {ecc: {sram: {threshold_exceeded: true}}}}}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "sram_ecc")


def main() -> None:
    run_module(options_of("sram_ecc"), converge)


if __name__ == "__main__":
    main()
