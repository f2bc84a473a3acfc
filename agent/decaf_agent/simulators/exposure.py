"""Put what the others have staged at the real paths, as --expose asks."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Iterable

from decaf_agent.core import mounts
from decaf_agent.core.hostroot import MOCK_ROOT, WORK, HostRoot
from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.core.staging import Entries, File, Link
from decaf_agent.simulators import devices, machine, modules, pci
from decaf_agent.simulators.infiniband import simulator as infiniband
from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.store import DRIVER_ROOT

HIDDEN = f"{WORK}/pristine"
DRIVERS = "/sys/bus/pci/drivers"
MODULE_LIST = "/proc/modules"
# Real path: the surface that it belongs to, and where that stages its part.
PATHS = {
    "/proc/driver": ("procfs", f"{DRIVER_ROOT}/proc/driver"),
    "/sys/bus/pci/devices": ("pci", f"{pci.BUS}/devices"),
    DRIVERS: ("pci", f"{pci.BUS}/drivers"),
    "/sys/module": ("modules", modules.FOLDER),
    "/sys/class": ("infiniband", infiniband.CLASSES),
    MODULE_LIST: ("modules", modules.LINES),
}
# What a second surface adds to one of those.
BESIDE = {"/sys/class": ("pci", machine.CLASSES)}
PRISTINE = {"/proc": "proc", "/sys": "sysfs"}


def staged_for(root: HostRoot, surfaces: Iterable[str]) -> dict[str, list[str]]:
    """The real paths that have something to show, each with where that is."""
    chosen: dict[str, list[str]] = {}
    for path, (surface, own) in (*PATHS.items(), *BESIDE.items()):
        if surface in surfaces and os.path.exists(root.path(own)):
            chosen.setdefault(path, []).append(root.path(own))
    return chosen


def own_entries(path: str, folders: list[str], seen_from: str) -> dict[str, mounts.Bind | Link]:
    return {name: x for folder in folders for name, x in _in(path, folder, seen_from).items()}


def _in(path: str, folder: str, seen_from: str) -> dict[str, mounts.Bind | Link]:
    """Links become absolute, as programs whose root is `seen_from` need them."""
    found = mounts.entries_of(folder)
    for name, entry in found.items():
        if isinstance(entry, Link):
            found[name] = Link(os.path.normpath(f"{folder}/{entry.target}").removeprefix(seen_from))
        elif path == DRIVERS:  # Bound, its own links would lead to the kernel's /sys/devices.
            found[name] = Link(entry.source.removeprefix(seen_from))
    return found


def real_modules(root: HostRoot) -> str:
    """The lines of the kernel's own list, if that is covered."""
    return os.fsdecode(files.read_optional(root.path(HIDDEN + MODULE_LIST)) or b"")


def module_list(own: list[str], real: str) -> bytes:
    with open(real, "rb") as file:
        return b"".join(map(files.read_bytes, own)) + file.read()


class RealDevices(Simulator):
    name = "expose-dev"
    # The mark tells the files from a real driver's. It comes first, and goes last.
    MARK = f"{WORK}/dev"
    owns_outside = ("/dev/nvidiactl", "/dev/nvidia*", MARK)

    @property
    def is_on(self) -> bool:
        return "dev" in self.settings.expose

    def _is_marked(self) -> bool:
        return os.path.exists(self.root.entry(self.MARK))

    def applied(self, now: Pass) -> Entries:
        if not self._is_marked():
            for path in glob.glob(f"{glob.escape(self.root.path('/dev'))}/nvidia*"):
                raise DecafError(
                    f"{path} belongs to another driver; remove it, or do not expose dev"
                )
        opening = {} if "open-devices" in self.settings.disable else devices.opening(now)
        shown = {path: opening.get(path, own) for path, own in now.devices.items()}
        return {self.MARK: File(b""), **shown}

    def revoke(self) -> None:
        if self._is_marked():
            super().revoke()


class RealKernelPaths(Simulator):
    """Any mount over part of /proc or /sys makes the kernel refuse new ones in user namespaces,
    unless a pristine one is mounted somewhere. So those stay under a folder that only root can
    enter. They keep rootless containers working, and show the real entries at each refresh.
    """

    name = "expose-kernel"
    _WORKPLACE = f"{WORK}/scratch"
    _shown: object = None

    @property
    def is_on(self) -> bool:
        return bool(self.settings.expose - {"dev"})

    def apply(self, now: Pass) -> None:
        paths = {path for path in now.staged if path.startswith(MOCK_ROOT)}
        shown = paths, now.staged.get(modules.LINES), self.context.desk.host_changes
        if now.thorough or shown != self._shown:
            self._shown = None
            self._show(staged_for(self.root, self.settings.expose))
        self._shown = shown

    def revoke(self) -> None:
        self._show({})
        for folder in (
            *(HIDDEN + top for top in PRISTINE),
            HIDDEN,
            self._WORKPLACE,
            WORK,
        ):
            with contextlib.suppress(OSError):
                os.rmdir(self.root.path(folder))

    def _show(self, wanted: dict[str, list[str]]) -> None:
        for path in list(wanted):
            absent = not os.path.exists(self.root.path(path))
            self.warnings.report(
                path, "this kernel has none, so it is not exposed" * absent or None
            )
            if absent:
                del wanted[path]
        hidden = [HIDDEN + top for top in PRISTINE]
        unwanted = {self._WORKPLACE, *PATHS, *(() if wanted else hidden)} - set(wanted)
        mounted = mounts.own_mounts()
        for point in mounted:
            if point in map(self.root.path, unwanted):
                mounts.unmount(point)
        if wanted:
            self._keep_pristine(mounted)
        for path, own in wanted.items():
            self._cover(path, own, is_covered=self.root.path(path) in mounted)

    def _keep_pristine(self, mounted: list[str]) -> None:
        files.make_folder(self.root.path(HIDDEN))
        os.chmod(self.root.path(HIDDEN), 0o700)
        for top, kind in PRISTINE.items():
            if (point := self.root.path(HIDDEN + top)) not in mounted:
                files.make_folder(point)
                flags = os.statvfs(self.root.path(top)).f_flag & mounts.READ_ONLY
                mounts.mount(
                    mounts.SOURCE,
                    point,
                    kind,
                    flags | mounts.NO_SUID | mounts.NO_DEV | mounts.NO_EXEC,
                )

    def _cover(self, path: str, own: list[str], *, is_covered: bool) -> None:
        target, real = self.root.path(path), self.root.path(HIDDEN + path)
        workplace = self.root.path(self._WORKPLACE)
        if path == MODULE_LIST:
            if is_covered:
                mounts.refresh_file(target, module_list(own, real))
            else:
                mounts.cover_file(target, module_list(own, real), workplace)
            return
        ours, theirs = own_entries(path, own, self.root.folder), mounts.entries_of(real)
        clashes = ", ".join(sorted(ours.keys() & theirs.keys()))
        self.warnings.report(f"{path}/", clashes and f"the host's own {clashes} hides Decaf's")
        if is_covered:
            mounts.refresh_folder(target, {**ours, **theirs})
        else:
            mounts.cover_folder(target, {**ours, **theirs}, workplace)
