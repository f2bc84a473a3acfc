"""One run of the ctl: its global flags, its warnings, and the two forms of output."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable

from decaf_ctl.node import NodeFolder
from decaf_ctl.outcome import ChangeOutcome
from decaf_model.base import document, files
from decaf_model.base.errors import DecafError, one_line
from decaf_model.base.tree import Tree
from decaf_model.changes.batch import Batch

PROGRAM = "nvml-mock-ctl"
COMPLETE = "_NVML_MOCK_CTL_COMPLETE"


class Session:
    """One run of the ctl, with the flags that work before the command's name and after it."""

    def __init__(self) -> None:
        self.config: str | None = None
        self.file: str | None = None
        self.json = False
        self.dry_run = False
        self.lenient = False
        self.warnings: list[str] = []

    def warn(self, message: str) -> None:
        if one_line(message) not in self.warnings:
            self.warnings.append(one_line(message))

    def node(self) -> NodeFolder:
        return NodeFolder(self.config, self.file, self.warn, lenient=self.lenient)

    def read_document(self, source: str) -> tuple[document.Item, str]:
        """Parse a file, or for - standard input. Return it with its name for errors."""
        if source == "-":
            source, data = "standard input", sys.stdin.buffer.read(files.MAX_BYTES + 1)
        else:
            data = files.read_bytes(source)
        return document.parse(data, source, self.warn), source

    def change(self, batch: Batch) -> None:
        self.show_change(self.node().change(batch, dry_run=self.dry_run))

    def show_change(self, outcome: ChangeOutcome) -> None:
        self.show(outcome.to_json(), lambda: outcome.to_text(dry_run=self.dry_run))

    def show(self, data: Tree, text: Callable[[], str]) -> None:
        if self.json:
            print(json.dumps({**data, "warnings": self.warnings}), flush=True)
        else:
            self.flush_warnings()
            print(text().rstrip("\n"), flush=True)

    def flush_warnings(self) -> None:
        while self.warnings:
            print(f"{PROGRAM}: warning: {self.warnings.pop(0)}", file=sys.stderr, flush=True)

    def fail(self, error: DecafError) -> None:
        print(f"{PROGRAM}: {error}", file=sys.stderr, flush=True)
        if self.json:
            print(json.dumps({"error": error.cause, "where": error.where}), flush=True)
