#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: nvlink_error
short_description: Make NVLink errors climb
description: >-
  The error counters of the active links rise steadily, until this is removed.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  rate:
    description: Errors a second, up to a billion. 0 heals. Required unless O(state=absent).
    type: float
  links:
    description: The link numbers. The default is every active link.
    type: list
    elements: int
seealso:
  - module: decaf.gpu.fault
  - module: decaf.gpu.fabric_health
"""

EXAMPLES = r"""
- name: Put errors on three links
  decaf.gpu.nvlink_error:
    gpu: 0
    rate: 250
    links: [0, 3, 7]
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
  sample: {version: 1, devices: {"0": {nvlink_error: {rate: 250}}}}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "nvlink_error")


def main() -> None:
    run_module(options_of("nvlink_error"), converge)


if __name__ == "__main__":
    main()
