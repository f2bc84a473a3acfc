"""Verify the IMEX archive, and read the members that get staged. Nothing is unpacked to disk."""

from __future__ import annotations

import hashlib
import io
import lzma
import tarfile

from decaf_model.base.errors import DecafError, quote

MAX_PACKED, MAX_UNPACKED = 64 << 20, 128 << 20
DAEMON, CTL = "usr/bin/nvidia-imex", "usr/bin/nvidia-imex-ctl"
MEMBERS = (
    CTL,
    "etc/nvidia-imex/config.cfg",
    "LICENSE",
    "usr/share/doc/third-party-notices.txt",
    DAEMON,
)


def read_file(path: str, sha256: str) -> dict[str, bytes]:
    with open(path, "rb") as file:
        return read(file.read(MAX_PACKED + 1), sha256, path)


def read(packed: bytes, sha256: str, source: str) -> dict[str, bytes]:
    """The members, in the order of MEMBERS. One fault refuses the whole archive."""
    if len(packed) > MAX_PACKED:
        raise DecafError(f"larger than the limit of {MAX_PACKED >> 20} MiB", source)
    if (found := hashlib.sha256(packed).hexdigest()) != sha256:
        raise DecafError(f"its SHA-256 is {found}, not {sha256}; get it again", source)
    try:
        unpacked = lzma.LZMADecompressor(memlimit=2 * MAX_UNPACKED).decompress(
            packed, MAX_UNPACKED + 1
        )
        if len(unpacked) > MAX_UNPACKED:
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED >> 20} MiB")
        with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as tar:
            return _members(tar)
    except (lzma.LZMAError, tarfile.TarError, ValueError) as error:
        raise DecafError(f"not a usable IMEX archive: {error}", source) from None


def _members(tar: tarfile.TarFile) -> dict[str, bytes]:
    found = {}
    for member in tar:
        if member.name.startswith("/") or ".." in member.name.split("/"):
            raise ValueError(f"{quote(member.name)} leads out of the archive")
        name = member.name.removeprefix("./").partition("/")[2]
        if name in MEMBERS:
            file = tar.extractfile(member) if member.isreg() and not member.issparse() else None
            if not file or name in found:
                raise ValueError(f"{quote(member.name)} is a link, a second copy or no plain file")
            found[name] = file.read()
    if missing := [name for name in MEMBERS if name not in found]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return {name: found[name] for name in MEMBERS}
