#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: nvlink_error
short_description: Make NVLink errors climb
description: >-
  The error counters of the active links rise steadily, until this is taken back.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.change]
options:
  rate:
    description: Errors a second, up to a billion. 0 heals. Required unless O(state=absent).
    type: raw
  links:
    description: The link numbers. The default is every active link.
    type: raw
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
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
"""

# Mitogen knows a module by the words "from ansible.module_utils.", which these lack.
from ..module_utils._changes import run_change


def main() -> None:
    run_change("nvlink_error")


if __name__ == "__main__":
    main()
