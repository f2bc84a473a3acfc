#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: survey_info
short_description: Ask a node which faults it can have
description: >-
  What M(decaf.gpu.campaign_plan) needs of each host. It does not fail on a host whose node is not
  up.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  definitions:
    description: Faults of your own to judge too, which the node need not have defined.
    type: list
    elements: dict
    default: []
    version_added: 0.3.0
seealso:
  - module: decaf.gpu.campaign
"""

EXAMPLES = r"""
- name: Survey the node
  decaf.gpu.survey_info:
  register: decaf_surveyed
"""

RETURN = r"""
survey:
  description: >-
    The count of C(gpus), the C(clique), the active C(links), the faults that are C(unfit) with
    their reasons, the C(campaigns) under way, the C(room) for more faults, the GPUs' C(addresses)
    and C(uuids), and the node's own C(definitions). None if the node is not up.
  returned: success
  type: dict
  sample: {gpus: 8, campaigns: []}
under_way:
  description: >-
    For each campaign that has faults left on the node, their C(ids), and the C(seconds) until
    the last timed one ends.
  returned: success
  type: dict
  sample: {drill: {ids: [step-0.0@1a2b3c4d], seconds: 42.5}}
  version_added: 0.3.0
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import ManagedHost, Result
from ..module_utils._module import run_module


def campaigns_in(status: Result) -> Result:
    """Return what is left of each campaign, from the ctl's status."""
    campaigns: Result = {}
    for fault in status["overrides"].get("faults", ()):
        if "campaign" in fault:
            campaign = campaigns.setdefault(fault["campaign"], {"ids": [], "seconds": 0})
            campaign["ids"].append(fault.get("id", ""))
    for timer in status["timers"]:
        if "campaign" in timer:
            campaign = campaigns[timer["campaign"]]
            seconds = timer["ends_in"] or timer["starts_in"] or 0
            campaign["seconds"] = max(campaign["seconds"], seconds)
    return campaigns


def survey(module: AnsibleModule, host: ManagedHost) -> Result:
    definitions = module.params["definitions"]
    words = ["fault", "survey", "--definitions=-"] if definitions else ["fault", "survey"]
    node = _ctl.call(module, host, *words, data=definitions) if _ctl.is_up(host) else None
    under_way = {}
    if node and node["campaigns"]:
        under_way = campaigns_in(_ctl.call(module, host, "status"))
    return {"changed": False, "survey": node, "under_way": under_way}


def main() -> None:
    run_module({"definitions": {"type": "list", "elements": "dict", "default": []}}, survey)


if __name__ == "__main__":
    main()
