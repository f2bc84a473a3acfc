"""The driver's user space: the library, nvidia-smi and nvidia-bug-report.sh."""

from __future__ import annotations

import os

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Copy, Entries, Link
from decaf_model.base import native
from decaf_model.base.errors import DecafError
from decaf_model.node import node
from decaf_model.node.profile import Profile
from decaf_model.store import DRIVER_ROOT

LIBRARIES = f"{DRIVER_ROOT}/usr/lib64"
LIBRARY = f"{LIBRARIES}/libnvidia-ml.so"
SMI = f"{DRIVER_ROOT}/usr/bin/nvidia-smi"
BUG_REPORT = f"{DRIVER_ROOT}/usr/{native.BUG_REPORT}"
OPERATOR_ROOT = "/run/nvidia/driver"


def library_files(library: str, built: str, context: ReconcileContext) -> Entries:
    """Return the library's file, under the driver's version, and its two shorter names."""
    versioned = f"{library}.{context.node.installed_version}"
    return {
        versioned: Copy.of(native.path(built)),
        f"{library}.1": Link(os.path.basename(versioned)),
        library: Link(f"{os.path.basename(library)}.1"),
    }


class DriverFiles(Simulator):
    name = "driver"
    owns = (f"{LIBRARY}*", SMI, BUG_REPORT)
    owns_outside = (OPERATOR_ROOT,)

    def describe_driver(self, driver: node.DriverSetup, profile: Profile) -> node.DriverSetup:
        return driver._replace(loaded=self.is_on)

    def staged(self, context: ReconcileContext) -> Entries:
        return {
            **library_files(LIBRARY, native.LIBRARY, context),
            SMI: Copy.of(self.settings.nvidia_smi or native.path(native.SMI)),
            BUG_REPORT: Copy.of(native.path(native.BUG_REPORT)),
        }

    def applied(self, context: ReconcileContext) -> Entries:
        if self._is_foreign():
            raise DecafError(f"{OPERATOR_ROOT} belongs to another driver; remove that first")
        return {OPERATOR_ROOT: self._link()}

    def revoke(self) -> None:
        if not self._is_foreign():
            super().revoke()

    def _link(self) -> Link:
        """Return a relative link, which holds from inside the host root and from outside."""
        folder = self.root.path(os.path.dirname(OPERATOR_ROOT))
        return Link(os.path.relpath(self.root.path(DRIVER_ROOT), folder))

    def _is_foreign(self) -> bool:
        path = self.root.entry(OPERATOR_ROOT)
        return os.path.lexists(path) and not self._link().is_at(path, os.lstat(path))
