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
    needed = {**PACKAGE_OF, **(VM_PACKAGE_OF if for_vms else {})}
    return [package for program, package in needed.items() if not shutil.which(program)]


def run(*command: str | Path, stdin: str = "") -> None:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
