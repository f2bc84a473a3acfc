# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
name: host_results
short_description: Private. Gather what a task registered on each host of the play
description: A host that failed earlier in the run, and so missed the task, gets a failed result.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.3.0
positional: hosts, active_hosts
options:
  _input:
    description: The results, in the order of O(active_hosts).
    type: list
    elements: dict
    required: true
  hosts:
    description: C(ansible_play_hosts_all).
    type: list
    elements: str
    required: true
  active_hosts:
    description: C(ansible_play_hosts).
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Show every host's result
  ansible.builtin.debug:
    msg: >-
      {{ ansible_play_hosts | map('extract', hostvars, 'node')
         | decaf.gpu.host_results(ansible_play_hosts_all, ansible_play_hosts) }}
"""

RETURN = r"""
_value:
  description: The results, by host name.
  type: dict
"""

from collections.abc import Callable, Iterable

MISSED = {"failed": True, "msg": "it failed, or was unreachable, earlier in this run"}


def host_results(
    results: Iterable[object], hosts: list[str], active_hosts: list[str]
) -> dict[str, object]:
    by_host = dict(zip(active_hosts, results))
    return {host: by_host.get(host, MISSED) for host in hosts}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"host_results": host_results}
