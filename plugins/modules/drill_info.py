#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: drill_info
short_description: Read a node's journal and its clock
description: >-
  Returns all that M(decaf.gpu.history_info) does, and how far the host's clock is from the
  controller's, for M(decaf.gpu.score).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.2.0
options:
  root:
    description: The folder that stands for the host's root.
    type: path
    default: /
  since:
    description: >-
      The O(decaf.gpu.score#module:since) that will be scored. The journal is then read only from an
      hour before that.
    type: str
    version_added: 0.3.0
seealso:
  - module: decaf.gpu.history_info
  - module: decaf.gpu.score
"""

EXAMPLES = r"""
- name: Read what happened
  decaf.gpu.drill_info:
  register: truth
"""

RETURN = r"""
clock_offset:
  description: Seconds that the host is ahead. It is 0 if that is within the time the call took.
  returned: success
  type: float
  sample: -41.2
read_since:
  description: From when the journal was read, in seconds since 1970 on the controller.
  returned: with O(since)
  type: float
  sample: 1801380600.0
read_at:
  description: When the answer came, in seconds since 1970 on the controller.
  returned: success
  type: float
  sample: 1801387800.5
"""
