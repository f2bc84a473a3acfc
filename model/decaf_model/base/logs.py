"""Log lines on standard error, as JSON or plain text."""

from __future__ import annotations

import json
import logging
import time

from decaf_model.base.errors import one_line

log = logging.getLogger("decaf")
LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        line = {
            "time": f"{second}.{int(record.msecs):03}Z",
            "level": record.levelname.replace("WARNING", "WARN"),
            "msg": super().format(record),
        }
        return json.dumps(line) if self._as_json else one_line(" ".join(line.values()))


def configure(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style))
    log.addHandler(handler)
    log.setLevel(LEVELS[level])


class Problems:
    """What is wrong now, by topic. Each is logged when it comes and when it goes."""

    def __init__(self, level: int = logging.ERROR) -> None:
        self.current: dict[str, str] = {}
        self._level = level

    def report(self, topic: str, problem: str | None) -> None:
        if (problem or None) == self.current.get(topic):
            return
        # A new dictionary each time, as the probes read it from other threads.
        others = {name: text for name, text in self.current.items() if name != topic}
        self.current = {**others, topic: problem} if problem else others
        if problem:
            log.log(self._level, "%s: %s", topic, problem)
        else:
            log.info("%s: well again", topic)

    def __str__(self) -> str:
        return "; ".join(f"{topic}: {problem}" for topic, problem in self.current.items())
