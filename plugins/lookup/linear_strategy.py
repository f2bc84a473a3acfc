# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
name: linear_strategy
short_description: Private. Name the linear form of the configured strategy
description: >-
  Decaf's playbooks check, plan and score once for the whole fleet, so their hosts must keep in
  step. For V(free) and V(host_pinned) this gives V(linear), and for Mitogen's forms of those it
  gives V(mitogen_linear). Any other strategy stays as it is.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.3.0
"""

EXAMPLES = r"""
- name: Keep the hosts in step
  hosts: all
  strategy: "{{ lookup('decaf.gpu.linear_strategy') }}"
  tasks: []
"""

RETURN = r"""
_raw:
  description: The strategy's name.
  type: list
  elements: str
"""

import re

from ansible.constants import DEFAULT_STRATEGY
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms: list[object], variables: object = None, **kwargs: object) -> list[str]:
        return [re.sub(r"(free|host_pinned)$", "linear", DEFAULT_STRATEGY)]
