"""Take nvidia-smi out of a package, which is never installed: that would bring a real driver."""

from __future__ import annotations

import io
import lzma
import struct
import tarfile
import zlib
from pathlib import Path

from decaf_controller.payload.platforms import ELF_MAGIC, machine_of
from decaf_model.base.errors import DecafError

NAME = "nvidia-smi"
DEB_MAGIC = b"!<arch>\n"
RPM_MAGIC = b"\xed\xab\xee\xdb"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
GZIP_MAGIC = b"\x1f\x8b"
CPIO_MAGIC = b"0707"
AR_HEADER_BYTES = 60
RPM_LEAD_BYTES = 96
CPIO_HEADER_BYTES = 110
MAX_PACKAGE = 1 << 30
MAX_UNPACKED = 1 << 30
MAX_PROGRAM = 64 << 20
FIX = "unpack it yourself, and name the program"


def program_in(path: str, machine: str) -> bytes:
    """Return nvidia-smi from a file: the program itself, a .deb, an .rpm or a tar archive."""
    if Path(path).stat().st_size > MAX_PACKAGE:
        raise DecafError(f"{path} is larger than the limit of 1 GiB; {FIX}")
    try:
        program = _unpack(Path(path).read_bytes())
    except (tarfile.TarError, lzma.LZMAError, zlib.error, struct.error, EOFError, ValueError):
        raise DecafError(f"{path} is no program, or a damaged package; {FIX}") from None
    except DecafError as error:
        raise DecafError(f"{path} {error}") from None
    built_for = machine_of(program) or "another CPU"
    if program.startswith(ELF_MAGIC) and built_for != machine:
        raise DecafError(f"{path} is for {built_for}, and this host is {machine}; name one for it")
    return program


def _unpack(package: bytes) -> bytes:
    if package.startswith((ELF_MAGIC, b"#!")):
        return package
    if package.startswith(RPM_MAGIC):
        archive, find_program = _rpm_archive(package), _find_in_cpio
    elif package.startswith(DEB_MAGIC):
        archive, find_program = _deb_archive(package), _find_in_tar
    else:
        archive, find_program = package, _find_in_tar
    if archive.startswith(ZSTD_MAGIC):
        raise DecafError(f"is packed with zstd, which Python cannot read; {FIX}")
    program = find_program(archive)
    if not program:
        raise DecafError(f"has no program called {NAME}; name the package that does")
    return program


def _round_up(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def _deb_archive(package: bytes) -> bytes:
    """Return the member data.tar of a .deb, which is an ar archive."""
    offset = len(DEB_MAGIC)
    while True:
        name, size_text = struct.unpack_from("16s32x10s", package, offset)
        start = offset + AR_HEADER_BYTES
        end = start + abs(int(size_text))
        if name.startswith(b"data.tar"):
            return package[start:end]
        offset = _round_up(end, 2)


def _rpm_archive(package: bytes) -> bytes:
    """Return what follows the lead, the padded signature and the header of an .rpm."""
    signature_end = _rpm_header_end(package, RPM_LEAD_BYTES)
    header_end = _rpm_header_end(package, _round_up(signature_end, 8))
    return package[header_end:]


def _rpm_header_end(package: bytes, start: int) -> int:
    entries, data_size = struct.unpack_from(">8xII", package, start)
    return int(start + 16 + 16 * entries + data_size)


def _find_in_tar(archive: bytes) -> bytes | None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if not member.isfile() or Path(member.name).name != NAME or member.size > MAX_PROGRAM:
                continue
            file = tar.extractfile(member)
            program = file.read() if file else b""
            if program.startswith(ELF_MAGIC):
                return program
    return None


def _find_in_cpio(archive: bytes) -> bytes | None:
    if archive.startswith(GZIP_MAGIC):
        cpio = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(archive, MAX_UNPACKED)
    else:
        cpio = lzma.LZMADecompressor().decompress(archive, MAX_UNPACKED)
    offset = 0
    while cpio.startswith(CPIO_MAGIC, offset):
        size_text, name_size_text = struct.unpack_from("54x8s32x8s", cpio, offset)
        name_start = offset + CPIO_HEADER_BYTES
        name_end = name_start + abs(int(name_size_text, 16))
        start = _round_up(name_end, 4)
        end = start + abs(int(size_text, 16))
        is_named_so = cpio.endswith(f"/{NAME}\0".encode(), name_start, name_end)
        if is_named_so and cpio.startswith(ELF_MAGIC, start, end):
            return cpio[start:end]
        offset = _round_up(end, 4)
    return None
