"""The manifest at the start of a payload, by which a prebuilt one is chosen for a host."""

from __future__ import annotations

import json
import re
import tarfile
from pathlib import Path
from typing import NamedTuple

from decaf_controller.payload.platforms import Platform
from decaf_model.base.errors import DecafError

FILE_NAME = "payload.json"


class Manifest(NamedTuple):
    release: str
    machine: str
    glibc: str

    def to_json(self) -> str:
        return json.dumps({"version": 1, **self._asdict()})


def find_prebuilt(place: Path, host: Platform) -> tuple[Path, Manifest]:
    """Return the archive that runs on the host, from a file or a folder of them."""
    archives = sorted(place.glob("*.tar.gz")) if place.is_dir() else [place]
    for archive in archives:
        manifest = _read(archive)
        if Platform(manifest.machine, manifest.glibc).runs_on(host):
            return archive, manifest
    raise DecafError(
        f"{place} has no payload for {host.machine} with glibc {host.glibc}; run `make payload`"
    )


def _read(archive: Path) -> Manifest:
    try:
        fields = json.loads(_text_in(archive))
        manifest = Manifest(fields["release"], fields["machine"], fields["glibc"])
        for value in manifest:
            if not re.fullmatch(r"\w[\w.-]*", value, re.ASCII):
                raise ValueError("unsafe in a path or a script")
    except (tarfile.TarError, EOFError, LookupError, TypeError, ValueError):
        raise DecafError(f"{archive} is damaged or no Decaf payload; run `make payload`") from None
    return manifest


def _text_in(archive: Path) -> bytes:
    with tarfile.open(archive) as tar:
        # It is first, and a look-up by name would unpack the whole archive.
        for member in tar:
            file = tar.extractfile(member) if member.name == FILE_NAME else None
            if file:
                return file.read()
    raise LookupError(FILE_NAME)
