# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Look for a real NVIDIA GPU or driver, as opposed to what Decaf shows."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator

from ._host import MOCK_ROOT, ManagedHost, read_text

NVIDIA = "0x10de"
DISPLAY_CLASS = "0x03"
MARKED_FILES = {"/proc/driver/nvidia/version": "(decaf@", "/sys/module/nvidia/srcversion": "DECAF"}
DECAF_FOLDERS = (MOCK_ROOT, "/sys/bus/pci/decaf")
WSL_FOLDER = "/usr/lib/wsl/lib"
DRIVER_FILES = (
    "/usr/lib*/libnvidia-ml.so*",
    "/usr/lib/*-linux-gnu/libnvidia-ml.so*",
    "/usr/lib*/libcuda.so.1",
    "/usr/lib/*-linux-gnu/libcuda.so.1",
    "/usr/lib/modules/*/updates/dkms/nvidia*.ko*",
    "/usr/lib/modules/*/extra/nvidia*.ko*",
)


def find_real_hardware(host: ManagedHost) -> Iterator[str]:
    """Yield a few words on each real GPU, and on each file of a real driver."""
    for device in _foreign_paths(host, "/sys/bus/pci/devices/*"):
        vendor = read_text(f"{device}/vendor") or ""
        device_class = read_text(f"{device}/class") or ""
        if vendor.strip() == NVIDIA and device_class.startswith(DISPLAY_CLASS):
            yield f"GPU ({os.path.basename(device)})"
    for name, decaf_mark in MARKED_FILES.items():
        for path in _foreign_paths(host, name):
            if decaf_mark not in (read_text(path) or ""):
                yield f"driver ({path})"
    patterns = list(DRIVER_FILES)
    for folder in _library_folders(host):
        patterns.append(f"{glob.escape(folder)}/libnvidia-ml.so.1")
    for pattern in patterns:
        for path in _foreign_paths(host, pattern):
            yield f"driver ({path})"


def _foreign_paths(host: ManagedHost, pattern: str) -> list[str]:
    """Return the matching paths, but for the agent's, which lead into its own tree."""
    paths = sorted(glob.glob(glob.escape(host.path("")) + pattern))
    decaf_folders = tuple(f"{os.path.realpath(host.path(folder))}/" for folder in DECAF_FOLDERS)
    return [path for path in paths if not os.path.realpath(path).startswith(decaf_folders)]


def _library_folders(host: ManagedHost) -> list[str]:
    folders = [*_loader_folders(host), WSL_FOLDER]
    if host.is_whole_machine:
        folders += filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    return folders


def _loader_folders(host: ManagedHost) -> Iterator[str]:
    """Yield the folders that the loader's config names, and the files that it includes."""
    configs = [host.path("/etc/ld.so.conf")]
    for config in configs:  # The list grows as includes are found.
        for line in (read_text(config) or "").splitlines():
            words = line.partition("#")[0].split()
            if not words:
                continue
            keyword, *patterns = words
            if keyword == "include":
                included = _included_files(host, config, patterns)
                configs += [path for path in included if path not in configs]
            elif os.path.isabs(keyword):
                yield " ".join(words)


def _included_files(host: ManagedHost, config: str, patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        start = host.path("") if os.path.isabs(pattern) else f"{os.path.dirname(config)}/"
        for path in glob.glob(glob.escape(start) + pattern):
            yield os.path.realpath(path)
