# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Accept the spellings that nvml-mock-ctl takes and Ansible's own type checks refuse."""

from __future__ import annotations

import contextlib
from typing import Any

from ansible.module_utils.basic import AnsibleModule

_SWITCHES = {"enabled": True, "disabled": False}


class Module(AnsibleModule):
    """`0x4f` and `1e6` are integers, and a choice may have any case, and `-` for `_`."""

    def _load_params(self) -> None:
        super()._load_params()
        for name, value in self.params.items():
            if name in ("id", "name") and isinstance(value, float):  # 1.10 would become 1.1.
                self.fail_json(msg=f"{name}: YAML read this as the number {value}; quote it")
            self.params[name] = _respelt(value, self.argument_spec.get(name, {}))


def _respelt(value: Any, option: dict[str, Any]) -> Any:
    """What cannot be read stays as it is, for Ansible to refuse."""
    kind = option.get("type")
    if kind == "list" and isinstance(value, (str, int, float, list)):
        element = {**option, "type": option.get("elements")}
        items = value.split(",") if isinstance(value, str) else value
        return [_respelt(x, element) for x in (items if isinstance(items, list) else [items])]
    if kind == "int" and isinstance(value, (str, float)):
        return _integer(str(value).strip())
    if kind == "bool" and isinstance(value, str):
        return _SWITCHES.get(value.strip().lower(), value)
    if "choices" in option and isinstance(value, str):
        return {_folded(x): x for x in option["choices"]}.get(_folded(value), value)
    return value


def _integer(text: str) -> int | str:
    with contextlib.suppress(ValueError):
        return int(text, 0 if text[:2].lower() in ("0x", "0o") else 10)
    with contextlib.suppress(ValueError):
        # 1.000 is a thousand in much of the world, and ansible-core 2.19 would take it for 1.
        if float(text).is_integer():
            return text.replace(".", ",") if text.endswith(".000") else int(float(text))
    return text


def _folded(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")
