#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
short_description: Private. Refuse a host that Decaf must not touch
description: >-
  Fails on a host that has a real NVIDIA GPU, driver or library, or that cannot run Decaf. It
  changes nothing. Role C(nvml_mock) runs it first.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  agent:
    description: >-
      What M(decaf.gpu.agent_service) would be given. With it, the same visit to the host finds out
      RV(converged).
    type: dict
    version_added: 0.2.0
    suboptions:
      files: {description: The agent's documents., type: dict}
      ib_secret: {description: The InfiniBand relay's shared secret., type: str}
      settings: {description: The agent's variables by role., type: dict, default: {}}
      unit: {description: The text of the systemd unit., type: str}
      timeout: {description: Seconds to wait for the agent., type: int, default: 60}
  src:
    description: What M(decaf.gpu.payload) would be given.
    type: str
    version_added: 0.2.0
  nvidia_smi:
    description: What M(decaf.gpu.payload) would be given.
    type: str
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Check the host
  decaf.gpu.preflight:
  register: checked
"""

RETURN = r"""
host:
  description: What M(decaf.gpu.payload) needs to know of the host.
  returned: success
  type: dict
  sample: {machine: x86_64, glibc: "2.41", release: null, releases: [], smi_digest: null}
converged:
  description: >-
    Whether the agent is ready, and neither M(decaf.gpu.payload) nor M(decaf.gpu.agent_service)
    would change anything. It is false without O(agent).
  returned: success
  type: bool
  sample: true
  version_added: 0.2.0
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _preflight
from ..module_utils._host import PREFLIGHT_OPTIONS, ManagedHost, Result
from ..module_utils._module import run_module


def check(module: AnsibleModule, host: ManagedHost) -> Result:
    return _preflight.run(module, host)


def main() -> None:
    run_module(PREFLIGHT_OPTIONS, check)


if __name__ == "__main__":
    main()
