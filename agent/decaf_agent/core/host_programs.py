"""Run the host's own containerd and systemctl."""

from __future__ import annotations

import functools
import os
import re
import subprocess

from decaf_agent.core.hostroot import HostRoot
from decaf_model.base.errors import DecafError

FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
QUICK_SECONDS, RESTART_SECONDS = 10, 120
WITH_A_BLANK_FILE = ("unshare", "--mount", "sh", "-c", 'mount --bind /dev/null "$0" && exec "$@"')


def parse_properties(text: str) -> dict[str, str]:
    """Return the properties of one unit, from the output of `systemctl show`."""
    properties = {}
    for line in text.splitlines():
        name, _, value = line.partition("=")
        properties[name] = value
    return properties


class HostPrograms:
    """From a container they run chrooted into `host_fs`."""

    def __init__(self, host_fs: str) -> None:
        self._root = HostRoot(host_fs)

    def find(self, name: str) -> str | None:
        paths = (f"{folder}/{name}" for folder in FOLDERS)
        return next((path for path in paths if os.path.isfile(self._root.path(path))), None)

    def has_file(self, path: str) -> bool:
        return os.path.exists(self._root.path(path))

    def run(
        self, name: str, *words: str, seconds: float = QUICK_SECONDS, blank: str | None = None
    ) -> str:
        """Return the command's output. The file `blank` looks empty to it, and to it alone."""
        prefix = ["chroot", self._root.folder] if self._root.folder else []
        if blank and self.has_file(blank):
            prefix = [*WITH_A_BLANK_FILE, self._root.path(blank), *prefix]
        # Older versions of systemctl otherwise do nothing in a chroot, and say that all is well.
        environment = {"PATH": ":".join(FOLDERS), "SYSTEMD_IGNORE_CHROOT": "1"}
        said = " ".join((name, *words))
        try:
            done = subprocess.run(
                [*prefix, self.find(name) or name, *words],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise DecafError(f"`{said}` did not end in {seconds:g} s") from None
        if done.returncode:
            cause = " ".join(done.stderr.split())[-400:] or f"exit status {done.returncode}"
            raise DecafError(f"`{said}` failed: {cause}")
        return done.stdout

    def release(self) -> tuple[int, ...] | None:
        """containerd's version, or None if the host has none."""
        path = self.find("containerd")
        return _release(self, os.stat(self._root.path(path)).st_mtime_ns) if path else None

    def unit_state(self, unit: str) -> str:
        """active, starting (it waits for the agent) or stopped."""
        shown = self.run("systemctl", "show", "--property=ActiveState,Job", "--", unit)
        values = parse_properties(shown)
        if values.get("ActiveState") in ("active", "activating", "reloading"):
            return "active"
        return "starting" if values.get("Job") else "stopped"

    def config_of_unit(self, unit: str) -> str | None:
        """Return the config file that the unit names on containerd's command line."""
        shown = self.run("systemctl", "show", "--property=ExecStart", "--", unit)
        flag = re.search(r"argv\[\]=\S*containerd (?:[^;]* )?--?c(?:onfig)?[ =](/\S+)", shown)
        return flag[1] if flag else None


@functools.lru_cache(maxsize=1)
def _release(commands: HostPrograms, modified: int) -> tuple[int, ...]:
    found = re.search(r" v?(\d+)\.(\d+)\.", said := commands.run("containerd", "--version"))
    if not found:
        raise DecafError(f"cannot tell containerd's version from {said.strip()!r}")
    return int(found[1]), int(found[2])
