#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: variables
short_description: Private. Check the variables of the playbooks
description: >-
  Runs on the controller alone, once for a play. It warns of each C(decaf_) variable that no
  playbook reads but is close to one that is. Every playbook starts with it.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.2.0
options:
  inject:
    description: >-
      Also expect some host to have a fault, and fail where a misspelt variable would lose a GPU.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Check the variables
  decaf.gpu.variables:
  run_once: true
"""

RETURN = r"""
{}
"""
