"""A product name for a machine whose firmware gives none."""

from __future__ import annotations

import os

from decaf_agent.core.hostroot import MOCK_ROOT
from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.core.staging import Entries, attributes

CLASSES = f"{MOCK_ROOT}/machine/class"
FIRMWARE_S = "/sys/devices/virtual/dmi"  # What the kernel's own /sys/class/dmi leads to.


class Machine(Simulator):
    name = "machine"
    owns = (CLASSES,)

    @property
    def is_on(self) -> bool:
        has_none = os.path.isdir(self.root.path("/sys/class")) and not os.path.exists(
            self.root.path(FIRMWARE_S)
        )
        return super().is_on and "pci" in self.settings.expose and has_none

    def staged(self, now: Pass) -> Entries:
        name = now.profile.document["system"].get("product_name")
        return attributes(
            f"{CLASSES}/dmi/id", product_name=name or f"{now.profile.gpus[0].name} node"
        )
