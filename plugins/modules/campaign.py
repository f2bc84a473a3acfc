#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: campaign
short_description: Give a host its part of a campaign
description: >-
  The host plays the schedule by itself, so it heals on time without the controller. Use it
  through the playbook C(decaf.gpu.campaign).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  name:
    description: The campaign's name.
    type: str
    required: true
  schedule:
    description: This host's, from M(decaf.gpu.campaign_plan).
    type: list
    elements: dict
    default: []
  definitions:
    description: The campaign's own faults, from the same.
    type: list
    elements: dict
    default: []
    version_added: 0.3.0
  start:
    description: The time from which the schedule counts. The default is when the host gets it.
    type: str
  sent:
    description: >-
      The controller's clock now, in seconds since 1970. A host whose own is more than a minute off
      moves the start to make up for that, and warns. With this option, a host that gets its
      schedule after O(start) plays all of it from then on.
    type: float
seealso:
  - module: decaf.gpu.faults
  - module: decaf.gpu.survey_info
"""

EXAMPLES = r"""
- name: Call a campaign off
  decaf.gpu.campaign:
    name: flapping-link
    state: absent
"""

RETURN = r"""
before:
  description: The node's overrides before the task, as C(overrides.yaml) has them.
  returned: when Decaf is installed
  type: dict
  sample: {version: 1}
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
  sample: {version: 1, faults: [{name: overheat, gpu: 2}]}
starts_in:
  description: Seconds until the time from which the schedule counts on this host.
  returned: with O(start) and O(sent)
  type: float
  sample: 1.8
  version_added: 0.3.0
"""

import time
from datetime import datetime, timezone

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import STATE_OPTION, ManagedHost, Result, TaskError
from ..module_utils._module import run_module

MOST_SKEW_SECONDS = 60
MOST_LATE_SECONDS = 1
CTL_SECONDS = 0.2  # About how long the ctl takes to start.


def seconds_to_start(module: AnsibleModule) -> float:
    """Return how long this host has until the start, which is negative if it is late."""
    start = module.params["start"]
    try:
        instant = datetime.fromisoformat(start.replace("Z", "+00:00")).timestamp()
    except ValueError:
        raise TaskError(f"start: {start!r} is no time such as 2027-01-31T09:30:00Z") from None
    skew = time.time() - module.params["sent"]
    if abs(skew) > MOST_SKEW_SECONDS:
        module.warn(
            f"this host's clock is {skew:+.0f} s from the controller's, so its journal is too"
        )
        instant += skew
    return instant - time.time()


def replace(
    module: AnsibleModule, host: ManagedHost, schedule: list[Result], start: str | None
) -> Result:
    """Remove what is left of the campaign, and add the schedule, in one change."""
    name = module.params["name"]
    changes = [{"command": "fault", "gpu": "all", "state": "absent", "campaign": name}]
    changes += [{**change, "campaign": name, "at": start} for change in schedule]
    return _ctl.apply(module, host, changes, definitions=module.params["definitions"])


def play(module: AnsibleModule, host: ManagedHost) -> Result:
    schedule, start = module.params["schedule"], module.params["start"]
    if not start or not module.params["sent"]:
        return replace(module, host, schedule, start)
    seconds = seconds_to_start(module)
    if seconds < CTL_SECONDS:
        # Counting from the start would cut the first faults short, or leave them in the past.
        if seconds < -MOST_LATE_SECONDS:
            module.warn(f"this host plays its schedule {-seconds:.0f} s late; raise decaf_lead")
        return {**replace(module, host, schedule, None), "starts_in": 0}
    start = datetime.fromtimestamp(time.time() + seconds, timezone.utc).isoformat()
    return {**replace(module, host, schedule, start), "starts_in": round(seconds, 3)}


def call_off(module: AnsibleModule, host: ManagedHost) -> Result:
    if _ctl.is_up(host):
        return replace(module, host, [], None)
    if _ctl.is_installed(host):
        raise TaskError("the node is not up, and would go on with its schedule; start node-agent")
    return {"changed": False}


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return play(module, host) if module.params["state"] == "present" else call_off(module, host)


def main() -> None:
    options: dict[str, Result] = {
        "name": {"type": "str", "required": True},
        "schedule": {"type": "list", "elements": "dict", "default": []},
        "definitions": {"type": "list", "elements": "dict", "default": []},
        "start": {"type": "str"},
        "sent": {"type": "float"},
    }
    run_module({**options, **STATE_OPTION}, converge)


if __name__ == "__main__":
    main()
