"""Mount the PCI bus's control files, where the bus is exposed."""

from __future__ import annotations

import contextlib
import os

from decaf_agent.core import mounts
from decaf_agent.core.hostroot import WORK
from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.simulators import kernel_paths
from decaf_agent.simulators.pci import CONTROLS
from decaf_model.base import files
from decaf_model.base.errors import describe

RESCAN = "/sys/bus/pci/rescan"
POINTS = (CONTROLS, kernel_paths.CONTROLS, RESCAN)


class PciControl(Simulator):
    name = "pci-control"
    _points: frozenset[str] = frozenset()

    @property
    def is_on(self) -> bool:
        return super().is_on and "pci" in self.settings.expose - self.settings.disable

    def apply(self, now: Pass) -> None:
        if not now.thorough or (self._points and self._points <= set(mounts.own_mounts("fuse"))):
            return
        from decaf_agent.simulators.lifecycle import sysfs

        self.revoke()
        folder, in_sysfs, rescan = map(self.root.entry, POINTS)
        try:
            files.make_folder(folder)
            sysfs.Controls(folder, self.context)
            if os.path.exists(in_sysfs):
                mounts.bind(folder, in_sysfs)
            if os.path.exists(rescan):
                sysfs.Rescan(rescan, self.context)
        except OSError as error:
            self.revoke()
            lacking = "writes to remove, rescan, reset, bind and unbind fail, as they need FUSE"
            self.warnings.report(self.name, f"{lacking}: {describe(error)}")
        else:
            self._points = frozenset(self._mounted())
            self.warnings.report(self.name, None)

    def _mounted(self) -> list[str]:
        points = [self.root.entry(point) for point in POINTS]
        return [point for point in mounts.own_mounts("fuse") if point in points]

    def revoke(self) -> None:
        self._points = frozenset()
        for point in self._mounted():
            mounts.unmount(point)
        for folder in (CONTROLS, WORK):
            with contextlib.suppress(OSError):
                os.rmdir(self.root.entry(folder))
