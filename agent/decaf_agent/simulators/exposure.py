"""Put what the others have staged at the real paths, as --expose asks."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Collection

from decaf_agent.core import mounts, staging
from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_agent.core.covers import Binds, Covers
from decaf_agent.core.hostroot import MOCK_ROOT, PRISTINE_ROOT, WORK, HostRoot
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Entries, Entry, File, Folder
from decaf_agent.driver.kernel_modules import MODULE_LIST, host_lines
from decaf_agent.simulators import devices, kernel_paths, modules
from decaf_agent.simulators.infiniband import paths as infiniband
from decaf_agent.simulators.kernel_paths import CLASSES, COVERED_FOLDERS, Mirror
from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.store import DEVICES_MARK, DRIVER_ROOT

WRITABLE = f"{WORK}/covers"
PATHS = (*COVERED_FOLDERS, MODULE_LIST)
# The paths in which nothing is Decaf's while the driver is unloaded, each with its surface.
DRIVER_PATHS = {
    kernel_paths.PROC_DRIVER: "procfs",
    kernel_paths.MODULES: "modules",
    MODULE_LIST: "modules",
}
PRISTINE = {"/proc": "proc", "/sys": "sysfs"}
# The links to the devices go before the devices do, so that none dangles.
OWNED = (kernel_paths.PCI_DEVICES, kernel_paths.PCI_DRIVERS, *COVERED_FOLDERS)


def staged_for(root: HostRoot, surfaces: Collection[str]) -> list[str]:
    """Return the real paths that have something staged to show."""
    paths = set()
    for place in kernel_paths.PLACEMENTS:
        if place.surface in surfaces and os.path.exists(root.path(place.staged)):
            paths.add(kernel_paths.top_of(place.real))
    if "modules" in surfaces and os.path.exists(root.path(modules.LINES)):
        paths.add(MODULE_LIST)
    return [path for path in PATHS if path in paths]


def _simulated_modules(staged: Entries) -> bytes:
    lines = staged.get(modules.LINES)
    return lines.data if isinstance(lines, File) else b""


def _writable_binds(covers: Covers, simulated: Entries) -> Binds:
    folder = kernel_paths.BRIDGE_CONFIGS
    return covers.writable(folder) if folder in simulated else {}


class RealDevices(Simulator):
    name = "expose-dev"
    after = ("imex-channels", "libraries")
    can_be_disabled = False
    switches = ("open-devices", "gpu-numbers")
    # The mark tells the files from a real driver's. It comes first, and goes last.
    MARK = DEVICES_MARK
    owns_outside = ("/dev/nvidiactl", "/dev/nvidia*", MARK)

    @property
    def is_on(self) -> bool:
        return "dev" in self.settings.expose

    def _is_marked(self) -> bool:
        return os.path.exists(self.root.entry(self.MARK))

    def applied(self, context: ReconcileContext) -> Entries:
        if not self._is_marked():
            for path in glob.glob(f"{glob.escape(self.root.path('/dev'))}/nvidia*"):
                raise DecafError(
                    f"{path} belongs to another driver; remove it, or do not expose dev"
                )
        openable = {}
        if "open-devices" not in self.settings.disable:
            openable = devices.openable(context, with_gpus=not self._keeps_gpu_numbers())
        shown = {
            path: openable.get(path, staged_device)
            for path, staged_device in context.devices.items()
        }
        return {self.MARK: File(b""), **shown}

    def _keeps_gpu_numbers(self) -> bool:
        """Return whether the GPUs' files have NVIDIA's numbers, which device cgroups go by."""
        if "gpu-numbers" in self.settings.disable:
            return False
        staged = self.root.entry(DRIVER_ROOT + devices.GPU_CONTROL)
        # So it is on a host that is an unprivileged container, where no client could then start.
        is_denied = os.path.exists(staged) and not os.access(staged, os.R_OK)
        problem = "this host's device cgroup denies major 195, so /dev/nvidia* all have 1:7"
        self.warnings.report("gpu-numbers", problem if is_denied else None)
        return not is_denied

    def apply(self, context: ReconcileContext) -> None:
        super().apply(context)
        # A node in a folder needs no root, and no program looks for devices there.
        if not context.full_resync or not self.root.is_live:
            return
        for path in context.devices:
            if not os.path.exists(self.root.entry(path)):
                raise DecafError(f"no right to make {path}; grant CAP_MKNOD, or do not expose dev")

    def revoke(self) -> None:
        if self._is_marked():
            super().revoke()


class RealKernelPaths(Simulator):
    """Any mount over part of /proc or /sys makes the kernel refuse new ones in user namespaces,
    unless a pristine one is mounted somewhere. So those stay under a folder that only root can
    enter. They keep rootless containers working, and show the real entries at each refresh.
    """

    name = "expose-kernel"
    after = ("expose-dev", "infiniband", "machine", "modules")
    can_be_disabled = False

    def __init__(self, agent: AgentContext) -> None:
        super().__init__(agent)
        self._covers = Covers(self.root, self.root.path(WRITABLE))
        self._mirror: Mirror | None = None
        self._shown: Entries | None = None
        self._module_lines = b""
        self._host_changes = 0
        self._paths: set[str] = set()

    @property
    def is_on(self) -> bool:
        return bool(self.settings.expose - {"dev"})

    def apply(self, context: ReconcileContext) -> None:
        simulated = kernel_paths.simulated_entries(context.staged, self.settings.expose)
        module_lines = (
            _simulated_modules(context.staged) if "modules" in self.settings.expose else b""
        )
        shown = self._shown
        self._shown = None  # So that a pass which fails is followed by a whole one.
        host_changes = self.agent.host_changes
        is_host_unchanged = host_changes == self._host_changes and not context.full_resync
        if shown is not None and shown.keys() == simulated.keys() and is_host_unchanged:
            self._update(simulated, shown)
            if module_lines != self._module_lines:
                self._list_modules(module_lines)
        else:
            self._choose_paths(simulated, module_lines)
            self._show(simulated)
            self._list_modules(module_lines)
        self._shown = simulated
        self._module_lines = module_lines
        self._host_changes = host_changes
        if self._mirror and self._mirror.clashes:
            raise DecafError(
                f"the host has its own {', '.join(sorted(self._mirror.clashes))}; move the"
                " profile's GPUs to free PCI addresses, or do not expose that surface"
            )

    def revoke(self) -> None:
        """Empty the covers, as a container may keep its copy of one, and then unmount them."""
        if self._mirror:
            self._covers.write(self._mirror.entries, OWNED)
            self._list_modules(b"")
        self._mirror = None
        self._shown = None
        self._paths = set()
        for path in PATHS:
            self._covers.uncover(path)
        self._covers.close()
        work_folders = [PRISTINE_ROOT + top for top in PRISTINE]
        work_folders += [PRISTINE_ROOT, WRITABLE, WORK]
        mounts.unmount_own(*map(self.root.path, work_folders))
        for folder in work_folders:
            with contextlib.suppress(OSError):
                os.rmdir(self.root.path(folder))

    def _choose_paths(self, simulated: Entries, module_lines: bytes) -> None:
        """Add the paths to cover. None is dropped, as a container would not get a new cover."""
        for path in PATHS:
            has_entries = bool(module_lines) if path == MODULE_LIST else path in simulated
            is_exposed = DRIVER_PATHS.get(path) in self.settings.expose
            if has_entries or (is_exposed and self._covers.is_covered(path)):
                is_there = os.path.exists(self.root.path(path))
                absent = None if is_there else "this kernel has none, so it is not exposed"
                self.warnings.report(path, absent)
                if is_there:
                    self._paths.add(path)

    def _show(self, simulated: Entries) -> None:
        for path in PATHS:
            if path not in self._paths or not self._covers.is_covered(path):
                self._covers.uncover(path)
        if not self._paths:
            return
        self._keep_pristine()
        self._covers.prepare()
        mirror = Mirror(HostRoot(self.root.path(PRISTINE_ROOT)), simulated)
        mirror.binds.update(_writable_binds(self._covers, simulated))
        folders = [folder for folder in COVERED_FOLDERS if folder in self._paths]
        bound = set()
        for folder in COVERED_FOLDERS:
            if folder in folders or self._covers.has(folder):
                mirror.add(folder)
                bound |= self._covers.unbind_stale(folder, mirror.binds)
        self._covers.write(mirror.beside(simulated), OWNED)
        self._mirror = mirror
        for folder in folders:
            if not self._covers.is_covered(folder):
                self._covers.cover(folder, mirror.binds)
                continue
            for path, real in mirror.binds.items():
                if path not in bound and kernel_paths.top_of(path) == folder:
                    self._covers.bind(path, real)

    def _update(self, simulated: Entries, shown: Entries) -> None:
        changed = staging.changed(simulated, since=shown)
        if changed and self._mirror:
            entries = self._mirror.beside(changed)
            self._covers.write({path: entries[path] for path in changed if path in entries})

    def _list_modules(self, module_lines: bytes) -> None:
        if MODULE_LIST in self._paths:
            self._covers.rewrite(MODULE_LIST, module_lines + os.fsencode(host_lines(self.root)))
            if not self._covers.is_covered(MODULE_LIST):
                self._covers.cover(MODULE_LIST, {})

    def _keep_pristine(self) -> None:
        files.make_folder(self.root.path(PRISTINE_ROOT))
        os.chmod(self.root.path(PRISTINE_ROOT), 0o700)
        mounted = mounts.own_mounts()
        for top, kind in PRISTINE.items():
            point = self.root.path(PRISTINE_ROOT + top)
            if point not in mounted:
                files.make_folder(point)
                flags = os.statvfs(self.root.path(top)).f_flag & mounts.READ_ONLY
                flags |= mounts.NO_SUID | mounts.NO_DEV | mounts.NO_EXEC
                mounts.mount(mounts.SOURCE, point, kind, flags)
            # Else a mount over one of its binds, as over `rescan`, would come back to it.
            mounts.mount("none", point, None, mounts.PRIVATE)


class PrivateView:
    """The same covers for a throwaway node, in a mount namespace that ends with its command.

    They leave out a real driver's entries, and those of a node that the host has already.
    """

    def __init__(self, root: HostRoot, surfaces: Collection[str], folder: str) -> None:
        self._root, self._surfaces = root, surfaces
        self._covers = Covers(HostRoot("/"), os.path.realpath(f"{folder}/covers"))
        self._mirror: Mirror | None = None
        self._host_modules: bytes | None = None

    def show(self, staged: Entries) -> None:
        """Show the entries. Only the first call mounts, so later ones need no privilege."""
        simulated = kernel_paths.simulated_entries(staged, set(self._surfaces) - {"infiniband"})
        if self._mirror:
            self._write(self._mirror, simulated, staged)
            return
        self._covers.prepare()
        mirror = self._mirror_of_the_host(simulated)
        mirror.binds.update(_writable_binds(self._covers, simulated))
        adapters = self._bind_adapters(mirror)
        if "modules" in self._surfaces and os.path.exists(MODULE_LIST):
            lines = files.read_bytes(MODULE_LIST).splitlines(keepends=True)
            self._host_modules = b"".join(line for line in lines if not line.startswith(b"nvidia"))
        self._write(mirror, simulated, staged)
        for folder in COVERED_FOLDERS:
            if folder in mirror.entries:
                self._covers.cover(folder, mirror.binds)
        if self._host_modules is not None:
            self._covers.cover(MODULE_LIST, {})
        for path in adapters:
            mounts.make_read_only(path)
        self._mirror = mirror

    def _write(self, mirror: Mirror, simulated: Entries, staged: Entries) -> None:
        self._covers.write(mirror.beside(simulated), OWNED)
        if self._host_modules is not None:
            self._covers.rewrite(MODULE_LIST, _simulated_modules(staged) + self._host_modules)

    def _mirror_of_the_host(self, simulated: dict[str, Entry]) -> Mirror:
        def is_left_out(path: str) -> bool:
            if path in simulated or os.path.basename(path).startswith("nvidia"):
                return True
            return os.path.realpath(path).startswith((kernel_paths.OWN_PCI, MOCK_ROOT))

        mirror = Mirror(HostRoot("/"), simulated, is_left_out)
        for folder in COVERED_FOLDERS:
            if folder in simulated and os.path.isdir(folder):
                mirror.add(folder)
        return mirror

    def _bind_adapters(self, mirror: Mirror) -> list[str]:
        """Add the InfiniBand classes, and return their paths. Bound, they follow by themselves."""
        staged = self._root.path(infiniband.CLASSES)
        if "infiniband" not in self._surfaces or not os.path.isdir(staged):
            return []
        mirror.add(CLASSES)
        paths = []
        for name in os.listdir(staged):
            path = f"{CLASSES}/{name}"
            mirror.entries[path] = Folder()
            mirror.binds[path] = f"{staged}/{name}"
            paths.append(path)
        return paths
