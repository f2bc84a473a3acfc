"""The edits to containerd's main file. test_containerd_real.py has containerd judge the rest."""

import pytest
import tomlkit

from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators.containerd import config
from decaf_agent.simulators.containerd.edits import Edits, RestartMethod
from decaf_model.base.errors import DecafError
from support.tools import eventually

NO_RESTART = RestartMethod("none", "containerd")
PATHS = config.Paths("/etc/containerd/config.toml", "/etc/containerd/conf.d/50-mokka.toml")
SITE = f"""\
# Ours.
version = 2
imports = ["more/*.toml"]  # why

[plugins."{config.OLD_CRI}"]
sandbox_image = "mine"
containerd.runtimes.runc.options = {{ SystemdCgroup = true, BinaryName = "/opt/runc" }}
"""


@pytest.fixture
def main(tmp_path):
    (tmp_path / "etc/containerd/more").mkdir(parents=True)
    return tmp_path / PATHS.main[1:]


def plan(text, release=(1, 7)):
    return config.ConfigTexts(config.MainFile(text, PATHS, release).with_import, "# Decaf's\n")


@pytest.mark.parametrize(
    ("text", "release", "version"),
    [(None, (1, 7), 2), ("# nothing\n", (2, 0), 3), ("version = 2\n", (2, 2), 2)],
)
def test_a_main_file_gets_the_import_and_a_version(text, release, version):
    expected = {"version": version, "imports": [PATHS.drop_in]}
    assert tomlkit.parse(plan(text, release).main) == expected


@pytest.mark.parametrize(
    "saved", [SITE, SITE.replace("\n", "\r\n"), f"\ufeff{SITE}", SITE.rstrip()]
)
def test_removal_restores_the_file_byte_for_byte(main, tmp_path, saved):
    real = tmp_path / "etc/real.toml"
    real.write_bytes(saved.encode())
    real.chmod(0o640)
    main.symlink_to("/etc/real.toml")
    edits = Edits(HostRoot(str(tmp_path)))
    for _ in range(2):
        edits.write(PATHS, plan(edits.original(PATHS)), NO_RESTART)
    assert real.read_bytes().decode() == saved.replace('.toml"]', f'.toml", "{PATHS.drop_in}"]')
    edits.undo()
    assert (real.read_bytes().decode(), real.stat().st_mode & 0o777, main.is_symlink()) == (
        saved,
        0o640,
        True,
    )
    assert not (main.parent / "conf.d").exists()


def test_an_edit_made_meanwhile_survives_removal(main, tmp_path):
    main.write_text(SITE)
    edits = Edits(HostRoot(str(tmp_path)))
    edits.write(PATHS, plan(SITE), NO_RESTART)
    main.write_text(main.read_text().replace("mine", "newer"))
    edits.undo()
    assert main.read_text() == SITE.replace("mine", "newer")


@pytest.mark.parametrize(
    ("text", "release", "message"),
    [
        (SITE, (1, 6), "CDI needs containerd 1.7"),
        ("version = 2\n[plugins\n", (1, 7), "config.toml: not valid TOML.*line 2"),
        ('disabled_plugins = ["cri"]', (1, 7), "config version 1"),
        ('version = 2\nimports = "x"', (1, 7), "imports: expected a list"),
    ],
)
def test_a_config_that_cannot_be_extended_is_named(text, release, message):
    with pytest.raises(DecafError, match=message):
        plan(text, release)


def test_a_host_with_no_containerd_is_not_ready_and_is_left_alone(agent):
    agent.spawn("--container-runtime=containerd", "--host-fs", agent.root)
    assert "no containerd" in str(eventually(lambda: agent.status.get("errors")))
    assert not (agent.root / "etc").exists()
