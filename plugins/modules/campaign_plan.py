#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: campaign_plan
short_description: Private. Plan a campaign
description: >-
  Reads a campaign, checks it whole against the fleet, and works out each host's schedule. It runs
  on the controller and changes nothing. Use it through the playbook C(decaf.gpu.campaign).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
options:
  campaign:
    description: A file on the controller, the name of an example, or the campaign itself.
    type: raw
    required: true
  hosts:
    description: What M(decaf.gpu.survey_info) returned, by host name. It is needed to plan.
    type: dict
  seed:
    description: In place of the campaign's own.
    type: raw
  lead:
    description: Seconds from now to the start, in which the hosts get their schedules.
    type: float
    default: 0
  strict:
    description: Fail if the plan needs a host that did not answer, or that has no node up.
    type: bool
    default: true
    version_added: 0.3.0
"""

EXAMPLES = r"""
- name: Check a campaign's file
  decaf.gpu.campaign_plan:
    campaign: flapping-link
"""

RETURN = r"""
name:
  description: The campaign's name.
  returned: success
  type: str
  sample: flapping-link
time:
  description: The controller's clock, in seconds since 1970.
  returned: success
  type: float
  sample: 1798000000.5
definitions:
  description: The faults that the campaign itself defines.
  returned: success
  type: list
  sample: []
  version_added: 0.3.0
schedules:
  description: By host, what M(decaf.gpu.campaign) takes. Empty if it is under way already.
  returned: with hosts
  type: dict
start:
  description: When it starts.
  returned: with hosts
  type: str
  sample: "2026-12-23T04:26:45.500Z"
end:
  description: When its last timed fault ends, in seconds since 1970.
  returned: with hosts
  type: float
  sample: 1798000290.5
seconds:
  description: From the start to that end.
  returned: with hosts
  type: float
  sample: 285
table:
  description: The plan, a fault to a line.
  returned: with hosts, in check mode
  type: list
  sample:
    - AFTER  HOST   GPU  FAULT                FOR
    - 0s     gpu-1  2    nvlink-down link 16  5s
undelivered:
  description: By host, how many planned faults are left out because it did not answer.
  returned: with hosts
  type: dict
  sample: {gpu-2: 3}
summary:
  description: Lines that say what is planned, what was left out, and which hosts did not answer.
  returned: with hosts
  type: list
  sample: ["flapping-link, seed 1: 15 faults on 1 of 1 hosts, over 285 s"]
"""
