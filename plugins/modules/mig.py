#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: mig
short_description: Converge GPUs on a MIG layout
description: >-
  Turns MIG on with exactly the listed GPU instances, or turns it off. A GPU that already offers
  those devices is left alone, so their UUIDs stay. One that has processes is refused.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  gpu:
    description: An index, a UUID, V(all), or a list of those.
    type: list
    elements: str
    required: true
  instances:
    description: >-
      Each is a profile's name, such as V(1g.10gb), or a block with C(profile), C(count) and
      C(compute_instances).
    type: list
    elements: raw
    default: []
  state:
    description: V(absent) destroys the instances and turns MIG off.
    type: str
    choices: [present, absent]
    default: present
notes:
  - Instances last until the agent is stopped or restarted, or the GPU is reset.
seealso:
  - module: decaf.gpu.process
  - module: decaf.gpu.node_info
"""

EXAMPLES = r"""
- name: Split every GPU in four
  decaf.gpu.mig:
    gpu: all
    instances:
      - 3g.40gb
      - {profile: 1g.10gb, count: 3}
"""

RETURN = r"""
before:
  description: By GPU index, its C(mode), C(instances) and C(devices) before the task.
  returned: when Decaf is installed
  type: dict
  sample: {"0": {mode: disabled}}
after:
  description: The same after it. Each device has its C(uuid).
  returned: when Decaf is installed
  type: dict
  sample: {"0": {mode: enabled}}
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import GPU, STATE_OPTION, ManagedHost, Result
from ..module_utils._module import run_module


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    present = module.params["state"] == "present"
    words = ["mig", _ctl.gpu_flag(module), "--instances=-" if present else "--disable"]
    return _ctl.change(module, host, *words, data=module.params["instances"], adds=present)


def main() -> None:
    options: Result = {
        "gpu": {**GPU, "required": True},
        "instances": {"type": "list", "elements": "raw", "default": []},
    }
    run_module({**options, **STATE_OPTION}, converge)


if __name__ == "__main__":
    main()
