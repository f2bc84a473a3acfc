#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: agent_service
short_description: Private. Run the agent and wait until it is ready
description: >-
  Writes the agent's files and unit. A new profile is taken up live, and only new settings or a
  new release restart the agent. Faults stay in force either way. If the agent does not get ready,
  the files and the release from before are put back. Use it through role C(node_agent).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  files:
    description: >-
      The text of C(config.yaml), C(topology.yaml), C(ib-fabric.yaml), C(staged-driver) and
      C(faults.yaml). Without it they are left alone, and so is the secret.
    type: dict
  ib_secret:
    description: The InfiniBand relay's shared secret. Empty removes it.
    type: str
  settings:
    description: >-
      The agent's variables, by the role that owns them. Null removes a role's. Those of the roles
      that are not named stay as they are.
    type: dict
    default: {}
  unit:
    description: The text of the systemd unit. Without it the unit is left alone.
    type: str
  timeout:
    description: Seconds to wait for the agent.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Remove the agent
  decaf.gpu.agent_service:
    state: absent
"""

RETURN = r"""
restarted:
  description: Whether the agent was started or restarted.
  returned: success
  type: bool
  sample: false
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _service
from ..module_utils._host import SERVICE_OPTIONS, STATE_OPTION, ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return _service.run(module, host)


def main() -> None:
    run_module({**SERVICE_OPTIONS, **STATE_OPTION}, converge)


if __name__ == "__main__":
    main()
