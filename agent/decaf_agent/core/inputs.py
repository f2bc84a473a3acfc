"""The files that say what the node should be, and whether they have changed."""

from __future__ import annotations

import hashlib
import os
from typing import NamedTuple

import psutil

from decaf_model import definitions
from decaf_model.base import document, files
from decaf_model.base.kinds import Reader
from decaf_model.base.logs import log
from decaf_model.base.tree import Tree
from decaf_model.spec import profile, topology
from decaf_model.spec.agent_settings import AgentSettings
from decaf_model.spec.formats import DRIVER_VERSION
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve


class DesiredState(NamedTuple):
    name: str
    profile: Tree
    config: bytes
    topology: bytes | None
    staged_driver: str | None
    faults: bytes | None


class Inputs:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._host = HostFacts.from_environment(os.environ, psutil.cpu_count())
        self.digests: dict[str, str] = {}

    @property
    def changed(self) -> bool:
        """Whether any byte differs from when `read` last ran."""
        return any(_digest(path) != digest for path, digest in self.digests.items())

    def read(self) -> DesiredState:
        """Raises if a document is bad. Either way `digests` has the files that were tried."""
        settings = self._settings
        named = settings.config, settings.topology, settings.staged_driver, settings.faults
        given = [path for path in named if path and not profile.is_builtin(path)]
        # Taken before reading, so that an edit made meanwhile still counts as a change.
        before = {path: _digest(path) for path in (*given, *self.digests)}
        seen: list[str] = []
        try:
            return self._read(seen)
        finally:
            used = [*given, *(path for path in seen if not path.startswith(profile.FOLDER))]
            self.digests = {path: before.get(path) or _digest(path) for path in used}

    def _read(self, seen: list[str]) -> DesiredState:
        config, placed = self._settings.config, self._settings.topology
        lenient = self._settings.ignore_unknown_keys
        loaded = profile.load(config, log.warning, lenient=lenient, seen=seen)
        text = files.read_optional(placed) if placed else None
        places = topology.placements(text or b"", placed, log.warning, lenient=lenient)
        fabric = places.get(self._host.name)
        resolved = resolve(loaded, self._host, config, fabric)
        dumped = document.dump(resolved).encode()
        return DesiredState(
            self._host.name, resolved, dumped, text, self._staged_driver(), self._faults()
        )

    def _faults(self) -> bytes | None:
        """Return users' own faults, as the node keeps them."""
        path = self._settings.faults
        data = files.read_optional(path) if path else None
        if data is None:
            return None
        from decaf_model.faults import format

        return definitions.encode(definitions.records_of(format.parse_own(data, path, log.warning)))

    def _staged_driver(self) -> str | None:
        path = self._settings.staged_driver
        item = document.parse((path and files.read_optional(path)) or b"", path, log.warning)
        return None if item.value is None else DRIVER_VERSION.read(item, "", Reader(path))


def _digest(path: str) -> str:
    try:
        return hashlib.sha256(files.read_bytes(path)).hexdigest()
    except OSError as error:
        return type(error).__name__
