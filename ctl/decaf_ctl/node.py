"""Find a node's files, read them, and change them in one locked step."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from decaf_ctl import summary
from decaf_model import journal, store, timekeeper
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.tree import Tree
from decaf_model.changes import settings
from decaf_model.changes.batch import Batch
from decaf_model.changes.edit import find_indexes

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

        def step(node: Tree) -> Tree:
            records = self._records(node) if batch.has_ids else []
            own = (x for x in records if x["event"] == journal.SENT and "campaign" not in x)
            sent = {(x["gpu"], x.get("id")) for x in own}
            after = batch.apply({**node, "sent": sent}, self._warn)
            return journal.noted({**node, "overrides": after}, batch.cause)

        old, new, discarded = self._update(step, dry_run=dry_run, afresh=batch.starts_afresh)
        before, after = old["overrides"], new["overrides"]
        return {"changed": discarded or after != before, "before": before, "after": after}

    def gpu_reset(self, targets: list[str], *, dry_run: bool = False) -> Tree:
        """Reset all of these GPUs, or none."""
        from decaf_model.changes import recovery

        def step(node: Tree) -> Tree:
            for index in find_indexes(node["profile"], targets):
                node = recovery.gpu_reset(node, index)
            return node

        old, new, _ = self._update(step, dry_run=dry_run)
        before, after = (summary.with_settings(node) for node in (old, new))
        return {"changed": after != before, "before": before, "after": after}

    def restart(self) -> None:
        """Cure what a reboot cures. It is for nodes with no agent, whose restart does this."""
        with self.store.locked():
            timekeeper.ensure(self.store, self.store.restart(self.current(), {}))

    def partition(self, targets: list[str], entries: list[Tree] | None, *, dry_run: bool) -> Tree:
        """Give GPUs a MIG layout, or with None turn MIG off: all of them, or none."""
        from decaf_model.changes import partition

        def step(node: Tree) -> Tree:
            for index in find_indexes(node["profile"], targets):
                node = partition.converge(node, index, entries)
            return node

        old, new, _ = self._update(step, dry_run=dry_run)
        indexes = find_indexes(old["profile"], targets)
        before, after = ({str(n): partition.state_of(x, n) for n in indexes} for x in (old, new))
        return {"changed": new != old, "before": before, "after": after}

    def current(self) -> Tree:
        """It takes no lock, so anyone may look."""
        published = self._with_profile(self.store.published())
        return settings.current(self.store.read_overrides(published))

    def status(self, targets: list[str]) -> Tree:
        return summary.status(self.current(), targets)

    def history(self) -> Tree:
        """It works while the agent is stopped too."""
        node = self.store.published()
        if not node and not os.path.exists(self.store.journal):
            node = self._with_profile({})
        records = self._records(node)
        return {
            "node": node.get("name"),
            "gpus": summary.identities(node),
            "complete": all(record["event"] != journal.DROPPED for record in records),
            "faults": journal.episodes(records),
        }

    def _records(self, node: Tree) -> list[Tree]:
        return [*journal.read(self.store.journal, self._warn), *node.get("unlogged", ())]

    def _update(
        self, step: Callable[[Tree], Tree], *, dry_run: bool, afresh: bool = False
    ) -> tuple[Tree, Tree, bool]:
        """The node before and after, and whether a broken file was discarded, as `afresh` lets."""
        if not os.path.exists(self.store.config):
            self._with_profile({})  # Say that there is no node before leaving a lock file there.
        with contextlib.nullcontext() if dry_run else self.store.locked():
            published = self.store.published()
            old, discarded = self._with_profile(published), False
            try:
                old = settings.current(self.store.read_overrides(old))
            except DecafError as error:
                if not afresh:
                    mend = "correct the file, or discard it with `reset`"
                    raise DecafError(f"{error.cause} ({mend})", error.where) from None
                self._warn(f"discarding {error}")
                old, discarded = store.with_last_good_overrides(old), True
            if dry_run:
                return old, step(old), discarded
            if self.store.is_behind(old):
                old = published = self.store.publish(old, {})
            new = step(old)
            save = discarded or new["overrides"] != old["overrides"]
            if save or new != published:
                published = self.store.publish(new, {}, save=save)
            timekeeper.ensure(self.store, published)
        return old, new, discarded

    def _with_profile(self, published: Tree) -> Tree:
        if self._nowhere:
            raise DecafError(
                f"the built-in profile {self.store.config} has no folder for its overrides;"
                " add --file, or use `exec --profile`"
            )
        if self.store.has_config_of(published):
            return published
        from decaf_model.spec import profile
        from decaf_model.spec.host import Host
        from decaf_model.spec.resolve import resolve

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
    from decaf_model.spec import profile

    return profile.is_builtin(config)
