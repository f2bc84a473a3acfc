"""The libraries in the distribution's own folder, for tools that look there and ask no loader."""

from __future__ import annotations

import contextlib
import glob
import os

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Entry, Link
from decaf_agent.simulators import cuda, driver
from decaf_model.base.errors import describe

FOLDERS = (f"/usr/lib/{os.uname().machine}-linux-gnu", "/usr/lib64")


class Libraries(Simulator):
    """They are links into the driver tree, which tells them from a real driver's."""

    name = "libraries"
    after = ("selinux",)
    _shown: object = None

    @property
    def is_on(self) -> bool:
        return super().is_on and bool(self.settings.expose)

    def apply(self, context: ReconcileContext) -> None:
        staged = {x: y for x, y in context.staged.items() if x.startswith(f"{driver.LIBRARIES}/")}
        if context.full_resync or staged != self._shown:
            self._shown = staged
            try:
                self._show(staged)
            except OSError as error:  # The loader finds them anyway, where /usr is read-only.
                self.warnings.report(self.name, f"cannot link the libraries: {describe(error)}")
            else:
                self.warnings.report(self.name, None)

    def revoke(self) -> None:
        self._show({})

    def _show(self, staged: dict[str, Entry]) -> None:
        folder = next((x for x in FOLDERS if os.path.isdir(self.root.path(x))), None)
        for library in (driver.LIBRARY, cuda.LIBRARY) if folder else ():
            start = f"{folder}/{os.path.basename(library)}"
            found = glob.glob(f"{glob.escape(self.root.entry(start))}*")
            foreign = next((path for path in found if not self._is_own(path)), None)
            wanted = {
                start + path.removeprefix(library): self._link(path, entry, start)
                for path, entry in staged.items()
                if path.startswith(library)
            }
            in_the_way = f"{foreign} is not Decaf's, and stays" if foreign and wanted else None
            self.warnings.report(library, in_the_way)
            if not foreign:
                self._converge((f"{start}*",), wanted, full_resync=True)

    def _link(self, path: str, entry: Entry, start: str) -> Link:
        """The short names lead to the versioned one beside them, as ldconfig would have it."""
        if isinstance(entry, Link):
            return entry
        return Link(os.path.relpath(self.root.entry(path), self.root.path(os.path.dirname(start))))

    def _is_own(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            target = os.readlink(path)
            return "/" not in target or self.root.holds(driver.LIBRARIES, path)
        return False
