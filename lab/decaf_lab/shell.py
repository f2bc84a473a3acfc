"""Run the programs that the lab is made with."""

from __future__ import annotations

import fcntl
import shutil
import subprocess
from pathlib import Path
from typing import IO

PACKAGE_OF = {
    "mmdebstrap": "mmdebstrap",
    "systemd-nspawn": "systemd-container",
    "ip": "iproute2",
    "nc": "netcat-openbsd",
    "ssh": "openssh-client",
    "nsenter": "util-linux",
}
VM_PACKAGE_OF = {"qemu-system-x86_64": "qemu-system-x86", "mkfs.ext4": "e2fsprogs"}


class LabError(Exception):
    """The lab could not be built, started or stopped."""


def missing_packages(*, for_vms: bool = False) -> list[str]:
    """Return the Debian packages of the programs that the lab needs and this machine lacks."""
    needed = dict(PACKAGE_OF)
    if for_vms:
        needed.update(VM_PACKAGE_OF)
    return [package for program, package in needed.items() if not shutil.which(program)]


def run(*command: str | Path, stdin: str = "") -> None:
    """Run a command, and raise LabError with the end of its stderr if it fails."""
    argv = [str(argument) for argument in command]
    result = subprocess.run(argv, input=stdin, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(f"{' '.join(argv)} failed:\n{result.stderr[-2000:]}")


def try_lock(file: IO[str]) -> bool:
    """Lock the file without waiting. Return False if another process holds the lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
