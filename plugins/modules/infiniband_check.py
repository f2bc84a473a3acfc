#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: infiniband_check
short_description: Private. Wait until the InfiniBand fabric is whole
description: >-
  Fails, with the cause, if another node of the fabric document cannot exchange datagrams with this
  one. It changes nothing. Use it through playbook C(site) or role C(node_agent).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.3.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  running:
    description: >-
      The nodes whose agents have been started. Any other node of the fabric may be down, which
      gives a warning, but its address must resolve and it must not refuse this node.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds to wait for the nodes to find each other.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Expect two nodes on the fabric
  decaf.gpu.infiniband_check:
    running: [gpu-1, gpu-2]
"""

RETURN = r"""
joined:
  description: The other nodes that are on this node's fabric.
  returned: success
  type: list
  elements: str
  sample: [gpu-2]
"""

import json

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._host import MOCK_ROOT, ManagedHost, Result, TaskError, read_text
from ..module_utils._managers import is_running, wait_until
from ..module_utils._module import run_module

OPTIONS: dict[str, Result] = {
    "running": {"type": "list", "elements": "str", "default": []},
    "timeout": {"type": "int", "default": 60},
}
PEERS = f"{MOCK_ROOT}/ib/peers.json"
MOST_NAMED = 5


def read_peers(host: ManagedHost) -> Result:
    """Return each other node, with why it is absent or None."""
    text = read_text(host.path(PEERS))
    return dict(json.loads(text)["peers"]) if text else {}


def problems_of(peers: Result, running: list[str]) -> list[str]:
    """Return a line for each node that should be on the fabric and is not."""
    problems = []
    for name, absence in peers.items():
        if absence and (name in running or not absence["may_be_down"]):
            problems.append(f"{name}: {absence['cause']}")
    return problems


def check(module: AnsibleModule, host: ManagedHost) -> Result:
    if module.check_mode:  # No agent has been started or changed.
        return {"changed": False, "joined": []}
    if read_peers(host) and not is_running(host):
        raise TaskError("node-agent has ended, and the InfiniBand fabric lacks this node")
    running = module.params["running"]
    peers: Result = {}

    def is_whole() -> bool:
        peers.clear()
        peers.update(read_peers(host))
        return not problems_of(peers, running)

    if not wait_until(is_whole, module.params["timeout"]):
        problems = problems_of(peers, running)
        raise TaskError(
            f"The InfiniBand fabric lacks {len(problems)} of this node's {len(peers)} peers. "
            f"{'. '.join(problems[:MOST_NAMED])}. "
            "Give each host a node_agent_ib_address at which the others reach it, open "
            "node_agent_ib_port, and run this on all of them."
        )
    joined = []
    for name, absence in peers.items():
        if absence:
            module.warn(f"{name} is not on the InfiniBand fabric yet: {absence['cause']}")
        else:
            joined.append(name)
    return {"changed": False, "joined": joined}


def main() -> None:
    run_module(OPTIONS, check)


if __name__ == "__main__":
    main()
