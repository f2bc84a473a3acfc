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
  start:
    description: The time from which the schedule counts. The default is when the host gets it.
    type: str
  sent:
    description: >-
      The controller's clock now, in seconds since 1970. A host whose own is more than a minute off
      moves the start to make up for that, and warns.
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
"""

import time
from datetime import datetime, timedelta

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import STATE_OPTION, Failure, Host, Result, run_module

MOST_SKEW_SECONDS = 60


def own_start(module: AnsibleModule) -> str | None:
    start: str | None = module.params["start"]
    skew = time.time() - module.params["sent"] if module.params["sent"] else 0
    if not start or abs(skew) <= MOST_SKEW_SECONDS:
        return start
    module.warn(f"this host's clock is {skew:+.0f} s from the controller's, so its journal is too")
    try:
        moved = datetime.fromisoformat(start.replace("Z", "+00:00")) + timedelta(seconds=skew)
    except ValueError:
        raise Failure(f"start: {start!r} is no time such as 2027-01-31T09:30:00Z") from None
    return moved.isoformat()


def converge(module: AnsibleModule, host: Host) -> Result:
    own = {"campaign": module.params["name"]}
    changes = [{"command": "fault", "gpu": "all", "state": "absent", **own}]
    if module.params["state"] == "present":
        own["at"] = own_start(module)
        changes += [{**change, **own} for change in module.params["schedule"]]
    elif not _ctl.is_up(host):
        return {"changed": False}
    return _ctl.apply(module, host, changes)


def main() -> None:
    options: dict[str, Result] = {
        "name": {"type": "str", "required": True},
        "schedule": {"type": "list", "elements": "dict", "default": []},
        "start": {"type": "str"},
        "sent": {"type": "float"},
    }
    run_module({**options, **STATE_OPTION}, converge)


if __name__ == "__main__":
    main()
