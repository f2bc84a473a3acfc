"""The journal's old files, which are kept compressed beside it."""

from __future__ import annotations

import contextlib
import os
import re
import zlib
from typing import NamedTuple

from decaf_model.base import files

KEPT_RECORDS = 1_000_000


class ArchivedFile(NamedTuple):
    """`number` counts the files, and `last_sequence` is that of the file's last record."""

    number: int
    last_sequence: int
    path: str

    def read(self) -> bytes | None:
        """Return its lines, or None if it is damaged or has gone."""
        import gzip

        try:
            with gzip.open(self.path) as file:
                return file.read()
        except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
            return None


class Archive:
    def __init__(self, journal_path: str) -> None:
        self._journal_path = journal_path

    def files(self) -> list[ArchivedFile]:
        """Return the files, oldest first."""
        folder, journal_name = os.path.split(self._journal_path)
        pattern = re.compile(rf"{re.escape(journal_name)}\.([0-9]+)-([0-9]+)\.gz")
        archived = []
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(folder or "."):
                match = pattern.fullmatch(name)
                if match:
                    path = os.path.join(folder, name)
                    archived.append(ArchivedFile(int(match[1]), int(match[2]), path))
        return sorted(archived)

    def add(self, lines: bytes, last_sequence: int) -> None:
        """Keep a file's lines, and delete the files that the last KEPT_RECORDS do not need."""
        import gzip

        archived = self.files()
        if archived and archived[-1].read() == lines:
            return  # A writer was killed after it had done this.
        number = archived[-1].number + 1 if archived else 1
        path = f"{self._journal_path}.{number:06}-{last_sequence}.gz"
        files.write(path, gzip.compress(lines, compresslevel=3))
        for file in archived:
            if last_sequence - file.last_sequence < KEPT_RECORDS:
                break
            files.remove(file.path)
