"""A PCI function, and the first 256 bytes of its configuration space."""

from __future__ import annotations

import struct
from typing import NamedTuple

# The class codes.
CONTROLLER_3D = 0x030200
OTHER_BRIDGE = 0x068000
INFINIBAND = 0x020700
ETHERNET = 0x020000

REVISION = 0xA1
MEMORY, WIDE_PREFETCHABLE = 0x0, 0xC
EXPRESS_AT, EXPRESS_ID = 0x60, 0x10
SPEEDS = ["Unknown"] + [f"{rate} GT/s PCIe" for rate in (2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0)]


class PcieLink(NamedTuple):
    generation: int
    width: int

    @property
    def register(self) -> int:
        return self.width << 4 | self.generation


class Region(NamedTuple):
    start: int
    size: int
    flags: int


class PciFunction(NamedTuple):
    """The ids have the device in their high half and the vendor in their low, as NVML's do."""

    address: str
    device_id: int
    subsystem_id: int
    class_code: int
    irq: int
    max_link: PcieLink
    current_link: PcieLink
    regions: dict[int, Region]
    is_gone: bool = False
    adapter: str = ""  # Such as mlx5_0.

    def config(self) -> bytes:
        if self.is_gone:
            return b"\xff" * 256
        space = bytearray(256)
        # The command register has memory and bus mastering on; the status one, a capability list.
        struct.pack_into(
            "<IHHI", space, 0, self.device_id, 0x6, 0x10, self.class_code << 8 | REVISION
        )
        for number, region in self.regions.items():
            width = "Q" if region.flags == WIDE_PREFETCHABLE else "I"
            struct.pack_into(f"<{width}", space, 0x10 + 4 * number, region.start | region.flags)
        struct.pack_into(
            "<I4xB7xBB", space, 0x2C, self.subsystem_id, EXPRESS_AT, self.irq & 0xFF, 1
        )
        capabilities = self.max_link.register
        status = self.current_link.register
        struct.pack_into("<BxH8xI2xH", space, EXPRESS_AT, EXPRESS_ID, 2, capabilities, status)
        return bytes(space)

    def resources(self) -> str:
        """Return the start, end and kernel flags of six BARs and the ROM."""
        rows = [(0, 0, 0)] * 7
        for number, (start, size, flags) in self.regions.items():
            rows[number] = (start, start + size - 1, 0x14220C if flags else 0x40200)
        return "\n".join(
            f"0x{start:016x} 0x{end:016x} 0x{flags:016x}" for start, end, flags in rows
        )
