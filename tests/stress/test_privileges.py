"""What a user other than root can do on a node, and what that user can make root do."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest

from decaf_model import store
from decaf_model.base import native
from support.agent import Agent
from support.node import Node
from support.stress import forked, outcome
from support.tools import eventually, run

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": [], "cwd": "/"}
SECRET = "root's own\n" * 1000


@pytest.fixture
def folder(as_root):
    """Yield a folder that other users can enter, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="decaf-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def agent(folder):
    agent = Agent(folder)
    yield agent
    agent.close()


def as_nobody(work):
    """Run `work` in a child as the user nobody, and return its exit code."""

    def dropped():
        os.setgroups([])
        os.setgid(NOBODY.pw_gid)
        os.setuid(NOBODY.pw_uid)
        return work()

    return outcome(forked(dropped))


def test_anyone_reads_and_only_root_writes_whatever_the_umask(agent, folder):
    lax = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    lock = folder / "root/run/staging.lock"
    node = agent.start("--ib-mode=full", f"--staging-lock-path={lock}", prefix=lax).node
    for umask, fault in ((0, "overheat"), (0o77, "nvlink-down")):
        before = os.umask(umask)
        node.do(f"fault add --gpu 0 {fault}")
        os.umask(before)
        smi = agent.driver / "usr/bin/nvidia-smi"
        assert run(smi, "-L", env={}, **AS_NOBODY).stdout.count("H100") == 2
        assert as_nobody(lambda: node.attempt("status").code or node.attempt("history").code) == 0

    before = node.state.read_bytes()
    assert as_nobody(lambda: "run as root" not in node.attempt("temp --gpu 0 90").err) == 0
    assert run(smi, "-r", "-i", "0", env={}, check=False, **AS_NOBODY).returncode == 4
    assert node.state.read_bytes() == before

    paths = [path for path in agent.root.rglob("*") if not path.is_char_device() and path.exists()]
    locks = [path for path in paths if path.suffix == ".lock"]
    assert len(locks) == 3
    assert as_nobody(lambda: sum(os.access(path, os.R_OK) for path in locks)) == 0
    paths.remove(agent.node.folder / "driver.sock")  # Anyone may ask, and only root is obeyed.
    assert as_nobody(lambda: any(os.access(path, os.W_OK) for path in paths)) == 0
    modprobe = agent.root / "var/lib/nvml-mock/bin/modprobe"
    environment = {"MOCK_NVML_CONFIG": node.config}
    refused = run(modprobe, "nvidia_drm", env=environment, check=False, **AS_NOBODY)
    assert (refused.returncode, "Operation not permitted" in refused.stderr) == (1, True)


NAMES = [
    "overrides.yaml",
    "overrides.yaml.lock",
    "journal.jsonl",
    "journal.jsonl.1",
    "state.bin",
    ".overrides.yaml.partial",
    ".state.bin.partial",
    ".state.bin.mapped",
]


@pytest.mark.parametrize("plant", [os.symlink, os.link])
@pytest.mark.parametrize("name", NAMES)
def test_root_writes_through_no_link_in_a_user_s_node(folder, plant, name):
    victim = folder / "victim"
    victim.write_text(SECRET)
    user_folder = folder / "own"
    user_folder.mkdir()
    node = Node(user_folder)
    node.config.write_text("extends: t4")
    plant(victim, user_folder / name)
    shutil.chown(user_folder, "nobody")
    if plant is os.symlink:
        os.lchown(user_folder / name, NOBODY.pw_uid, NOBODY.pw_gid)
    for line in ("reset", "temp --gpu 0 80"):
        assert "root's own" not in node.attempt(line).out
    node.smi("-r", "-i", "0")
    assert (victim.read_text(), victim.stat().st_mode & 0o777) == (SECRET, 0o644)


def test_the_agent_follows_no_link_out_of_a_user_s_root_nor_to_a_kernel_log(agent, folder):
    outside = folder / "outside"
    outside.mkdir()
    victim = outside / "victim"
    victim.write_text(SECRET)
    agent.kernel_log.unlink()
    links = {agent.kernel_log: victim, agent.root / "run": outside}
    links[agent.driver / "usr" / native.SMI] = victim
    links[agent.driver / "config" / store.CONFIG_NAME] = victim
    links[agent.driver / "proc"] = outside
    for link, target in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
        os.lchown(link, NOBODY.pw_uid, NOBODY.pw_gid)
    agent.spawn()
    eventually(lambda: agent.probe("/readyz")[0] == 200)
    agent.node.do("xid --gpu 0 13")
    eventually(lambda: "planted this link" in agent.log.read_text())
    assert agent.stop() == 0
    assert (list(outside.iterdir()), victim.read_text()) == ([victim], SECRET)
