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
    their reasons, the C(campaigns) under way, and the C(room) for more faults. None if the node
    is not up.
  returned: success
  type: dict
  sample: {gpus: 8, campaigns: []}
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import Host, Result, run_module


def survey(module: AnsibleModule, host: Host) -> Result:
    found = _ctl.call(module, host, "fault", "survey") if _ctl.is_up(host) else None
    return {"changed": False, "survey": found}


def main() -> None:
    run_module({}, survey)


if __name__ == "__main__":
    main()
