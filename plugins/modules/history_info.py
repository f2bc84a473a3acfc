#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: history_info
short_description: Read a node's journal
description: >-
  Returns what was injected and cleared, and when. It needs no privileges, and works while the
  agent is stopped.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  since:
    description: >-
      Leave out faults that ended longer ago than a time such as V(1h), or before an instant.
    type: str
  campaign:
    description: Only the faults of this campaign.
    type: str
seealso:
  - module: decaf.gpu.node_info
  - module: decaf.gpu.report
"""

EXAMPLES = r"""
- name: Read the last hour
  decaf.gpu.history_info:
    since: 1h
  register: truth
"""

RETURN = r"""
faults:
  description: >-
    Oldest first. Each has C(gpu), C(fault), C(start), C(end) and C(ended_by), and may have C(xid),
    C(count), C(link), C(id), C(campaign), C(cure), C(definition), C(stages), C(spread), C(peers),
    C(text) and C(values).
  returned: success
  type: list
  sample: [{gpu: 2, fault: overheat, start: "2027-01-31T09:30:00.000Z", end: null, ended_by: null}]
steps:
  description: >-
    What was done to the driver, oldest first. Each has C(time), C(step), C(gpu), C(pid), C(uid) and
    C(command), and may have C(target) and C(refused).
  returned: success
  type: list
  sample: [{time: "2027-01-31T09:31:00.000Z", step: gpu-reset, gpu: 2}]
work:
  description: >-
    The processes of Decaf's own tests and jobs, oldest first. Each has C(program), C(kind), C(uid),
    C(gpus), C(start), C(end), C(exit) and C(run), and may have C(hcas), C(job) and C(spans).
  returned: success
  type: list
  sample: [{program: all_reduce_perf, kind: test, gpus: [0, 1], exit: 0}]
gpus:
  description: Each has C(index), C(uuid), C(name) and C(bus_id).
  returned: success
  type: list
  sample: [{index: 0, uuid: GPU-5c2d1e0a-7b3f-4a68-9d41-0e8f6a2b7c19, name: NVIDIA H100 80GB HBM3}]
time:
  description: The host's clock, in seconds since 1970.
  returned: success
  type: float
  sample: 1801387800.5
complete:
  description: False if the journal lacks records of the time or the campaign that was asked for.
  returned: success
  type: bool
  sample: true
missing_until:
  description: The time up to which records may be missing, or null.
  returned: success
  type: str
  sample: "2027-01-30T22:10:00.000Z"
work_missing_until:
  description: The time up to which records of C(work) may be missing, or null.
  returned: success
  type: str
  sample: "2027-01-30T22:10:00.000Z"
definitions:
  description: The definition that each fault began with, by the digest in its C(definition).
  returned: success
  type: dict
  sample: {5d41402abc4b: {version: 1, name: stuck-fan, cure: replacement}}
defined:
  description: The names of the node's own faults.
  returned: success
  type: list
  sample: [stuck-fan]
devices:
  description: For each GPU, its C(index), its C(minor_number) and the C(hca) beside it.
  returned: success
  type: list
  sample: [{index: 0, minor_number: 0, hca: 0}]
"""

import time

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module

FILTERS = ("since", "campaign")


def read(module: AnsibleModule, host: ManagedHost) -> Result:
    flags = [f"--{key}={module.params[key]}" for key in FILTERS if module.params[key]]
    return {"changed": False, **_ctl.call(module, host, "history", *flags), "time": time.time()}


def main() -> None:
    run_module({key: {"type": "str"} for key in FILTERS}, read)


if __name__ == "__main__":
    main()
