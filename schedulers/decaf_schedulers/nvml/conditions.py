"""What can be wrong with a GPU, each with the fault code that the health report gives it."""

from __future__ import annotations

import enum


class Condition(enum.Enum):
    LOST = "DECAF001"
    HUNG = "DECAF002"
    NO_DRIVER = "DECAF003"
    NEEDS_RECOVERY = "DECAF004"
    UNCORRECTED_ECC = "DECAF005"
    BEYOND_REPAIR = "DECAF006"
    REMAP_PENDING = "DECAF101"
    OVERHEATED = "DECAF102"
    NVLINK_DOWN = "DECAF103"
    PCIE_DEGRADED = "DECAF104"
    OFF_THE_FABRIC = "DECAF105"
    POWER_BRAKE = "DECAF106"
    CORRUPTED_INFOROM = "DECAF107"
    UNREADABLE_SENSOR = "DECAF108"

    @property
    def is_fatal(self) -> bool:
        """Return whether the GPU can take no new work. The others only slow it, or warn."""
        return self.value < "DECAF100"

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


def xid_code(xid: int) -> str:
    """Return an Xid's fault code, which is its number in hex."""
    return f"{xid:08X}"
