"""Verify the IMEX archive, and read the members that get staged. Nothing is unpacked to disk."""

from __future__ import annotations

import hashlib
import io
import lzma
import tarfile

from decaf_model.base.errors import DecafError, quote

MAX_PACKED = 64 << 20
MAX_UNPACKED = 128 << 20
DAEMON = "usr/bin/nvidia-imex"
CTL = "usr/bin/nvidia-imex-ctl"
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
    """Return the contents of MEMBERS, in that order. One defect refuses the whole archive."""
    if len(packed) > MAX_PACKED:
        raise DecafError(f"larger than the limit of {MAX_PACKED >> 20} MiB", source)
    digest = hashlib.sha256(packed).hexdigest()
    if digest != sha256:
        raise DecafError(f"its SHA-256 is {digest}, not {sha256}; get it again", source)
    try:
        decompressor = lzma.LZMADecompressor(memlimit=2 * MAX_UNPACKED)
        unpacked = decompressor.decompress(packed, MAX_UNPACKED + 1)
        if len(unpacked) > MAX_UNPACKED:
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED >> 20} MiB")
        with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as tar:
            return _members(tar)
    except (lzma.LZMAError, tarfile.TarError, ValueError) as error:
        raise DecafError(f"not a usable IMEX archive: {error}", source) from None


def _members(tar: tarfile.TarFile) -> dict[str, bytes]:
    contents = {}
    for member in tar:
        if member.name.startswith("/") or ".." in member.name.split("/"):
            raise ValueError(f"{quote(member.name)} leads out of the archive")
        name = member.name.removeprefix("./").partition("/")[2]  # Less the top folder.
        if name in MEMBERS:
            is_plain_file = member.isreg() and not member.issparse()
            file = tar.extractfile(member) if is_plain_file else None
            if not file or name in contents:
                raise ValueError(f"{quote(member.name)} is a link, a second copy or no plain file")
            contents[name] = file.read()
    missing = [name for name in MEMBERS if name not in contents]
    if missing:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return {name: contents[name] for name in MEMBERS}
