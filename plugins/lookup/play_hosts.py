# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
name: play_hosts
short_description: Private. Check the host pattern of a playbook, and return it
description: >-
  Ansible skips a play whose pattern matches no host, and passes over a part of a pattern that
  matches none. This fails in either case, for the pattern and for C(--limit).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.3.0
options:
  _terms:
    description: The pattern. The default is that of C(decaf_hosts), or else V(all).
    type: str
"""

EXAMPLES = r"""
- name: Run on some hosts, and on no fewer
  hosts: "{{ lookup('decaf.gpu.play_hosts') }}"
  tasks: []
"""

RETURN = r"""
_raw:
  description: The parts of the pattern.
  type: list
  elements: str
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.inventory.manager import InventoryManager, split_host_pattern
from ansible.plugins.lookup import LookupBase

from ..plugin_utils import _command_line


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Mapping[str, Any], **kwargs: object) -> list[str]:
        pattern = terms or self._templar.template(variables.get("decaf_hosts", "all"))
        parts: list[str] = [] if pattern is None else split_host_pattern(pattern)
        if not parts:
            raise AnsibleLookupError("decaf_hosts is empty; give it a value, or leave it out")
        if not _command_line.runs_no_task():
            self._check(parts, variables["groups"], variables.get("ansible_limit"))
        return parts

    def _check(self, parts: list[str], groups: Mapping[str, list[str]], limit: str | None) -> None:
        inventory = InventoryManager(self._loader, parse=False)
        for group, hosts in groups.items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        for part in parts:
            _refuse_unknown(inventory, part, "decaf_hosts")
        if not inventory.get_hosts(parts):
            fix = "check decaf_hosts" if groups["all"] else "name an inventory with -i"
            raise AnsibleLookupError(f"{','.join(parts)!r} matches no host; {fix}")
        # In a user's own playbook, the limit may be meant for its other plays.
        if limit is None or not _command_line.playbooks():
            return
        limit_parts = _parts_of_limit(limit)
        for part in limit_parts:
            _refuse_unknown(inventory, part, "--limit")
        inventory.subset(limit)
        if not limit_parts or not inventory.get_hosts(parts):
            raise AnsibleLookupError(f"--limit {limit!r} leaves no host of {','.join(parts)!r}")


def _parts_of_limit(limit: str) -> list[str]:
    parts = []
    for part in split_host_pattern(limit):
        if part.startswith("@"):
            parts += Path(part[1:]).read_text().split()
        else:
            parts.append(part)
    return parts


def _refuse_unknown(inventory: InventoryManager, part: str, source: str) -> None:
    """Fail unless a part of a pattern names some host, or a group, which may be empty."""
    name = part.lstrip("!&")
    if name not in inventory.groups and not inventory.get_hosts(name):
        raise AnsibleLookupError(f"{source}: the inventory has no host or group {name!r}")
