"""Mount the PCI bus's control files, where the bus is exposed."""

from __future__ import annotations

import contextlib
import os

from decaf_agent.core import mounts
from decaf_agent.core.hostroot import WORK
from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.simulators.pci import CONTROLS
from decaf_model.base import files
from decaf_model.base.errors import describe

RESCAN = "/sys/bus/pci/rescan"


class PciControl(Simulator):
    name = "pci-control"
    _is_mounted = False

    @property
    def is_on(self) -> bool:
        return super().is_on and "pci" in self.settings.expose - self.settings.disable

    def apply(self, now: Pass) -> None:
        folder, rescan = map(self.root.entry, (CONTROLS, RESCAN))
        if not now.thorough or (self._is_mounted and folder in mounts.own_mounts()):
            return
        from decaf_agent.simulators.lifecycle import sysfs

        self.revoke()
        try:
            files.make_folder(folder)
            sysfs.Controls(folder, self.context)
            if os.path.exists(rescan):
                sysfs.Rescan(rescan, self.context)
        except OSError as error:
            self.revoke()
            lacking = "writes to remove, rescan, reset, bind and unbind fail, as they need FUSE"
            self.warnings.report(self.name, f"{lacking}: {describe(error)}")
        else:
            self._is_mounted = True
            self.warnings.report(self.name, None)

    def revoke(self) -> None:
        self._is_mounted = False
        mounts.unmount_own(*map(self.root.entry, (RESCAN, CONTROLS)))
        for folder in (CONTROLS, WORK):
            with contextlib.suppress(OSError):
                os.rmdir(self.root.entry(folder))
