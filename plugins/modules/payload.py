#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: payload
short_description: Private. Install Decaf's programs and library
description: >-
  Builds the payload on the controller, sends it unless the host has it whole, and makes it the
  current release. It also writes the commands, the loader's entry and the local fact. Use it
  through role C(nvml_mock).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  host:
    description: What M(decaf.gpu.preflight) returned. Required unless O(state=absent).
    type: dict
  src:
    description: A prebuilt payload on the controller, or a folder of them.
    type: str
  nvidia_smi:
    description: >-
      NVIDIA's nvidia-smi on the controller, or a .deb, .rpm or tar archive that has it, to use in
      place of Decaf's.
    type: str
  wanted:
    description: The action plugin sets this from the other options. Leave it out.
    type: dict
"""

EXAMPLES = r"""
- name: Install the payload
  decaf.gpu.payload:
    host: "{{ checked.host }}"
"""

RETURN = r"""
release:
  description: The current release's name.
  returned: success
  type: str
  sample: x86_64-b660ad815f0aeff0
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _programs
from ..module_utils._host import PAYLOAD_OPTIONS, ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    return _programs.run(module, host)


def main() -> None:
    run_module(PAYLOAD_OPTIONS, converge)


if __name__ == "__main__":
    main()
