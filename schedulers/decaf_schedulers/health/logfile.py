"""A log file that rotates by size, and whose old parts go by count and by age."""

from __future__ import annotations

import glob
import logging
import os
import time
from logging.handlers import RotatingFileHandler

from decaf_model.base import files

MAX_BYTES = 20 << 20
LEVELS = {
    -1: logging.DEBUG,
    0: logging.INFO,
    1: logging.WARNING,
    2: logging.ERROR,
    3: logging.CRITICAL,
}


class LogFile(RotatingFileHandler):
    def __init__(self, path: str, days: int, backups: int) -> None:
        files.make_folder(os.path.dirname(os.path.abspath(path)))
        super().__init__(path, maxBytes=MAX_BYTES, backupCount=backups, encoding="utf-8")
        self.setFormatter(logging.Formatter("[%(levelname)s] %(asctime)s %(message)s"))
        self._days = days

    def prune(self) -> None:
        """Remove the rotated parts that are too old or too many."""
        for path in glob.glob(f"{glob.escape(self.baseFilename)}.*"):
            number = path.rpartition(".")[2]
            is_old = os.path.getmtime(path) < time.time() - self._days * 86400
            if number.isdecimal() and (is_old or int(number) > self.backupCount):
                files.remove(path)
