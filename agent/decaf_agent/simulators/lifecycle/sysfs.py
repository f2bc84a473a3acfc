"""The files of sysfs that act when written to: remove, rescan, reset, bind and unbind.

They are links into a FUSE mount. Where there is none they dangle, so a write fails.
"""

from __future__ import annotations

import contextlib
import errno
import stat
import threading
import time
from functools import partial

from decaf_agent.core import fuse
from decaf_agent.core.desk import Call
from decaf_agent.core.simulator import Context
from decaf_agent.simulators import exposure
from decaf_agent.simulators.lifecycle import bus, holders
from decaf_agent.simulators.lifecycle.controls import RESCAN
from decaf_model.node.lifecycle import REMOVED, UNBOUND
from decaf_model.node.node import Node

RETRY_SECONDS = 0.2
WRITE_ONLY = stat.S_IFREG | 0o200


class Controls(fuse.Files):
    """A file is called ACTION, or ACTION@ADDRESS."""

    root_mode = stat.S_IFDIR | 0o755

    def __init__(self, point: str, context: Context) -> None:
        self._context = context
        self._names = ["", "rescan"]  # By node.
        self._blocked: set[int] = set()
        super().__init__(point)

    def find(self, name: str) -> int | None:
        node, (action, _, address) = self._context.desk.node, name.partition("@")
        is_gpu = node and address.upper() in node.profile.index_by_bus_id
        is_known = action in ("remove", "reset") if is_gpu else not address
        if not is_known or action not in ("remove", "reset", "rescan", "bind", "unbind", "refuse"):
            return None
        if name not in self._names[2:]:
            self._names.append(name)
        return self._names.index(name, 2)

    def mode_and_size(self, node: int) -> tuple[int, int]:
        return self.root_mode if node == fuse.ROOT else WRITE_ONLY, 0

    def write(self, request: fuse.Request, data: bytes) -> None:
        self._blocked.add(request.id)
        threading.Thread(target=self._write, args=[request, data], daemon=True).start()

    def interrupt(self, request_id: int) -> None:
        self._blocked.discard(request_id)

    def _write(self, request: fuse.Request, data: bytes) -> None:
        """To take away a GPU that is held waits until it is not."""
        action, _, address = self._names[request.node].partition("@")
        words, is_first = [action, address, data.decode(errors="replace").strip()], True
        while True:
            call = Call(words, request.pid, request.uid)
            self._context.desk.ask(call, partial(self._act, is_first=is_first))
            code = errno.EIO if call.packets else call.code
            if code != errno.EBUSY or action not in ("remove", "unbind"):
                break
            time.sleep(RETRY_SECONDS)
            if request.id not in self._blocked:
                code = errno.EINTR
                break
            is_first = False
        if action == "rescan" and not code:
            _rescan_the_host_s(self._context)
        self._blocked.discard(request.id)
        self.reply(request, error=code) if code else self.written(request, len(data))

    def _act(self, call: Call, node: Node, *, is_first: bool) -> Node:
        action, address, text = call.words
        takes_address = action in ("bind", "unbind")
        index = node.profile.index_by_bus_id.get((text if takes_address else address).upper())
        opened = self._context.desk.opened = holders.scan(self._context.root, node)
        if action == "refuse":
            call.code = errno.EOPNOTSUPP
        elif call.actor.pid and not call.is_on_the_host and action != "rescan":
            # A runtime's `ro` on /sys need not reach the mounts below it, such as this one.
            call.code = errno.EROFS
        elif not (takes_address or text == "1" or (action != "reset" and text.isdecimal())):
            call.code = errno.EINVAL
        elif not takes_address and not text.strip("0"):
            pass  # As in the kernel, 0 asks for nothing.
        elif action == "rescan":
            return bus.rescan(call, node, list(node.profile.indexes))
        elif index is None:
            call.code = errno.ENODEV
        elif action == "bind":
            return bus.bind(call, node, index)
        elif action == "reset":
            return bus.reset(call, node, opened, index)
        else:
            how = REMOVED if action == "remove" else UNBOUND
            node = bus.detach(call, node, opened, index, how)
            if call.code == errno.EBUSY and is_first:
                name = node.profile.gpus[index].bus_id.lower()
                said = f"NVRM: Attempting to remove device {name} with non-zero usage count!"
                call.records.append(said)
        return node


class Rescan(Controls):
    """It covers the kernel's own /sys/bus/pci/rescan."""

    root_mode = WRITE_ONLY


def _rescan_the_host_s(context: Context) -> None:
    if not context.root.folder:
        # In a container sysfs is read-only.
        with (
            contextlib.suppress(OSError),
            open(exposure.HIDDEN + RESCAN, "w") as file,
        ):
            file.write("1")
