"""libcuda, with which programs find the GPUs through CUDA's driver API."""

from __future__ import annotations

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Entries
from decaf_agent.simulators import driver
from decaf_model.base import native

LIBRARY = f"{driver.LIBRARIES}/libcuda.so"


class Cuda(Simulator):
    name = "cuda"
    after = ("driver",)
    owns = (f"{LIBRARY}*",)

    @property
    def is_on(self) -> bool:
        return super().is_on and "driver" not in self.settings.disable

    def staged(self, context: ReconcileContext) -> Entries:
        return driver.library_files(LIBRARY, native.CUDA, context)
