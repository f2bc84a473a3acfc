# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
name: fault_list
short_description: List the faults that the variables of playbook inject ask for
description: The list is as M(decaf.gpu.faults) takes it.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.2.0
options:
  _input:
    description: >-
      The variables by name, such as C(decaf_faults), C(decaf_fault), C(decaf_gpu) and C(decaf_for).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Overheat a GPU
  decaf.gpu.faults:
    faults: "{{ {'decaf_gpu': 0, 'decaf_fault': 'overheat'} | decaf.gpu.fault_list }}"
"""

RETURN = r"""
_value:
  description: The faults.
  type: list
  elements: dict
"""

from collections.abc import Callable
from typing import Any

from ..plugin_utils._inject import fault_list


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"fault_list": fault_list}
