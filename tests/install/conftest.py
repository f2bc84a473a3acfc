import sys

import pytest

from support.tools import REPO, download, run


@pytest.fixture(scope="session")
def prebuilt(tmp_path_factory):
    """The folder that `make payload` fills."""
    download()
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "decaf_controller.payload", folder, cwd=REPO)
    return folder
