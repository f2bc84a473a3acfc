"""The IMEX release that Decaf stages, for each kind of CPU."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.base.errors import DecafError

VERSION = "595.91.07"
BASE = "https://developer.download.nvidia.com/compute/nvidia-driver/redist/imex"
PINNED = {
    "x86_64": ("x86_64", "5777c308db825c7751b20653d4e4a12e465031084962f25dcb5aa648673a5b09"),
    "aarch64": ("sbsa", "d7d88d0ed626b3d8131a8f65019b8ad4ae702f179a6ef6849cc50165ca8a6946"),
}


class Pin(NamedTuple):
    name: str
    url: str
    sha256: str


def pin_for(machine: str, url: str = "", sha256: str = "") -> Pin:
    """Return the archive for a CPU. A mirror changes its URL or its hash, but not its name."""
    if machine not in PINNED:
        raise DecafError(f"IMEX is published for {' and '.join(PINNED)}, not for {machine}")
    platform, pinned_sha256 = PINNED[machine]
    name = f"imex-linux-{platform}-{VERSION}-archive.tar.xz"
    return Pin(name, url or f"{BASE}/linux-{platform}/{name}", sha256.lower() or pinned_sha256)
