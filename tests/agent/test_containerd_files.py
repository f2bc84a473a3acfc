"""The plan for containerd's files. tests/lab has containerd itself judge them."""

import pytest
import tomlkit

from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators.containerd import config
from decaf_agent.simulators.containerd.edits import Edits
from decaf_model.base.errors import DecafError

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


@pytest.fixture
def plan(tmp_path):
    def plan(text, release=(1, 7), nri=""):
        return config.plan(HostRoot(str(tmp_path)), PATHS, text, release, nri)

    return plan


def cri(plan, name=config.OLD_CRI):
    return tomlkit.parse(plan.drop_in)["plugins"][name]


def test_before_2_1_the_whole_table_is_carried_along(plan, main):
    assert cri(plan(SITE))["sandbox_image"] == "mine"
    assert "sandbox_image" not in cri(plan(SITE, (2, 1)))
    (main.parent / "more/a.toml").write_text(
        f'[plugins."{config.OLD_CRI}"]\nsandbox_image = "later"'
    )
    assert cri(plan(SITE))["sandbox_image"] == "later"
    assert (plan(SITE).runc, plan(SITE, (2, 1)).runc) == ("", "/opt/runc")


def test_the_handler_inherits_runc_s_options_and_nri_is_turned_on(plan):
    planned = plan(SITE, nri='/run/a"b.sock')
    assert cri(planned)["containerd"]["runtimes"]["nvidia"]["options"]["SystemdCgroup"] is True
    assert cri(planned, config.NRI) == {"disable": False, "socket_path": '/run/a"b.sock'}


@pytest.mark.parametrize(
    ("text", "release", "expected"),
    [
        (None, (1, 7), {"version": 2, "imports": [PATHS.drop_in]}),
        ("# nothing\n", (2, 0), {"version": 3, "imports": [PATHS.drop_in]}),
        ("version = 3\n", (2, 2), {"version": 3, "imports": [PATHS.drop_in]}),
        (None, (2, 4), {"version": 3, "imports": [PATHS.drop_in]}),
        (
            'version = 2\nimports = ["conf.d/*.toml"]',
            (1, 7),
            {"version": 2, "imports": ["conf.d/*.toml"]},
        ),
    ],
)
def test_the_import_is_added_only_where_it_is_needed(plan, text, release, expected):
    assert tomlkit.parse(plan(text, release).main) == expected


@pytest.mark.parametrize(
    "saved", [SITE, SITE.replace("\n", "\r\n"), f"\ufeff{SITE}", SITE.rstrip()]
)
def test_removal_restores_the_file_byte_for_byte(plan, main, tmp_path, saved):
    (real := tmp_path / "etc/real.toml").write_bytes(saved.encode())
    real.chmod(0o640)
    main.symlink_to("/etc/real.toml")
    edits = Edits(HostRoot(str(tmp_path)))
    for _ in range(2):
        edits.write(PATHS, plan(edits.original(PATHS)), {})
    assert real.read_bytes().decode() == saved.replace('.toml"]', f'.toml", "{PATHS.drop_in}"]')
    edits.undo()
    assert (real.read_bytes().decode(), real.stat().st_mode & 0o777, main.is_symlink()) == (
        saved,
        0o640,
        True,
    )
    assert not (main.parent / "conf.d").exists()


def test_an_edit_made_meanwhile_survives_removal(plan, main, tmp_path):
    main.write_text(SITE)
    edits = Edits(HostRoot(str(tmp_path)))
    edits.write(PATHS, plan(SITE), {})
    main.write_text(main.read_text().replace("mine", "newer"))
    edits.undo()
    assert main.read_text() == SITE.replace("mine", "newer")


@pytest.mark.parametrize(
    ("text", "release", "message"),
    [
        (SITE, (1, 6), "CDI needs containerd 1.7"),
        ("version = 2\n[plugins\n", (1, 7), "config.toml: not valid TOML.*line 2"),
        ('disabled_plugins = ["cri"]', (1, 7), "config version 1"),
        (f'version = 2\ndisabled_plugins = ["{config.OLD_CRI}"]', (1, 7), "has the CRI"),
        ('version = 2\nimports = "x"', (1, 7), "imports: expected a list"),
    ],
)
def test_a_config_that_cannot_be_extended_is_named(plan, text, release, message):
    with pytest.raises(DecafError, match=message):
        plan(text, release)


def test_a_host_with_no_containerd_is_left_alone_with_a_warning(agent):
    agent.start("--container-runtime=containerd", "--host-fs", agent.root)
    assert "no containerd" in str(agent.status["warnings"])
    assert not (agent.root / "etc").exists()
