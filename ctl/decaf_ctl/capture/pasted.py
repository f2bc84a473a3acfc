"""The lines of a command's output, less what a terminal or a ticket puts around them."""

from __future__ import annotations

import re
from typing import NamedTuple

from decaf_model.base.errors import DecafError, quote

_ESCAPE = re.compile(r"\x1b?\[[0-9;]+m")  # A paste may keep an underline's code, less its escape.
_FENCE = r"```\w*|~~~\w*"
_BEFORE = re.compile(rf"{_FENCE}|.*nvidia-smi.*")
_AFTER = re.compile(rf"{_FENCE}|(\(\S+\) )?(PS |\[\S+ )?\S* ?[$#>%]")


class Line(NamedTuple):
    number: int
    text: str


class Pasted:
    """`lines` has none that is blank. `command` is the prompt line before them, if there is one."""

    def __init__(self, text: str, source: str, command: str) -> None:
        self.source, self.fix = source, f"give the whole output of `{command}`, and nothing else"
        plain = (_ESCAPE.sub("", x).replace("\u00a0", " ") for x in re.split(r"\r\n|\r|\n", text))
        lines = [Line(n, x.rstrip()) for n, x in enumerate(plain, 1) if x.strip()]
        start = next((n for n, x in enumerate(lines) if not _BEFORE.fullmatch(x.text.strip())), 0)
        self.command = " ".join(line.text for line in lines[:start])
        self.lines = lines[start:]
        while self.lines and _is_closing(self.lines[-1].text):
            self.lines.pop()
        if not self.lines:
            raise DecafError(f"it is empty; {self.fix}", source)

    def error(self, line: Line, cause: str, fix: str = "") -> DecafError:
        return DecafError(f"{cause}; {fix or self.fix}", f"{self.source}:{line.number}")

    def foreign(self, line: Line) -> DecafError:
        return self.error(line, f"{quote(line.text.strip())} does not belong here")


def _is_closing(text: str) -> bool:
    return len(text) < 200 and bool(_AFTER.fullmatch(text.strip()))
