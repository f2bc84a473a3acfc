"""The lines of a command's output, less what a terminal or a ticket puts around them."""

from __future__ import annotations

import re
from typing import NamedTuple

from decaf_model.base.errors import DecafError, quote

_ESCAPE = re.compile(r"\x1b?\[[0-9;]+m")  # A paste may keep an underline's code, less its escape.
_FENCE = r"```\w*|~~~\w*"
_BEFORE = re.compile(rf"{_FENCE}|.*nvidia-smi.*")
_AFTER = re.compile(rf"{_FENCE}|(\(\S+\) )?(PS |\[\S+ )?\S* ?[$#>%]")


class PastedLine(NamedTuple):
    number: int
    text: str


class Pasted:
    """`lines` has none that is blank. `command` is the prompt line before them, if there is one."""

    def __init__(self, text: str, source: str, command: str) -> None:
        self.source = source
        self.fix = f"give the whole output of `{command}`, and nothing else"
        lines = _plain_lines(text)
        start = _start_of_output(lines)
        self.command = " ".join(line.text for line in lines[:start])
        self.lines = lines[start:]
        while self.lines and _is_closing(self.lines[-1].text):
            self.lines.pop()
        if not self.lines:
            raise DecafError(f"it is empty; {self.fix}", source)

    def error(self, line: PastedLine, cause: str, fix: str = "") -> DecafError:
        """Return an error that names the line, and says how to fix it."""
        return DecafError(f"{cause}; {fix or self.fix}", f"{self.source}:{line.number}")

    def unexpected(self, line: PastedLine) -> DecafError:
        """Return the error for a line that is no part of the command's output."""
        return self.error(line, f"{quote(line.text.strip())} does not belong here")


def _plain_lines(text: str) -> list[PastedLine]:
    """Return the lines that are not blank, without terminal escapes or no-break spaces."""
    lines = []
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        plain = _ESCAPE.sub("", raw).replace("\u00a0", " ").rstrip()
        if plain:
            lines.append(PastedLine(number, plain))
    return lines


def _start_of_output(lines: list[PastedLine]) -> int:
    """Return the index of the first line that is neither a code fence nor the command."""
    for index, line in enumerate(lines):
        if not _BEFORE.fullmatch(line.text.strip()):
            return index
    return 0


def _is_closing(text: str) -> bool:
    """Return whether a line is a code fence or a bare prompt."""
    return len(text) < 200 and bool(_AFTER.fullmatch(text.strip()))
