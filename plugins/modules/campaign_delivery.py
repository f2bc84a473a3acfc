#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: campaign_delivery
short_description: Private. Judge whether a campaign has reached every host
description: >-
  It runs on the controller and changes nothing. Use it through the playbook C(decaf.gpu.campaign).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.2.0
options:
  results:
    description: What M(decaf.gpu.campaign) returned, by host name.
    type: dict
    required: true
  plan:
    description: What M(decaf.gpu.campaign_plan) returned. Leave it out when calling a campaign off.
    type: dict
  strict:
    description: Whether a host that did not answer is fatal. If not, there is a warning.
    type: bool
    default: true
    version_added: 0.3.0
"""

EXAMPLES = r"""
- name: Find the hosts that were not reached
  decaf.gpu.campaign_delivery:
    results: "{{ {inventory_hostname: handed_out} }}"
"""

RETURN = r"""
undelivered:
  description: By host, how many planned faults it did not get. Null when calling a campaign off.
  returned: success
  type: dict
  sample: {gpu-2: 3}
msg:
  description: What went wrong, or empty text.
  returned: success
  type: str
fatal:
  description: Whether the playbook must fail.
  returned: success
  type: bool
  sample: false
end:
  description: When every host's last timed fault has ended, in seconds since 1970.
  returned: with a plan
  type: float
  sample: 1798000290.5
"""
