# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Report misspelt variables, which Ansible would ignore."""

from __future__ import annotations

import difflib
import re

from ..module_utils._host import Failure
from ..plugin_utils import _inject
from ..plugin_utils._action import Action, Result
from ..plugin_utils._source import ROOT

PLAYBOOKS = ROOT / "playbooks"
PREFIX = "decaf_"
FALLEN_OFF_THE_BUS = "79"


def _nearest_to_misspelt(names: set[str]) -> dict[str, str]:
    """A name that is like none of Decaf's is taken for the user's own."""
    text = "".join(
        path.read_text() for path in (*PLAYBOOKS.glob("*.yml"), *PLAYBOOKS.glob("vars/*.yml"))
    )
    known = set(re.findall(rf"\b{PREFIX}(\w+)", text))
    inputs = sorted(known - set(re.findall(rf"register: {PREFIX}(\w+)", text)))
    return {
        name: PREFIX + near
        for name in sorted(names)
        if (word := name[len(PREFIX) :]) not in known
        for near in difflib.get_close_matches(word.lower(), inputs, n=1)
    }


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {"inject": {"type": "bool", "default": False}}

    def act(self, args: Result, task_vars: Result) -> Result:
        hosts = [task_vars["hostvars"][name] for name in task_vars["ansible_play_hosts_all"]]
        names = [{x for x in own if x.lower().startswith(PREFIX)} for own in (task_vars, *hosts)]
        misspelt = _nearest_to_misspelt(set().union(*names))
        for name, near in misspelt.items():
            self._display.warning(f"{name} is no variable of Decaf's; the nearest is {near}")
        if args["inject"]:
            self._check_inject(list(zip((task_vars, *hosts), names)), misspelt)
        return {"changed": False}

    def _check_inject(
        self, scopes: list[tuple[Result, set[str]]], misspelt: dict[str, str]
    ) -> None:
        if all(
            names.isdisjoint(("decaf_faults", "decaf_fault", "decaf_gpu")) for _own, names in scopes
        ):
            raise Failure(
                "Nothing to inject. Set decaf_faults, or try -e decaf_gpu=0 -e decaf_xid=79."
            )
        for own, names in scopes:
            if "decaf_gpu" not in names or names & {"decaf_fault", "decaf_mode"}:
                continue
            for name in sorted(names & misspelt.keys()):
                if (near := misspelt[name]) in set(_inject.VARIABLES) - names:
                    raise Failure(f"{name} is ignored, so the GPU would be lost; write {near}")
            if "decaf_xid" in names and str(own["decaf_xid"]) != FALLEN_OFF_THE_BUS:
                self._display.warning(
                    "decaf_mode defaults to lost, so the GPU is lost too. To send only an Xid, give"
                    " decaf_faults=[{kind: xid, gpu: 0, code: 13}] in place of decaf_gpu."
                )
