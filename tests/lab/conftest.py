import pytest

from decaf_lab.lab import Lab


@pytest.fixture(scope="module")
def lab(request):
    """One host for each file of tests."""
    lab = Lab(request.path.stem.removeprefix("test_"))
    lab.up(1)
    yield lab
    lab.down()


@pytest.fixture
def shell(lab):
    def shell(command):
        done = lab.ssh("gpu-1", command)
        return (done.stdout + done.stderr).strip()

    return shell
