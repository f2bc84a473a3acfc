"""Find a node's files, read them, and change them in one locked step."""

from __future__ import annotations

import contextlib
import os

from decaf_model import document, files, overrides, settings, store
from decaf_model.changes.batch import Batch
from decaf_model.changes.edit import ALL, find_target
from decaf_model.errors import DecafError, Warn
from decaf_model.tree import Tree, get

DEFAULT_FOLDER = f"{store.DRIVER_ROOT}/config"


class Node:
    def __init__(
        self, config: str | None, file: str | None, warn: Warn, on_unknown: Warn | None = None
    ) -> None:
        """Given one of the two files, the other is the one beside it."""
        config = config or os.environ.get("MOCK_NVML_CONFIG")
        file = file or os.environ.get("MOCK_NVML_OVERRIDES")
        if not config:
            beside = os.path.join(os.path.dirname(file), store.CONFIG_NAME) if file else ""
            config = beside if os.path.exists(beside) else f"{DEFAULT_FOLDER}/{store.CONFIG_NAME}"
        self._nowhere = not file and _is_builtin(config)
        file = file or os.path.join(os.path.dirname(config), store.OVERRIDES_NAME)
        self.store = store.Store(config, file, warn)
        self._warn, self._on_unknown = warn, on_unknown

    def change(self, batch: Batch, *, dry_run: bool = False) -> Tree:
        """Apply a batch. Clients see it by the time this returns."""
        if not os.path.exists(self.store.config):
            self._with_profile({})  # Say that there is no node before leaving a lock file there.
        with contextlib.nullcontext() if dry_run else self.store.locked():
            published = self.store.published()
            node, discarded = self._with_profile(published), False
            try:
                node = self.store.read_overrides(node)
            except DecafError as error:
                if not batch.starts_afresh:
                    mend = "correct the file, or discard it with `reset`"
                    raise DecafError(f"{error.cause} ({mend})", error.where) from None
                self._warn(f"discarding {error}")
                node, discarded = {**store.pristine(node), **node}, True
            before = node["overrides"]
            after = batch.apply(node["profile"], before, self._warn, node.get("driver"))
            changed = discarded or after != before
            if changed and not dry_run:
                text = document.dump(after).encode()
                if len(text) > files.MAX_BYTES:
                    raise DecafError("the overrides would pass their limit of 4 MiB; set less")
                self.store.publish(
                    store.with_overrides(node, after, text), {self.store.overrides_path: text}
                )
            elif node != published and not dry_run:
                self.store.publish(node, {})
        return {"changed": changed, "before": before, "after": after}

    def partition(self, targets: list[str], entries: list[Tree] | None, *, dry_run: bool) -> Tree:
        """Give GPUs a MIG layout, or with None turn MIG off: all of them, or none."""
        from decaf_model.changes import partition

        if not os.path.exists(self.store.config):
            self._with_profile({})
        with contextlib.nullcontext() if dry_run else self.store.locked():
            published = self.store.published()
            node = old = self._current(published)
            indexes = _indexes(node["profile"], targets)
            for index in indexes:
                node = partition.converge(node, index, entries)
            if node != published and not dry_run:
                self.store.publish(node, {})
        before, after = ({str(n): partition.state_of(x, n) for n in indexes} for x in (old, node))
        return {"changed": node != old, "before": before, "after": after}

    def _current(self, published: Tree) -> Tree:
        return settings.current(self.store.read_overrides(self._with_profile(published)))

    def status(self, targets: list[str]) -> Tree:
        """The targeted GPUs, and the overrides that reach them."""
        node = self._current(self.store.published())
        profile, active = node["profile"], node["overrides"]
        found = {find_target(profile, target) for target in targets}
        if ALL not in found:
            buckets = {index: get(active, f"devices.{index}") for index in found}
            active = overrides.tidy({**active, "devices": buckets})
        return {
            "node": node["name"],
            "driver_version": profile["system"]["driver_version"],
            "gpus": [_summary(node, active, index) for index in _indexes(profile, targets)],
            "overrides": active,
        }

    def _with_profile(self, published: Tree) -> Tree:
        if self._nowhere:
            raise DecafError(
                f"the built-in profile {self.store.config} has no folder for its overrides;"
                " add --file, or use `exec --profile`"
            )
        if self.store.has_config_of(published):
            return published
        from decaf_model import profile
        from decaf_model.host import Host
        from decaf_model.resolve import resolve

        config = self.store.config
        if not os.path.exists(config) and os.path.basename(config) == store.CONFIG_NAME:
            raise DecafError(
                f"no GPU node here, as {config} is missing; start node-agent, give --config,"
                " or use `exec --profile NAME`"
            )
        host = Host.from_environment(os.environ, os.cpu_count())
        resolved = resolve(profile.load(config, self._on_unknown), host, config)
        return store.with_profile(published, host.name, resolved, None)


def _is_builtin(config: str) -> bool:
    if os.sep in config:
        return False
    from decaf_model import profile

    return profile.is_builtin(config)


def _indexes(profile: Tree, targets: list[str]) -> list[int]:
    found = {find_target(profile, target) for target in targets}
    return [n for n in range(len(profile["devices"])) if {ALL, str(n)} & found]


def _summary(node: Tree, active: Tree, index: int) -> Tree:
    gpu = overrides.effective(node["profile"], active, index)
    return {
        "index": index,
        "uuid": gpu["uuid"],
        "name": gpu["name"],
        "bus_id": gpu["pci"]["bus_id"],
        "failure": get(gpu, "failure.mode", "healthy"),
        "xid": get(gpu, "failure.xid.code"),
        "settings": settings.shown(node, index),
        "mig_devices": settings.mig_devices(node, gpu),
        "overridden": sorted({*active.get(ALL, ()), *get(active, f"devices.{index}", ())}),
    }
