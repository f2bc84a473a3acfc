"""Read a plainly written change without click, whose import costs more than the change itself.

It takes only a complete command line with nothing repeated or unknown, and reads that as click
does. All others are click's, so that help and every usage error come from one place.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from decaf_ctl.change_syntax import CHANGES, OptionSyntax, Syntax
from decaf_ctl.session import Session

# Their keys are attributes of the Session.
_GLOBAL_FLAGS = (
    OptionSyntax("--config", "PROFILE", ""),
    OptionSyntax("--file", "PATH", ""),
    OptionSyntax("--json", None, ""),
    OptionSyntax("--dry-run", None, ""),
)
Values = dict[str, object]


def read(arguments: Sequence[str], session: Session) -> tuple[Syntax, Values] | None:
    """Return a change and its values, and give the session its flags. None leaves it to click."""
    words = list(arguments)
    values: Values = {}
    flags = {flag.name: flag for flag in _GLOBAL_FLAGS}
    while words and words[0].startswith("-"):
        if not _take_flag(words, flags, values):
            return None
    syntax = _take_command(words)
    if not syntax:
        return None

    own_flags = [syntax.target, *syntax.flags]
    flags.update({flag.name: flag for flag in own_flags})
    operands = []
    while words:
        if not words[0].startswith("-"):
            operands.append(words.pop(0))
        elif not _take_flag(words, flags, values):
            return None
    lacks_a_flag = any(flag.required and flag.key not in values for flag in own_flags)
    if lacks_a_flag or not _take_operands(syntax, operands, values):
        return None

    for flag in _GLOBAL_FLAGS:
        if flag.key in values:
            setattr(session, flag.key, values.pop(flag.key))
    return syntax, values


def _take_command(words: list[str]) -> Syntax | None:
    for length in (1, 2):
        name = " ".join(words[:length])
        if name in CHANGES and name.split() == words[:length]:
            del words[:length]
            return CHANGES[name]
    return None


def _take_flag(words: list[str], flags: Mapping[str, OptionSyntax], values: Values) -> bool:
    """Move the first option from `words` to `values`, and return whether it was plainly written."""
    name, equals, value = words.pop(0).partition("=")
    flag = flags.get(name)
    if not flag or flag.key in values:
        return False
    if flag.metavar is None:
        values[flag.key] = True
        return not equals
    if not equals and words:
        value = words.pop(0)
    values[flag.key] = value
    return bool(value) and not value.startswith("-")


def _take_operands(syntax: Syntax, operands: list[str], values: Values) -> bool:
    """Put the operands into `values`, and return whether there are as many as it takes."""
    operand = syntax.operand
    if not operand:
        return not operands
    if not operands:
        return not operand.required
    values[operand.key] = tuple(operands) if operand.many else operands[0]
    return operand.many or len(operands) == 1
