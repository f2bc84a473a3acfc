#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: supply
short_description: Private. Look for, place or remove files that the controller supplies
description: >-
  The host's side of M(decaf.gpu.toolkit) and M(decaf.gpu.imex_archive), which call it.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  folder:
    description: Where the files belong. The names in the other options are relative to it.
    type: str
    required: true
  look_for:
    description: Paths on the host to report on.
    type: list
    elements: str
    default: []
  sent:
    description: For each name, the temporary file to take it from.
    type: dict
    default: {}
  executable:
    description: Whether those are programs.
    type: bool
    default: false
  remove:
    description: Names to remove.
    type: list
    elements: str
    default: []
  needed_by:
    description: A pattern of files. While one of them mentions O(folder), nothing is removed.
    type: str
"""

EXAMPLES = r"""
- name: Look for a program
  decaf.gpu.supply:
    folder: /usr/local/lib/decaf-toolkit
    look_for: [/usr/bin/nvidia-ctk]
"""

RETURN = r"""
found:
  description: Those of O(look_for) that exist.
  returned: success
  type: list
has:
  description: The SHA-256 of those that are in O(folder), by name.
  returned: success
  type: dict
"""

import glob
import os
import platform
from pathlib import PurePath

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._files import FileChanges, partial_of, remove_empty, write
from ..module_utils._host import ManagedHost, Result, digest_of, read_text, run_module
from ..module_utils._lock import alone

SYSTEM_FOLDERS = ("/", "/opt", "/srv", "/usr", "/usr/local", "/usr/local/lib", "/var", "/var/lib")


def place(module: AnsibleModule, folder: str, changes: FileChanges) -> None:
    for name, source in module.params["sent"].items():
        path = os.path.join(folder, name)
        if (before := digest_of(path)) == (after := digest_of(source)):
            continue
        changes.show(path, before, after)
        if not module.check_mode:
            changes.make_folder(os.path.dirname(path))
            with open(source, "rb") as file:
                write(path, file.read(), 0o755 if module.params["executable"] else 0o644)


def remove(module: AnsibleModule, host: ManagedHost, changes: FileChanges) -> None:
    folder, pattern = module.params["folder"], module.params["needed_by"]
    paths = [f"{folder}/{name}" for name in dict.fromkeys(module.params["remove"])]
    paths += map(partial_of, list(paths))  # Of a run that was cut short.
    paths = [path for path in paths if os.path.exists(host.path(path))]
    users = glob.glob(glob.escape(host.path("")) + pattern) if paths and pattern else []
    if any(folder in (read_text(user) or "") for user in users):
        module.warn(
            f"{folder} stays, as containers still use it; run this again when they are gone"
        )
        return
    for path in paths:
        changes.show(host.path(path), "present\n", None)
        if not module.check_mode:
            os.unlink(host.path(path))
            above = map(str, PurePath(path).parents)
            remove_empty(host.path(x) for x in above if x not in SYSTEM_FOLDERS)


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    folder, changes = module.params["folder"], FileChanges(module)
    with alone(module, host):
        place(module, host.path(folder), changes)
        remove(module, host, changes)
    found = [path for path in module.params["look_for"] if os.path.isfile(host.path(path))]
    inside = [path for path in found if path.startswith(f"{folder}/")]
    return {
        "changed": bool(changes.diff),
        "diff": changes.diff,
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1],
        "found": found,
        "has": {os.path.relpath(path, folder): digest_of(host.path(path)) for path in inside},
    }


def main() -> None:
    options: dict[str, Result] = {
        "folder": {"type": "str", "required": True},
        "look_for": {"type": "list", "elements": "str", "default": []},
        "sent": {"type": "dict", "default": {}},
        "executable": {"type": "bool", "default": False},
        "remove": {"type": "list", "elements": "str", "default": []},
        "needed_by": {"type": "str"},
    }
    run_module(options, converge)


if __name__ == "__main__":
    main()
