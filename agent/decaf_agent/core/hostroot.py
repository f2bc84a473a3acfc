"""Paths on the host, as this process reaches them."""

from __future__ import annotations

import os

from decaf_model.base.errors import DecafError
from decaf_model.store import DRIVER_ROOT

MOCK_ROOT = os.path.dirname(DRIVER_ROOT)
RUN_FOLDER = "/run/nvml-mock"
WORK = "/run/decaf"  # Mount points, and the marks of what is Decaf's at the real paths.
PRISTINE_ROOT = f"{WORK}/pristine"  # It has the kernel's own /proc and /sys, with no cover.
MAX_LINKS = 40


class HostRoot:
    def __init__(self, folder: str) -> None:
        self.folder = folder.rstrip("/")

    def path(self, host_path: str) -> str:
        """Follow links as a chroot would, so that /var/run -> /run stays inside the root."""
        found, links = "", 0
        parts = host_path.split("/")
        while parts:
            part = parts.pop(0)
            if part == "..":
                found = found.rpartition("/")[0]
            elif part in ("", "."):
                continue
            elif os.path.islink(link := f"{self.folder}{found}/{part}"):
                if (links := links + 1) > MAX_LINKS:
                    raise DecafError(f"{link} leads round a circle of links; remove one")
                target = os.readlink(link)
                found, parts = "" if target.startswith("/") else found, target.split("/") + parts
            else:
                found += f"/{part}"
        return self.folder + found or "/"

    def entry(self, host_path: str) -> str:
        """The same, but a link at the very end stays a link."""
        folder, name = os.path.split(host_path)
        return os.path.join(self.path(folder), name)

    def holds(self, host_folder: str, path: str) -> bool:
        return os.path.realpath(path).startswith(f"{self.path(host_folder)}/")

    @property
    def has_systemd(self) -> bool:
        """Return whether this is the agent's own root, and systemd runs it."""
        return not self.folder and os.path.isdir("/run/systemd/system")

    @property
    def is_live(self) -> bool:
        """Whether this is a running system's root, and not just a folder."""
        return os.path.exists(self.path("/proc/1"))
