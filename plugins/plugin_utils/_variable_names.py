# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Refuse the variables that a playbook or a role would ignore."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping

from ..module_utils._host import Result, TaskError
from . import _command_line, _misspelling, _playbooks

IF_YOURS = f"if it is your own, list it in {_playbooks.OWN_VARIABLES}"


def refuse_misspelt(scopes: Collection[Result], read: Collection[str]) -> None:
    """Fail on a name, from any source, that is a misspelling of one of those in `read`."""
    names: set[str] = set()
    for variables in scopes:
        names.update(name for name in variables if not _misspelling.is_registered(variables[name]))
    names -= _playbooks.all_variables()
    for role in _playbooks.ROLES:
        names -= set(_playbooks.role_variables(role, "vars"))
    suspects = {}
    for name in sorted(map(str, names)):
        matches = _misspelling.meant_by(name, read)
        if matches:
            suspects[name] = matches[0]
    users_names = _misspelling.used_by_user(scopes) if suspects else set()
    for name, meant in suspects.items():
        if name not in users_names:
            raise TaskError(f"{name} is no variable of Decaf's; write {meant}, or {IF_YOURS}")


def refuse_unused(scopes: Collection[Result], playbooks: Collection[str]) -> None:
    """Fail on a variable that was typed after -e, and that none of these playbooks would use."""
    typed = _command_line.typed_variables()
    if _command_line.STRAY_WORDS in typed:
        raise TaskError("-e has a word that is not NAME=VALUE; quote a value that has spaces")
    defined = set().union(*scopes)
    mistakes = {}
    for name in sorted(typed):
        mistake = _why_unused(name, playbooks, defined)
        if mistake:
            mistakes[name] = mistake
    users_names = _misspelling.used_by_user(scopes) if mistakes else set()
    for name, mistake in mistakes.items():
        if name not in users_names:
            raise TaskError(mistake)


def refuse_misplaced(inventory: Mapping[str, Result], play: Result, playbook: str) -> None:
    """Fail on a variable that is set for a host, but that the playbook reads from elsewhere."""
    first_host, first_variables = next(iter(inventory.items()))
    for name in _playbooks.PLAYBOOKS[playbook]:
        if name in play:
            continue
        for host, variables in inventory.items():
            if name not in variables:
                continue
            if name in _playbooks.PLAY_KEYWORDS:
                raise TaskError(
                    f"{name} is set for {host}, but Ansible reads it before it looks at any host;"
                    " give it with -e, or in the vars of import_playbook"
                )
            if name in _playbooks.FLEET_WIDE and variables[name] != first_variables.get(name):
                raise TaskError(
                    f"{name} holds for the whole play, but {first_host} and {host} differ in it;"
                    " give it with -e, or set it for the group all"
                )


def _why_unused(name: str, playbooks: Collection[str], defined: set[str]) -> str | None:
    readers = [playbook for playbook in playbooks if name in _playbooks.variables_of(playbook)]
    if readers:
        return _missing_companion(name, readers, defined)
    running = " or ".join(sorted(playbooks))
    for other in _playbooks.PLAYBOOKS:
        if name in _playbooks.variables_of(other):
            return f"playbook {running} would ignore {name}, which is for {other}; leave it out"
    read = set().union(*map(_playbooks.variables_of, playbooks))
    prefix, rest = _misspelling.split(name)
    if prefix:
        (nearest,) = difflib.get_close_matches(name.lower(), read, n=1, cutoff=0)
        return f"{name} is no variable of Decaf's; the nearest is {nearest}, or {IF_YOURS}"
    for valid in sorted(read):  # gpu, for decaf_gpu
        if rest.removesuffix("s") == _misspelling.split(valid)[1].removesuffix("s"):
            return f"{name} is no variable of Decaf's; write {valid}, or {IF_YOURS}"
    return None


def _missing_companion(name: str, readers: list[str], defined: set[str]) -> str | None:
    for playbook in readers:
        companions = _playbooks.companions_of(name, playbook)
        if not companions or defined.intersection(companions):
            return None
    return f"{name} does nothing without {' or '.join(companions)}; set that, or leave it out"
