# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Start and end a module. It takes spellings that nvml-mock-ctl does and Ansible refuses."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ._host import ROOT_OPTION, ManagedHost, Result, TaskError, message_for

_SWITCHES = {"enabled": True, "disabled": False}


class Module(AnsibleModule):
    """`0x4f` and `1e6` are integers, and a choice may have any case, and `-` for `_`."""

    def _load_params(self) -> None:
        super()._load_params()
        for name, value in self.params.items():
            if name in ("id", "name") and isinstance(value, float):  # 1.10 would become 1.1.
                self.fail_json(msg=f"{name}: YAML read this as the number {value}; quote it")
            self.params[name] = _normalized(value, self.argument_spec.get(name, {}))


def run_module(
    options: dict[str, Result], work: Callable[[AnsibleModule, ManagedHost], Result]
) -> None:
    """Read the task's arguments, do the work, and exit with its result or its error."""
    module = Module(argument_spec={**options, **ROOT_OPTION}, supports_check_mode=True)
    try:
        result = work(module, ManagedHost(module.params["root"]))
    except (TaskError, OSError) as error:
        module.fail_json(msg=message_for(error))
    module.exit_json(**result)


def _normalized(value: Any, option: Result) -> Any:
    """Return a value in Ansible's spelling. What cannot be read stays, for Ansible to refuse."""
    kind = option.get("type")
    if kind == "list" and isinstance(value, (str, int, float, list)):
        element_option = {**option, "type": option.get("elements")}
        return [_normalized(element, element_option) for element in _as_list(value)]
    if kind == "int" and isinstance(value, (str, float)):
        return _as_integer(str(value).strip())
    if kind == "bool" and isinstance(value, str):
        return _SWITCHES.get(value.strip().lower(), value)
    if isinstance(value, str):
        for choice in option.get("choices", ()):
            if _folded(choice) == _folded(value):
                return choice
    return value


def _as_list(value: str | float | list[Any]) -> list[Any]:
    if isinstance(value, str):
        return value.split(",")
    return value if isinstance(value, list) else [value]


def _as_integer(text: str) -> int | str:
    base = 0 if text.lower().startswith(("0x", "0o")) else 10
    with contextlib.suppress(ValueError):
        return int(text, base)
    try:
        number = float(text)
    except ValueError:
        return text
    if not number.is_integer():
        return text
    if text.endswith(".000"):
        # 1.000 is a thousand in much of the world, and ansible-core 2.19 would take it for 1.
        return text.replace(".", ",")
    return int(number)


def _folded(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")
