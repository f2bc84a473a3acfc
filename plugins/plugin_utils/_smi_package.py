# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Take nvidia-smi out of a package, which is never installed: that would bring a real driver."""

from __future__ import annotations

import io
import lzma
import struct
import tarfile
import zlib
from pathlib import Path

from ..module_utils._host import Failure

NAME = "nvidia-smi"
ELF, DEB, RPM, ZSTD = b"\x7fELF", b"!<arch>\n", b"\xed\xab\xee\xdb", b"\x28\xb5\x2f\xfd"
MAX_PACKAGE, MAX_UNPACKED, MAX_PROGRAM = 1 << 30, 1 << 30, 64 << 20
MACHINES = {62: "x86_64", 183: "aarch64"}
FIX = "unpack it yourself, and name the program"


def program_in(path: str, machine: str) -> bytes:
    """`path` is the program itself, a .deb, an .rpm or a tar archive."""
    if Path(path).stat().st_size > MAX_PACKAGE:
        raise Failure(f"{path} is larger than the limit of 1 GiB; {FIX}")
    try:
        program = _unpacked(Path(path).read_bytes())
    except (tarfile.TarError, lzma.LZMAError, zlib.error, struct.error, EOFError, ValueError):
        raise Failure(f"{path} is no program, or a damaged package; {FIX}") from None
    except Failure as error:
        raise Failure(f"{path} {error}") from None
    built_for = MACHINES.get(int.from_bytes(program[18:20], "little"), "another CPU")
    if program.startswith(ELF) and built_for != machine:
        raise Failure(f"{path} is for {built_for}, and this host is {machine}; name one for it")
    return program


def _unpacked(data: bytes) -> bytes:
    if data.startswith((ELF, b"#!")):
        return data
    inner = (
        _deb_data(data)
        if data.startswith(DEB)
        else _rpm_data(data)
        if data.startswith(RPM)
        else data
    )
    if inner.startswith(ZSTD):
        raise Failure(f"is packed with zstd, which Python cannot read; {FIX}")
    program = _from_cpio(inner) if data.startswith(RPM) else _from_tar(inner)
    if not program:
        raise Failure(f"has no program called {NAME}; name the package that does")
    return program


def _deb_data(data: bytes) -> bytes:
    place = len(DEB)
    while True:
        name, size = data[place : place + 16], abs(int(data[place + 48 : place + 58]))
        if name.startswith(b"data.tar"):
            return data[place + 60 : place + 60 + size]
        place += 60 + size + size % 2


def _rpm_data(data: bytes) -> bytes:
    """After the lead come two headers, of which the first is padded."""
    place = 96
    for alignment in (8, 1):
        entries, size = struct.unpack_from(">II", data, place + 8)
        place += 16 + 16 * entries + size
        place += -place % alignment
    return data[place:]


def _from_tar(data: bytes) -> bytes | None:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            wanted = (
                member.isfile() and Path(member.name).name == NAME and member.size <= MAX_PROGRAM
            )
            file = archive.extractfile(member) if wanted else None
            if file and (program := file.read()).startswith(ELF):
                return program
    return None


def _from_cpio(packed: bytes) -> bytes | None:
    unpacker = zlib.decompressobj(31) if packed.startswith(b"\x1f\x8b") else lzma.LZMADecompressor()
    data, place = unpacker.decompress(packed, MAX_UNPACKED), 0
    while data.startswith(b"0707", place):
        size, length = (abs(int(data[place + at : place + at + 8], 16)) for at in (54, 94))
        name, start = data[place + 110 : place + 109 + length], (place + 110 + length + 3) // 4 * 4
        if name.endswith(f"/{NAME}".encode()) and size and data.startswith(ELF, start):
            return data[start : start + size]
        place = (start + size + 3) // 4 * 4
    return None
