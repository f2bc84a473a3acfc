#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: override
short_description: Set any field of a GPU
description: >-
  Lays device keys over the profile. Identity fields, such as the name, are refused. With
  O(state=absent) the named fields return to the profile, whatever values are given.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  values:
    description: Device keys, dotted or nested. Null removes a block. Required.
    type: dict
seealso:
  - module: decaf.gpu.metrics
  - module: decaf.gpu.reset
"""

EXAMPLES = r"""
- name: Degrade a PCIe link and leave a remap pending
  decaf.gpu.override:
    gpu: 2
    values:
      pcie.current_link_width: 4
      remapped_rows: {pending: true}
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
  sample: {version: 1, devices: {"0": {pcie: {current_link_width: 4}}}}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._changes import apply_options, options_of
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return apply_options(module, host, "override")


def main() -> None:
    run_module(options_of("override"), converge)


if __name__ == "__main__":
    main()
