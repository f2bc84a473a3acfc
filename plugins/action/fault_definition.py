# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Read and check definitions on the controller, where an error can name the file and the line."""

from __future__ import annotations

from ..module_utils._host import ROOT_OPTION, STATE_OPTION, TaskError
from ..plugin_utils._action import Action, Result
from ..plugin_utils._definitions import checked_definitions


class ActionModule(Action):
    argument_spec = {
        "src": {"type": "str"},
        "definitions": {"type": "list", "elements": "dict"},
        "name": {"type": "list", "elements": "str"},
        **STATE_OPTION,
        **ROOT_OPTION,
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        if sum(bool(args[key]) for key in ("src", "definitions", "name")) > 1:
            raise TaskError("give only one of src, definitions and name")
        listed = [args["src"]] if args["src"] else args["definitions"] or []
        definitions = checked_definitions(self, listed, "definitions")
        options = {"definitions": definitions, "name": args["name"] or []}
        options.update(state=args["state"], root=args["root"])
        return dict(self._execute_module(module_args=options, task_vars=task_vars))
