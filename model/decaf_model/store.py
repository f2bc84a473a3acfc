"""A node's config folder: config.yaml, overrides.yaml and the state file, kept in step.

The state file also carries a `node` for the next writer, so that it need not parse any YAML:

    name, profile     the node's name and its resolved profile
    overrides         the overrides in force
    config_stamp      a checksum of the config.yaml that was staged with the profile, if one was
    overrides_stamp   the same for overrides.yaml
    loaded            False once the agent has stopped, so that new clients find no driver
    follow_dev        whether clients list only the GPUs that their /dev has
    fabric_ready      False until the fabric manager's init delay is over
    ib_mode           the InfiniBand tier that is simulated
    driver            what NVML setters have set; see settings.py
    unsaved           a setter or a timer has changed the overrides, but not yet their file
    timers            see faults/timing.py
    in_force          see journal.py
    history           see state/history.py
"""

from __future__ import annotations

import contextlib
import errno
import os
import zlib
from collections.abc import Mapping

from decaf_model import journal
from decaf_model.base import files, locks
from decaf_model.base.errors import DecafError, Warn, describe
from decaf_model.base.tree import Tree
from decaf_model.changes import settings, timing
from decaf_model.spec import overrides
from decaf_model.statefile import compiler, history, statefile

DRIVER_ROOT = "/var/lib/nvml-mock/driver"
CONFIG_NAME = "config.yaml"
OVERRIDES_NAME = "overrides.yaml"
LOCK_TIMEOUT = 10.0
_NO_OVERRIDES = overrides.dump(overrides.tidy({}))


class Store:
    def __init__(self, config: str, overrides_path: str, warn: Warn) -> None:
        self.config, self.overrides_path, self.warn = config, overrides_path, warn
        folder, name = os.path.split(overrides_path)
        # native/nvml/locate.c has the same rule.
        usual = name == OVERRIDES_NAME
        self.state = os.path.join(folder, "state.bin" if usual else f"{name}.state")
        self.journal = os.path.join(folder, "journal.jsonl" if usual else f"{name}.journal")
        self.lock = f"{overrides_path}.lock"
        self._compiler = compiler.Compiler()

    @classmethod
    def in_folder(cls, folder: str, warn: Warn) -> Store:
        return cls(os.path.join(folder, CONFIG_NAME), os.path.join(folder, OVERRIDES_NAME), warn)

    def locked(self, timeout: float | None = None) -> contextlib.AbstractContextManager[None]:
        """With no timeout, it waits for as long as other writers get on."""
        limit = LOCK_TIMEOUT if timeout is None else timeout
        return locks.locked(self.lock, limit, patient=timeout is None)

    def published(self) -> Tree:
        """The node as clients see it, or nothing."""
        try:
            return statefile.read(self.state) or {}
        except statefile.DamagedError as error:
            self.warn(f"{error}; the next publish rebuilds it")
            return {}

    def has_config_of(self, node: Tree) -> bool:
        text = files.read_optional(self.config)
        return text is not None and node.get("config_stamp") == _stamp(text)

    def read_overrides(self, node: Tree) -> Tree:
        """The node with the overrides that the file has now."""
        text = files.read_optional(self.overrides_path) or b""
        if node.get("overrides_stamp") == _stamp(text):
            return node
        buckets = overrides.parse(text, self.overrides_path)
        try:
            settings.check_layouts(node["profile"], buckets)
            for entry in buckets.get("faults", ()):
                index = entry["gpu"] if isinstance(entry["gpu"], int) else 0
                is_new = entry not in node.get("overrides", {}).get("faults", ())
                if is_new and index < len(node["profile"]["devices"]):
                    gpu = overrides.layered(node["profile"], buckets, index)
                    if reason := overrides.why_not(node["profile"], gpu, entry):
                        raise DecafError(reason)
        except DecafError as error:
            raise DecafError(error.cause, self.overrides_path) from None
        return journal.noted(with_overrides(node, buckets, text), "edit")

    def is_behind(self, node: Tree) -> bool:
        """Whether a publish has work to do, though nothing new is asked."""
        return "unlogged" in node or timing.is_due(node) or self._may_save(node)

    def _may_save(self, node: Tree) -> bool:
        """An edit that was refused is still its author's, so nothing is written over it."""
        if not node.get("unsaved"):
            return False
        text = files.read_optional(self.overrides_path) or b""
        return bool(node.get("overrides_stamp") == _stamp(text))

    def publish(self, node: Tree, write: Mapping[str, bytes | None], *, save: bool = False) -> Tree:
        """Show `node` to clients, and write or (for None) delete the files that go with it.

        With `save`, its overrides replace whatever overrides.yaml has.
        """
        node = timing.advance(settings.current(node))
        if save or self._may_save(node):
            text = overrides.dump(node["overrides"])
            if len(text) > files.MAX_BYTES:
                raise DecafError("the overrides would pass their limit of 4 MiB; set less")
            if self.overrides_path in write and overrides.is_empty(node["overrides"]):
                text = b""
            node = with_overrides(node, node["overrides"], text)
            write = {**write, self.overrides_path: text or None}
        node = dict(node)
        unlogged = node.pop("unlogged", [])
        past = history.History(node.get("history", {}), history.now())
        for record in unlogged:
            if record["event"] != journal.CLEARED and ":" not in record["fault"]:
                past.announce(record)
        records = self._compiler.run(node, past)
        node["history"] = past.export()
        with statefile.publishing(self.state, statefile.snapshot(records, node)):
            for path, data in write.items():
                if data is None:
                    files.remove(path)
                else:
                    self._write(path, data)
            self._log(unlogged)
        return node

    def restart(self, node: Tree, write: Mapping[str, bytes | None]) -> Tree:
        """Publish the node as a driver reload leaves it. An empty overrides.yaml goes."""
        from decaf_model.changes import recovery

        return self.publish(
            recovery.restarted(node), {**write, self.overrides_path: None}, save=True
        )

    def _write(self, path: str, data: bytes) -> None:
        try:
            files.write(path, data)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            if not is_full or (path, data) != (self.overrides_path, _NO_OVERRIDES):
                raise
            files.remove(path)  # That says the same, and needs no room.

    def _log(self, records: list[Tree]) -> None:
        """A full disk must not keep a node from healing."""
        try:
            if records:
                journal.append(self.journal, records)
        except OSError as error:
            self.warn(f"the journal lacks this change: {describe(error)}")


def with_profile(node: Tree, name: str, profile: Tree, staged: bytes | None) -> Tree:
    return {
        "follow_dev": False,
        **node,
        "name": name,
        "profile": profile,
        "config_stamp": None if staged is None else _stamp(staged),
        "loaded": True,
    }


def with_overrides(node: Tree, buckets: Tree, text: bytes) -> Tree:
    rest = {key: value for key, value in node.items() if key != "unsaved"}
    return {**rest, "overrides": buckets, "overrides_stamp": _stamp(text)}


def with_last_good_overrides(node: Tree) -> Tree:
    return node if "overrides" in node else with_overrides(node, overrides.tidy({}), b"")


def _stamp(text: bytes) -> str:
    return f"{len(text)}:{zlib.crc32(text):x}:{zlib.adler32(text):x}"
