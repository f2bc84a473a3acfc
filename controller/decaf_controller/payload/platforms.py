"""The kinds of host that programs are built for."""

from __future__ import annotations

import platform
from typing import NamedTuple

# Each CPU, with its number in the header of an ELF file.
MACHINES = {"x86_64": 62, "aarch64": 183}
OLDEST_GLIBC = "2.17"
ELF_MAGIC = b"\x7fELF"
ELF_HEADER_BYTES = 20


class Platform(NamedTuple):
    """A CPU and a version of glibc: what a host has, or what a program was built for."""

    machine: str
    glibc: str

    def runs_on(self, host: Platform) -> bool:
        """Say whether a program that was built for this platform runs on the host."""
        return self.machine == host.machine and _version(self.glibc) <= _version(host.glibc)


def native_platform_for(host: Platform) -> Platform | None:
    """Return the controller's platform, if what its own compiler builds runs on the host."""
    library, glibc = platform.libc_ver()
    controller = Platform(platform.machine(), glibc)
    if library == "glibc" and controller.runs_on(host):
        return controller
    return None


def machine_of(program: bytes) -> str | None:
    """Return the CPU that an ELF program is for, or None for any other CPU or kind of file."""
    number = int.from_bytes(program[18:ELF_HEADER_BYTES], "little")
    for machine, elf_number in MACHINES.items():
        if program.startswith(ELF_MAGIC) and number == elf_number:
            return machine
    return None


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]
