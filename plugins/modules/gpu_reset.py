#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_reset
short_description: Reset GPUs
description: >-
  Does what C(nvidia-smi -r) does, so it cures only what a real reset cures. It fails on a GPU that
  is lost, hung or in use, and then resets none. A GPU with nothing to clear is no change.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  gpu:
    description: An index, a UUID, V(all), or a list of those.
    type: list
    elements: str
    required: true
seealso:
  - module: decaf.gpu.reset
  - module: decaf.gpu.fault
"""

EXAMPLES = r"""
- name: Reset GPU 3
  decaf.gpu.gpu_reset:
    gpu: 3
"""

RETURN = r"""
before:
  description: The node's overrides before the task, as C(overrides.yaml) has them.
  returned: when Decaf is installed
  type: dict
  sample: {version: 1, faults: [{name: reset-required, gpu: 3}]}
after:
  description: The same after it.
  returned: when Decaf is installed
  type: dict
  sample: {version: 1}
"""


from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._host import GPU, ManagedHost, Result
from ..module_utils._module import run_module


def reset(module: AnsibleModule, host: ManagedHost) -> Result:
    return _ctl.change(module, host, "gpu-reset", _ctl.gpu_flag(module), adds=False)


def main() -> None:
    run_module({"gpu": {**GPU, "required": True}}, reset)


if __name__ == "__main__":
    main()
