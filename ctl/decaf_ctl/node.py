"""Find a node's files, read them, and change them in one locked step."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from decaf_ctl import surfaces, timekeeper
from decaf_model import store
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.tree import Tree
from decaf_model.changes import recovery, settings
from decaf_model.changes.batch import Batch
from decaf_model.changes.edit import find_indexes
from decaf_model.journal import JournalEpisode
from decaf_model.node.fault import RESET
from decaf_model.node.node import Node
from decaf_model.node.records import Step

DEFAULT_FOLDER = f"{store.DRIVER_ROOT}/config"


class NodeFolder:
    def __init__(
        self, config: str | None, file: str | None, warn: Warn, *, lenient: bool = False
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
        self._warn, self._lenient = warn, lenient

    def change(self, batch: Batch, *, dry_run: bool = False) -> Tree:
        """Apply a batch. Every surface shows it by the time this returns."""

        def step(node: Node) -> Node:
            xids = self.store.journal.sent(node.journal_state) if batch.has_ids else ()
            sent = {(xid.gpu, xid.id) for xid in xids if not xid.campaign}
            now, actor = store.read_clock(), store.this_process()
            return batch.apply(node, now, actor, self._warn, sent, self.store.own_faults())

        old, new, discarded = self._update(step, dry_run=dry_run, afresh=batch.starts_afresh)
        changed = discarded or new.overrides != old.overrides
        changed = changed or settings.current(new).settings != old.settings
        if any(change.args.get("settings") for change in batch.changes):
            from decaf_ctl import summary

            changed = changed or new.settings != old.settings
            return _outcome(old, new, summary.with_settings, changed=changed)
        return _outcome(old, new, lambda node: node.overrides.document(), changed=changed)

    def gpu_reset(self, targets: list[str], *, dry_run: bool = False) -> Tree:
        """Reset all of these GPUs, or none."""
        from decaf_ctl import summary

        refusals: dict[int, str] = {}

        def step(node: Node) -> Node:
            now, actor = store.read_clock(), store.this_process()
            indexes = find_indexes(node.profile, targets)
            for index in indexes:
                if refusal := recovery.refusal(node.health(index)):
                    _, refusals[index] = refusal
            for index, reason in refusals.items():
                refused = Step(RESET, actor, index, refused=reason)
                node = node._replace(journal_state=node.journal_state.with_step(refused, now))
            if not refusals:
                for index in indexes:
                    node = recovery.gpu_reset(node, index, actor, now)
            return node

        old, new, _ = self._update(step, dry_run=dry_run)
        if refusals:  # Raised only now, so that the journal has the failed attempt.
            index = min(refusals)
            raise DecafError(f"cannot reset GPU {index}: {refusals[index]}")
        changed = summary.with_settings(old) != summary.with_settings(new)
        return _outcome(old, new, summary.with_settings, changed=changed)

    def restart(self) -> None:
        """Cure what a reboot cures, as a restart of the agent does."""
        with self._writing():
            restarted = self.store.restart(self.current(), keep_services=True)
            timekeeper.ensure(self.store, restarted)

    def partition(self, targets: list[str], entries: list[Tree] | None, *, dry_run: bool) -> Tree:
        """Give GPUs a MIG layout, or with None turn MIG off: all of them, or none."""
        from decaf_model.changes import partition

        def states(node: Node) -> Tree:
            return {
                str(n): partition.state_of(node, n) for n in find_indexes(node.profile, targets)
            }

        old, new = self._on_each(
            targets, lambda node, index: partition.converge(node, index, entries), dry_run=dry_run
        )
        return _outcome(old, new, states, changed=new != old)

    def take(self, step: Callable[[Node], Node]) -> None:
        self._update(step, dry_run=False)

    def current(self) -> Node:
        """It takes no lock, so anyone may look."""
        return self.store.read_overrides(self._with_profile(self.store.published()))

    def history(self) -> tuple[Node | None, list[JournalEpisode], bool]:
        """The node, its faults, and whether that is all. It works while the agent is stopped."""
        node = self.store.published()
        if not node and not os.path.exists(self.store.journal.path):
            node = self._with_profile(None)
        journal_state = node.journal_state if node else None
        return node, *self.store.journal.episodes(journal_state, store.read_clock(), self._warn)

    def _on_each(
        self, targets: list[str], change: Callable[[Node, int], Node], *, dry_run: bool
    ) -> tuple[Node, Node]:
        def step(node: Node) -> Node:
            for index in find_indexes(node.profile, targets):
                node = change(node, index)
            return node

        return self._update(step, dry_run=dry_run)[:2]

    def _update(
        self, step: Callable[[Node], Node], *, dry_run: bool, afresh: bool = False
    ) -> tuple[Node, Node, bool]:
        """The node before and after, and whether a broken file was discarded, as `afresh` lets."""
        if not os.path.exists(self.store.config):
            self._with_profile(None)  # Say that there is no node before leaving a lock file there.
        held = contextlib.nullcontext(self.store.published()) if dry_run else self._writing()
        with held as found:
            published = found
            old, discarded = self._with_profile(published), False
            try:
                old = self.store.read_overrides(old)
            except DecafError as error:
                if not afresh:
                    fix = "correct the file, or discard it with `reset`"
                    raise DecafError(f"{error.cause} ({fix})", error.where) from None
                self._warn(f"discarding {error}")
                old, discarded = settings.current(old), True
            if dry_run:
                return old, step(old), discarded
            if published and self.store.is_behind(old) and not old.overrides.unknown_faults:
                old = published = self.store.publish(old)
            new = step(old)
            save = discarded or new.overrides != old.overrides
            if save or new != published:
                published = self.store.publish(new, save=save)
            timekeeper.ensure(self.store, published or new)
        return old, new, discarded

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Node | None]:
        """Hold the writers' lock, and afterwards wait until the change has had all its effects."""
        has_an_agent = surfaces.expect_an_agent(self.store)
        with self._locked() as published:
            yield published
        try:
            surfaces.wait_until_shown(self.store, had_an_agent=has_an_agent)
        finally:
            has_ended_jobs = self._end_struck_jobs()
        if has_ended_jobs:
            surfaces.wait_until_shown(self.store, had_an_agent=has_an_agent)

    def _end_struck_jobs(self) -> bool:
        """Kill and unlist the jobs that no agent has, and return whether there were any."""
        node = self.store.last_seen
        if not node or not any(job.pending_kill for job in node.driver_state.jobs):
            return False
        from decaf_processes.killing import kill_struck_jobs

        kill_struck_jobs(self.store.published() or node)
        with self.store.locked():
            node = self.store.published()
            if not node or not store.has_ended_jobs(node):
                return False
            self.store.publish(node)
        return True

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Node | None]:
        """A lost state file is left to a running agent, which alone remembers all that it held."""
        deadline = time.monotonic() + store.LOCK_TIMEOUT
        while True:
            with self.store.locked():
                published = self.store.published()
                if published or not self.store.are_timers_claimed():
                    yield published
                    return
                if time.monotonic() >= deadline:
                    raise DecafError(
                        f"node-agent has not rebuilt {self.store.state}, so nothing was changed;"
                        " see `systemctl status node-agent`"
                    )
            time.sleep(store.POLL_SECONDS)

    def _with_profile(self, published: Node | None) -> Node:
        if self._nowhere:
            raise DecafError(
                f"the built-in profile {self.store.config} has no folder for its overrides;"
                " add --file, or use `exec --profile`"
            )
        if published and self.store.has_config_of(published):
            return published
        from decaf_model.spec import profile
        from decaf_model.spec.host import HostFacts
        from decaf_model.spec.resolve import resolve

        config = self.store.config
        if not os.path.exists(config) and os.path.basename(config) == store.CONFIG_NAME:
            raise DecafError(
                f"no GPU node here, as {config} is missing; start node-agent, give --config,"
                " or use `exec --profile NAME`"
            )
        host = HostFacts.from_environment(os.environ, os.cpu_count())
        resolved = resolve(profile.load(config, self._warn, lenient=self._lenient), host, config)
        return self.store.with_profile(published, host.name, resolved, None)


def _outcome(old: Node, new: Node, view: Callable[[Node], Tree], *, changed: bool) -> Tree:
    return {"changed": changed, "before": view(old), "after": view(new)}


def _is_builtin(config: str) -> bool:
    if os.sep in config:
        return False
    from decaf_model.spec import profile

    return profile.is_builtin(config)
