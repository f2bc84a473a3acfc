"""The socket through which programs reach the agent. core/desk.py has the protocol."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import threading

from decaf_agent.core.desk import Call, Handler, packet
from decaf_agent.core.simulator import Context, Pass, Simulator
from decaf_agent.simulators.imex import status
from decaf_agent.simulators.lifecycle import holders
from decaf_agent.simulators.lifecycle.units import HEADING, PROGRAMS, UNITS
from decaf_model.base import files
from decaf_model.base.procfs import is_alive
from decaf_model.base.running import Running
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import FABRIC_MANAGER
from decaf_model.node.node import Node
from decaf_model.store import DRIVER_ROOT, SOCKET_NAME
from decaf_processes.killing import wait_until

MOST_BYTES, MOST_CALLS, REQUEST_SECONDS = 65536, 64, 2.0
INVALID_ARGUMENT = 2
EXIT_SECONDS = 2.0


class DriverSocket(Simulator):
    name = "driver-socket"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._folder = self.root.path(f"{DRIVER_ROOT}/config")
        self._path = os.path.join(self._folder, SOCKET_NAME)
        self._listener: socket.socket | None = None
        self._room = threading.Semaphore(MOST_CALLS)
        # The daemons that are connected, each with the files that it was last told to hold.
        self._daemons: dict[socket.socket, tuple[Call, list[str] | None]] = {}
        self._withdrawn = self._withdrawn_units()

    def _withdrawn_units(self) -> set[str]:
        """Return the units that an earlier agent has installed and that this one will remove."""
        if self.root.folder or (self.settings.expose and "services" not in self.settings.disable):
            return set()
        texts = {unit: files.read_optional(f"{UNITS}/{unit}.service") for unit in PROGRAMS}
        return {unit for unit, text in texts.items() if text and text.startswith(HEADING)}

    def settled(self, node: Node) -> Node:
        for unit, running in node.driver_state.services.items():
            if lifecycle.is_ended_by_a_fault(node, unit):
                node = lifecycle.crash(node, unit)
            elif not is_alive(running):
                node = self._forgotten(node, unit) or lifecycle.stop(node, unit)
        return node

    def _forgotten(self, node: Node, unit: str | None) -> Node | None:
        """Return the node without a daemon that ends with its unit, which is no operator's step."""
        if unit not in self._withdrawn:
            return None
        self._withdrawn.remove(unit)
        return node._replace(driver_state=node.driver_state.without_unit(unit))

    def _stop(self, call: Call, node: Node) -> Node:
        from decaf_agent.simulators.lifecycle import daemons

        return self._forgotten(node, daemons.unit_of(call, node)) or daemons.stop(call, node)

    def stage(self, now: Pass) -> None:
        if not self._listener or not os.path.lexists(self._path):
            self._listen()

    def apply(self, now: Pass) -> None:
        ending: list[Running] = []
        for connection, (call, held) in list(self._daemons.items()):
            from decaf_agent.simulators.lifecycle import daemons

            if not (unit := daemons.unit_of(call, now.node)):
                _send(connection, [b"eIt has lost the driver, and ends.\n", b"x1"])
                self._daemons.pop(connection, None)
                if call.running:
                    ending.append(call.running)
            elif (wanted := daemons.files_of(now.node, unit)) != held:
                _send(connection, [packet("h", (self.root.folder + path for path in wanted))])
                self._daemons[connection] = call, wanted
        wait_until(lambda: all(map(self._has_gone, ending)), EXIT_SECONDS)

    def _has_gone(self, daemon: Running) -> bool:
        """On a host, systemd knows that a unit has failed once it has reaped the daemon."""
        return not (is_alive(daemon) if self.root.folder else os.path.exists(f"/proc/{daemon.pid}"))

    def revoke(self) -> None:
        for connection in list(self._daemons):
            _send(connection, [b"x0"])
        self._daemons.clear()
        self._close()

    def _close(self) -> None:
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener = None
        files.remove(self._path)

    def _listen(self) -> None:
        self._close()
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        folder = os.open(self._folder, os.O_PATH)
        try:  # Through a descriptor, as an address has room for only 107 characters.
            listener.bind(f"/proc/self/fd/{folder}/{SOCKET_NAME}")
        finally:
            os.close(folder)
        os.chmod(self._path, 0o666)
        listener.listen(MOST_CALLS)
        self._listener = listener
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        with listener, contextlib.suppress(OSError):
            while self._room.acquire():
                threading.Thread(
                    target=self._serve, args=listener.accept()[:1], daemon=True
                ).start()
        self._room.release()

    def _serve(self, connection: socket.socket) -> None:
        from decaf_agent.simulators.lifecycle import clients

        desk = self.context.desk
        with connection, contextlib.suppress(OSError):
            try:
                connection.settimeout(REQUEST_SECONDS)
                peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                words = [*map(os.fsdecode, connection.recv(MOST_BYTES).split(b"\0")[:-1])]
                call = Call(words, *struct.unpack("iI4x", peer))
                if desk.node and clients.may_go_on(call, desk.node, self.root):
                    _send(connection, [b"x0"])
                    if words[1] != "reset":
                        desk.ask(call, self._do)
                    return
                desk.ask(call, self._do)
            finally:
                self._room.release()
            is_service = desk.node and call.running in desk.node.driver_state.services.values()
            if is_service and words != ["stop"]:
                self._keep(connection, call)
            else:
                _send(connection, [*call.packets, b"x%d" % call.code])

    def _keep(self, connection: socket.socket, call: Call) -> None:
        """Until the daemon ends, however it does."""
        from decaf_agent.simulators.lifecycle import daemons

        self._daemons[connection] = call, None
        self.context.desk.ask(Call([], 0, 0), lambda _, node: node)  # So that it holds its files.
        node = self.context.desk.node
        # A node in a folder shares its network with others.
        listens = node and not self.root.folder and daemons.unit_of(call, node) == FABRIC_MANAGER
        port = [b"l%d" % daemons.MANAGER_PORT] if listens else []
        _send(connection, [*port, *call.packets, b"d"])
        connection.settimeout(None)
        with contextlib.suppress(OSError):
            connection.recv(1)
        if self._daemons.pop(connection, None):
            call.done.clear()
            self.context.desk.ask(call, self._stop)

    def _do(self, call: Call, node: Node) -> Node:
        """The handlers are imported here, as most agents never get a request."""
        from decaf_agent.simulators.lifecycle import clients, daemons, failed_resets, kmod

        desk, verb = self.context.desk, next(iter(call.words), "")
        is_news = call.words[1:2] in (["init"], ["open"], ["stall"])
        if verb in ("lsmod", "modprobe", "rmmod", "nvml") and not is_news:
            desk.opened = holders.scan(self.root, node)
        desk.host_changes += verb == "refresh" and call.may_change
        handlers: dict[str, Handler] = {
            **dict.fromkeys(
                ("lsmod", "modinfo", "modprobe", "rmmod"),
                lambda call, node: kmod.Kmod(self.context, call, node).run(),
            ),
            **dict.fromkeys(PROGRAMS.values(), daemons.start),
            status.PROGRAM: status.answer,
            "stop": self._stop,
            "nvml": lambda call, node: clients.of_nvml(call, node, desk),
            failed_resets.REQUEST: failed_resets.record,
            "process": clients.run_process,
            "refresh": lambda _, node: node,
        }
        try:
            return handlers[verb](call, node)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            call.complain(f"node-agent: not a request: {error!r:.200}", INVALID_ARGUMENT)
            return node


def _send(connection: socket.socket, packets: list[bytes]) -> None:
    with contextlib.suppress(OSError):
        for each in packets:
            connection.send(each)
