"""dist.py FOLDER: build a tarball of the collection that has the payloads for both CPUs."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from decaf_controller.payload.build import BUNDLED, archive_for
from decaf_controller.payload.platforms import MACHINES, OLDEST_GLIBC, Platform
from decaf_controller.payload.sources import ROOT, release_name
from decaf_model.base.errors import DecafError

GALAXY = Path(sys.executable).with_name("ansible-galaxy")


def _galaxy(*arguments: str | Path) -> None:
    subprocess.run([GALAXY, "collection", *arguments], stdin=subprocess.DEVNULL, check=True)


def build(folder: Path) -> None:
    """Write the tarball into a folder. It is built from a copy, so the checkout gets no payload."""
    with tempfile.TemporaryDirectory() as scratch:
        _galaxy("install", "--force", "--collections-path", scratch, ROOT)
        copy = Path(scratch, "ansible_collections/decaf/gpu")
        for name in ("MANIFEST.json", "FILES.json"):
            (copy / name).unlink()
        shutil.copy(ROOT / "galaxy.yml", copy)
        (copy / BUNDLED).mkdir()
        for machine in MACHINES:
            archive = archive_for(Platform(machine, OLDEST_GLIBC))
            shutil.copyfile(archive, copy / BUNDLED / f"{release_name(machine)}.tar.gz")
        _galaxy("build", "--force", "--output-path", folder, copy)


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]))
    except DecafError as error:
        sys.exit(str(error))
