# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Turn the variables of playbook inject into the list that module faults takes."""

from __future__ import annotations

from collections.abc import Mapping

import yaml
from ansible.errors import AnsibleFilterError

from ..module_utils._host import Result

VARIABLES = ("decaf_faults", "decaf_fault", "decaf_gpu", "decaf_mode", "decaf_xid")
EXAMPLE = "write a list such as [{name: overheat, gpu: 0}], or name one fault with decaf_fault"


def fault_list(given: Result) -> list[Result]:
    listed, name, gpu, mode, xid = map(given.get, VARIABLES)
    if (listed, name, gpu) == (None, None, None):
        raise AnsibleFilterError(
            f"decaf_faults, decaf_fault and decaf_gpu have no value; {EXAMPLE}"
        )
    faults = _entries(listed)
    if name is None:
        failure = {"gpu": gpu, "mode": "lost" if mode is None else mode, "xid": xid or 0}
        return faults if gpu is None else [*faults, failure]
    if (mode, xid) != (None, None):
        raise AnsibleFilterError(
            "decaf_fault has its own effects and Xids; leave out decaf_mode and decaf_xid,"
            " or list several faults in decaf_faults"
        )
    return [*faults, {"name": name, "gpu": gpu}]


def _entries(listed: object) -> list[Result]:
    if listed is None:
        return []
    try:
        value = yaml.safe_load(str(listed)) if isinstance(listed, str) else listed
    except yaml.YAMLError:
        value = None
    entries = [value] if isinstance(value, Mapping) else value
    if not isinstance(entries, list) or not all(isinstance(x, Mapping) for x in entries):
        raise AnsibleFilterError(f"decaf_faults: got {str(listed)[:80]!r}; {EXAMPLE}")
    return [dict(entry) for entry in entries]
