#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: Write a fleet's ground truth
description: >-
  Writes C(report.json), and C(report.html), a page that needs nothing else. It runs on the
  controller. Use it through the playbook C(decaf.gpu.report).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
options:
  hosts:
    description: What M(decaf.gpu.history_info) returned, by host name.
    type: dict
    required: true
  dest:
    description: The folder on the controller. It is made if need be.
    type: path
    required: true
  title:
    description: The page's heading.
    type: str
    default: Decaf report
  campaign:
    description: The campaign that O(hosts) was asked for. It is an error if they have none of it.
    type: str
    version_added: 0.3.0
seealso:
  - module: decaf.gpu.history_info
  - module: decaf.gpu.score
"""

EXAMPLES = r"""
- name: Report on one host
  decaf.gpu.report:
    hosts: "{{ {inventory_hostname: truth} }}"
    dest: decaf-report
"""

RETURN = r"""
files:
  description: The two paths.
  returned: success
  type: list
  sample: [/srv/decaf-report/report.json, /srv/decaf-report/report.html]
"""
