"""This node's part of the subnet: its files, and in mode `full` the thread that answers."""

from __future__ import annotations

import logging
import os
import threading
from typing import TYPE_CHECKING

from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_agent.core.staging import Entries
from decaf_agent.simulators.infiniband import launchers, peers, sysfs
from decaf_agent.simulators.infiniband.paths import PEERS
from decaf_agent.simulators.infiniband.ports import Ports
from decaf_agent.simulators.pci_adapters import block_of
from decaf_model.base import files
from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems, log
from decaf_model.base.tree import Tree
from decaf_model.spec.host import HostFacts
from decaf_model.spec.infiniband import fabric

if TYPE_CHECKING:
    from decaf_agent.simulators.infiniband.daemon import Daemon

TICK_SECONDS = 1


class InfinibandNode:
    """Making one reads the fabric document and the secret, so that a bad one fails start-up."""

    def __init__(self, agent: AgentContext, warnings: Problems) -> None:
        self._agent, self._settings, self._warnings = agent, agent.settings, warnings
        self._name = HostFacts.from_environment(os.environ, 1).name
        self._texts: tuple[bytes, bytes] | None = None
        self._members: dict[str, Tree] = fabric.alone(self._name)
        self._secret = b""
        self._ports, self._tick = Ports(), threading.Timer(0, agent.wake)
        self._daemon: Daemon | None = None
        # Not among the warnings, as every rollout has peers that are absent for a while.
        self._absences = Problems(logging.WARNING)
        self.tool_folders = [*map(agent.root.path, launchers.TOOL_FOLDERS)]
        self._read()

    @property
    def watched(self) -> list[str]:
        given = filter(None, (self._settings.ib_peers, self._settings.ib_secret_file))
        tools = [f"{x}/{y}" for x in self.tool_folders for y in ("ibping", "ibv_devices")]
        return [*given, *(tools if self._settings.ib_mode == "full" else ())]

    def _read(self) -> None:
        fabric_file, secret_file = self._settings.ib_peers, self._settings.ib_secret_file
        text = files.read_bytes(fabric_file) if fabric_file else b""
        secret = files.read_bytes(secret_file).strip() if self._settings.ib_fabric else b""
        if (text, secret) == self._texts:
            return
        members = fabric.parse(text, fabric_file, log.warning) if fabric_file else self._members
        if self._name not in members:
            raise DecafError(f"nodes: this node, {self._name}, is not listed; add it", fabric_file)
        if self._settings.ib_fabric and len(secret) < fabric.MIN_SECRET_BYTES:
            cause = f"the secret is shorter than {fabric.MIN_SECRET_BYTES} bytes; make a longer one"
            raise DecafError(cause, secret_file)
        self._texts, self._members, self._secret = (text, secret), members, secret

    def staged(self, context: ReconcileContext) -> Entries:
        try:
            self._read()
            self._warnings.report("fabric", None)
        except (DecafError, OSError) as error:
            self._warnings.report("fabric", f"keeping the last good one: {explain(error)}")
        self._ports.refresh(context.node)
        self._warnings.report("adapters", None if self._ports.current else "the profile has none")
        if self._ports.is_changing and not self._tick.is_alive():
            self._tick = threading.Timer(TICK_SECONDS, self._agent.wake)
            self._tick.daemon = True
            self._tick.start()
        entries = sysfs.entries_for(context.profile, self._ports, self._members[self._name]["slot"])
        if self._settings.ib_mode == "full":
            entries.update(launchers.entries_for(self._agent.root, self.tool_folders))
            known = self._serve(on_subnet=block_of(context.profile)["link_layer"] == "InfiniBand")
            self._log_absences(known)
            if known:
                entries[PEERS] = peers.as_file(known)
        return entries

    def _log_absences(self, known: peers.Peers) -> None:
        for name, absence in known.items():
            if absence != peers.UNTRIED:
                self._absences.report(f"InfiniBand peer {name}", absence.cause if absence else None)

    def _serve(self, *, on_subnet: bool) -> peers.Peers:
        from decaf_agent.simulators.infiniband.daemon import Daemon

        socket = self._agent.root.path(launchers.SOCKET)
        if self._daemon and not os.path.exists(socket):
            self.close()
        if not self._daemon:
            self._daemon = Daemon(self._agent, self._name, self._ports, socket)
        members = self._members if self._secret else {self._name: self._members[self._name]}
        return self._daemon.update(members, self._ports.current if on_subnet else [], self._secret)

    def close(self) -> None:
        self._tick.cancel()
        if self._daemon:
            self._daemon.close()
            self._daemon = None
