"""A node's config folder: config.yaml, overrides.yaml and the state file, kept in step.

The state file also carries a `node` for the next writer, so that it need not parse any YAML:

    name, profile     the node's name and its resolved profile
    overrides         the overrides in force
    config_stamp      a checksum of the config.yaml that was staged with the profile, if one was
    overrides_stamp   the same for overrides.yaml
    loaded            False once the agent has stopped, so that new clients find no driver
    follow_dev        whether clients list only the GPUs that their /dev has
    fabric_ready      False until the fabric manager's init delay is over
    driver            what NVML setters have set; see settings.py
    unsaved           a setter has cleared something, and overrides.yaml does not say so yet
    history           see state/history.py
"""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Mapping

from decaf_model import document, files, overrides, settings
from decaf_model.errors import DecafError, Warn
from decaf_model.state import compiler, history, statefile
from decaf_model.tree import Tree

DRIVER_ROOT = "/var/lib/nvml-mock/driver"
CONFIG_NAME = "config.yaml"
OVERRIDES_NAME = "overrides.yaml"
LOCK_TIMEOUT = 10.0


class Store:
    def __init__(self, config: str, overrides_path: str, warn: Warn) -> None:
        self.config, self.overrides_path, self.warn = config, overrides_path, warn
        folder, name = os.path.split(overrides_path)
        # native/nvml/locate.c has the same rule.
        self.state = os.path.join(
            folder, "state.bin" if name == OVERRIDES_NAME else f"{name}.state"
        )

    @classmethod
    def in_folder(cls, folder: str, warn: Warn) -> Store:
        return cls(os.path.join(folder, CONFIG_NAME), os.path.join(folder, OVERRIDES_NAME), warn)

    def locked(self, timeout: float = LOCK_TIMEOUT) -> contextlib.AbstractContextManager[None]:
        return files.locked(f"{self.overrides_path}.lock", timeout)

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
        if node.get("overrides_stamp") != _stamp(text):
            buckets = overrides.parse(text, self.overrides_path)
            try:
                settings.check_layouts(node["profile"], buckets)
            except DecafError as error:
                raise DecafError(error.cause, self.overrides_path) from None
            return with_overrides(node, buckets, text)
        if not node.get("unsaved"):
            return node
        saved = document.dump(node["overrides"])
        return {**with_overrides(node, node["overrides"], saved.encode()), "to_save": saved}

    def publish(self, node: Tree, write: Mapping[str, bytes | None]) -> Tree:
        """Show `node` to clients, and write or (for None) delete the files that go with it."""
        node = settings.current(node)
        if "to_save" in node:
            write = {self.overrides_path: node.pop("to_save").encode(), **write}
        past = history.History(node.get("history", {}), history.now())
        records = compiler.compile_node(node, past)
        node = {**node, "history": past.export()}
        with statefile.publishing(self.state, statefile.snapshot(records, node)):
            for path, data in write.items():
                if data is None:
                    files.remove(path)
                else:
                    files.write(path, data)
        return node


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
    rest = {key: value for key, value in node.items() if key not in ("unsaved", "to_save")}
    return {**rest, "overrides": buckets, "overrides_stamp": _stamp(text)}


def pristine(node: Tree) -> Tree:
    """The node as a driver reload leaves it."""
    return settings.after_driver_reload(with_overrides(node, overrides.tidy({}), b""))


def _stamp(text: bytes) -> str:
    return f"{len(text)}:{zlib.crc32(text):x}:{zlib.adler32(text):x}"
