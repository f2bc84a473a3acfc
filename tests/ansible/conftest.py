import pytest

from support.plays import Fleet


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet.in_folders(tmp_path, one={})
    yield fleet
    if (tmp_path / "one/run").exists():
        fleet.play("uninstall")
