"""Where kernel records go: the kernel's own log, a file, or a log that the agent serves."""

from __future__ import annotations

import contextlib
import os
import socket
import stat
import struct
from typing import TYPE_CHECKING

from decaf_agent.core import mounts
from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.core.hostroot import RUN_FOLDER, WORK
from decaf_model.base import files
from decaf_model.base.errors import DecafError, describe
from decaf_model.spec.agent_settings import AgentSettings

if TYPE_CHECKING:
    from decaf_agent.simulators.kernel_log.ring import Ring

KMSG, JOURNAL = "/dev/kmsg", "/run/systemd/journal/socket"
DEVKMSG = "/proc/sys/kernel/printk_devkmsg"
MARK = f"{WORK}/kmsg"  # It says that /dev/kmsg is Decaf's.


def _is_real_kmsg(path: str) -> bool:
    status = os.stat(path)
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == os.makedev(1, 11)


def check_devkmsg(path: str) -> None:
    """Raise if the kernel drops what is written to this path."""
    if not _is_real_kmsg(path) or not os.path.exists(DEVKMSG):
        return
    with open(DEVKMSG, "rb") as file:  # A sysctl refuses a read as large as read_bytes makes.
        is_off = file.read().startswith(b"off")
    if is_off:
        raise DecafError(
            "printk_devkmsg is off, so the kernel drops the Xids; run"
            " `sysctl kernel.printk_devkmsg=on`, or take printk.devkmsg off its command line"
        )


def write(path: str, records: list[str], *, prefix: bool) -> None:
    """Append the records. With none, only try whether the file opens."""
    files.refuse_untrusted_link(path)
    check_devkmsg(path)
    flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
    if not records:
        os.close(os.open(path, flags))
    for record in filter(None, records):
        line = f"kernel: {record}\n" if prefix else f"{record}\n"
        # A descriptor for each, as the kernel limits the rate of each descriptor.
        with open(os.open(path, flags), "wb", buffering=0) as file:
            file.write(line.encode(errors="replace"))
    if not prefix and _is_real_kmsg(path):
        _copy_to_journal(records)


def _copy_to_journal(records: list[str]) -> None:
    """Send journald the whole records, as it takes `NVRM:` for a name and leaves that out."""
    fields = b"PRIORITY=4\nSYSLOG_FACILITY=0\nSYSLOG_IDENTIFIER=kernel\nMESSAGE\n"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.settimeout(1)
        with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):  # No journald here.
            for text in (record.encode(errors="replace") for record in records):
                journal.sendto(b"%b%b%b\n" % (fields, struct.pack("<Q", len(text)), text), JOURNAL)


def needs_ring(settings: AgentSettings) -> bool:
    is_wanted = (settings.kernel_log, settings.host_root) == (KMSG, "/")
    is_free = os.path.exists(MARK) or not os.path.lexists(KMSG)
    return is_wanted and "kmsg" not in settings.disable and is_free


def start_ring() -> Ring:
    from decaf_agent.simulators.kernel_log.ring import Ring

    remove_ring()
    files.make_folder(WORK)
    files.write(MARK, b"")
    files.write(KMSG, b"", 0)
    try:
        return Ring(KMSG, f"{RUN_FOLDER}/kmsg")
    except OSError as error:
        remove_ring()
        cause = f"this host has no {KMSG}, and no FUSE to serve one: {describe(error)}"
        raise DecafError(cause) from None


def show_to_journald() -> None:
    """Restart journald, which opens /dev/kmsg only as it starts."""
    if os.path.exists(JOURNAL):
        HostPrograms("/").run("systemctl", "--no-block", "try-restart", "systemd-journald.service")


def remove_ring() -> None:
    if os.path.exists(MARK):
        mounts.unmount_own(KMSG)
        files.remove(KMSG)
        files.remove(MARK)
        with contextlib.suppress(OSError):
            os.rmdir(WORK)
