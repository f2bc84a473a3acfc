"""`python -m decaf_controller.payload FOLDER` builds each CPU's payload, for use offline."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from decaf_controller.payload import build
from decaf_controller.payload.platforms import MACHINES, OLDEST_GLIBC, Platform
from decaf_model.base.errors import DecafError


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for machine in MACHINES:
            archive = build.archive_for(Platform(machine, OLDEST_GLIBC))
            print(shutil.copyfile(archive, folder / f"decaf-{machine}.tar.gz"))
    except DecafError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
