# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Refuse the variables that Ansible would ignore or misread, before any host changes."""

from __future__ import annotations

from ansible.errors import AnsibleError, AnsibleFilterError, AnsibleUndefinedVariable

from ..module_utils._host import TaskError
from ..plugin_utils import _command_line, _inject, _playbooks, _variable_names
from ..plugin_utils._action import Action, Result

BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off", "1", "0")
SPECIAL_TAGS = ("all", "always", "tagged", "untagged")


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {
        "playbook": {"type": "str", "choices": list(_playbooks.PLAYBOOKS)},
        "role": {"type": "str", "choices": list(_playbooks.ROLES)},
    }

    def act(self, args: Result, task_vars: Result) -> Result:
        if args["role"]:
            variables = {name: value for name, value in task_vars.items() if name != "vars"}
            _variable_names.refuse_misspelt([variables], _playbooks.role_variables(args["role"]))
        if args["playbook"]:
            self._check_playbook(args["playbook"], task_vars)
        return {"changed": False}

    def _check_playbook(self, playbook: str, task_vars: Result) -> None:
        """Check every host of the play, those of later batches too."""
        play = {**self._task.get_play().get_vars(), **self._task.get_variable_manager().extra_vars}
        hosts = dict.fromkeys(
            [task_vars["inventory_hostname"], *task_vars["ansible_play_hosts_all"]]
        )
        inventory = {host: task_vars["hostvars"].raw_get(host) for host in hosts}
        scopes = {host: {**variables, **play} for host, variables in inventory.items()}

        _variable_names.refuse_misspelt(scopes.values(), _playbooks.variables_of(playbook))
        named_playbooks = _command_line.playbooks()
        if named_playbooks:
            _variable_names.refuse_unused(scopes.values(), named_playbooks)
            _refuse_unknown_tags(task_vars["ansible_run_tags"], named_playbooks)
        _variable_names.refuse_misplaced(inventory, play, playbook)

        names = list(_playbooks.PLAYBOOKS[playbook])
        values = {}
        for host, variables in scopes.items():
            values[host] = self._checked_values(names, variables, task_vars)
            # The first host has spoken for the others.
            names = [name for name in names if name not in _playbooks.FLEET_WIDE]
        if playbook == "inject":
            _check_faults(values)

    def _checked_values(self, names: list[str], variables: Result, task_vars: Result) -> Result:
        """Return what those of the names that one host has come to, once templated."""
        templar = self._templar.copy_with_new_env(available_variables={**task_vars, **variables})
        values = {}
        for name in names:
            if name not in variables:
                continue
            try:
                value = templar.template(variables[name])
            except AnsibleUndefinedVariable as error:
                # The playbook's default() would take that for a variable that is not set.
                raise TaskError(f"{name}: {error.message}") from None
            except AnsibleError:
                continue  # It is omitted, or the task that uses it will report the error.
            _check_value(name, value)
            values[name] = value
        return values


def _check_value(name: str, value: object) -> None:
    is_empty = value is None or (isinstance(value, str) and not value.strip())
    if name == "decaf_gpu" and value == []:
        is_empty = True
    if is_empty and name not in _playbooks.MAY_BE_EMPTY:
        raise TaskError(f"{name} is empty; give it a value, or leave it out")
    if name in _playbooks.BOOLEANS and str(value).lower() not in BOOLEAN_WORDS:
        raise TaskError(f"{name}: expected true or false, got {str(value)!r}")


def _check_faults(values: dict[str, Result]) -> None:
    """Fail unless some host has a fault, and every host's variables agree with each other."""
    targets = [host for host in values if values[host].keys() & _inject.FAULT_SOURCES]
    if not targets:
        raise TaskError(
            "Nothing to inject. Set decaf_faults,"
            " or try -e decaf_gpu=0 -e decaf_fault=fallen-off-bus."
        )
    for host in targets:
        try:
            _inject.fault_list(values[host])
        except AnsibleFilterError as error:
            raise TaskError(f"{host}: {error.message}") from None


def _refuse_unknown_tags(tags: list[str], playbooks: set[str]) -> None:
    valid = _playbooks.ROLES if "site" in playbooks else ()
    for tag in tags:
        if tag not in (*valid, *SPECIAL_TAGS):
            fix = f"the tags are {', '.join(valid)}" if valid else "only playbook site has tags"
            raise TaskError(f"no task has the tag {tag!r}; {fix}")
