"""Paths on the host, as this process reaches them."""

from __future__ import annotations

import os
from collections.abc import Iterable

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
        resolved = ""
        link_count = 0
        parts = host_path.split("/")
        while parts:
            part = parts.pop(0)
            if part in ("", "."):
                continue
            place = f"{self.folder}{resolved}/{part}"
            if part == "..":
                resolved = resolved.rpartition("/")[0]
            elif os.path.islink(place):
                link_count += 1
                if link_count > MAX_LINKS:
                    raise DecafError(f"{place} leads round a circle of links; remove one")
                target = os.readlink(place)
                if target.startswith("/"):
                    resolved = ""
                parts = target.split("/") + parts
            else:
                resolved += f"/{part}"
        return (self.folder + resolved) or "/"

    def entry(self, host_path: str) -> str:
        """Return the same as `path`, but leave a link at the very end a link."""
        folder, name = os.path.split(host_path)
        return os.path.join(self.path(folder), name)

    def find_file(self, name: str, folders: Iterable[str]) -> str | None:
        """Return the host path of a file, in the first of these folders that has it."""
        for folder in folders:
            if os.path.isfile(self.path(f"{folder}/{name}")):
                return f"{folder}/{name}"
        return None

    def holds(self, host_folder: str, path: str) -> bool:
        """Return whether a path of this process's leads into a folder of the host."""
        return os.path.realpath(path).startswith(f"{self.path(host_folder)}/")

    @property
    def has_systemd(self) -> bool:
        """Return whether this is the agent's own root, and systemd runs it."""
        return not self.folder and os.path.isdir("/run/systemd/system")

    @property
    def is_live(self) -> bool:
        """Return whether this is a running system's root, and not just a folder."""
        return os.path.exists(self.path("/proc/1"))
