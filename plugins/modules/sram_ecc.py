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
    type: raw
  type:
    description: V(correctable), V(parity) or V(secded), which is the default.
    type: raw
  source:
    description: V(l2), V(sm), V(microcontroller), V(pcie) or V(other), which is the default.
    type: raw
  threshold_exceeded:
    description: Whether the GPU says that it needs service.
    type: raw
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
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
"""

# Mitogen knows a module by the words "from ansible.module_utils.", which these lack.
from ..module_utils._changes import run_change


def main() -> None:
    run_change("sram_ecc")


if __name__ == "__main__":
    main()
