"""dist.py FOLDER: build a tarball of the collection that has the payloads for both CPUs."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from plugins.module_utils._host import MACHINES, Failure
from plugins.plugin_utils import _payload
from plugins.plugin_utils._source import ROOT

GALAXY = Path(sys.executable).with_name("ansible-galaxy")


def _galaxy(*words: str | Path) -> None:
    subprocess.run([GALAXY, "collection", *words], stdin=subprocess.DEVNULL, check=True)


def build(folder: Path) -> None:
    """The payloads go into a copy, so that the checkout never has one."""
    with tempfile.TemporaryDirectory() as scratch:
        _galaxy("install", "--force", "--collections-path", scratch, ROOT)
        copy = Path(scratch, "ansible_collections/decaf/gpu")
        for name in ("MANIFEST.json", "FILES.json"):
            (copy / name).unlink()
        shutil.copy(ROOT / "galaxy.yml", copy)
        (bundled := copy / _payload.BUNDLED).mkdir()
        for machine in MACHINES:
            built = _payload.cached(machine, _payload.OLDEST_GLIBC)
            shutil.copyfile(built, bundled / f"{_payload.release_name(machine)}.tar.gz")
        _galaxy("build", "--force", "--output-path", folder, copy)


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]))
    except Failure as error:
        sys.exit(str(error))
