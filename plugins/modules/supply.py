#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: supply
short_description: Private. Look for, place or remove files that the controller supplies
description: >-
  The host's side of M(decaf.gpu.toolkit) and M(decaf.gpu.imex_archive), which call it.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  folder:
    description: Where the files belong. The names in the other options are relative to it.
    type: str
    required: true
  look_for:
    description: Paths on the host to report on.
    type: list
    elements: str
    default: []
  sent:
    description: For each name, the temporary file to take it from.
    type: dict
    default: {}
  executable:
    description: Whether those are programs.
    type: bool
    default: false
  remove:
    description: Names to remove.
    type: list
    elements: str
    default: []
  needed_by:
    description: A pattern of files. While one of them mentions O(folder), nothing is removed.
    type: str
"""

EXAMPLES = r"""
- name: Look for a program
  decaf.gpu.supply:
    folder: /usr/local/lib/decaf-toolkit
    look_for: [/usr/bin/nvidia-ctk]
"""

RETURN = r"""
found:
  description: Those of O(look_for) that exist.
  returned: success
  type: list
has:
  description: The SHA-256 of those that are in O(folder), by name.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _supplies
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return _supplies.run(module, host)


def main() -> None:
    run_module(_supplies.OPTIONS, converge)


if __name__ == "__main__":
    main()
