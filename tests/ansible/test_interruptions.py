"""The installer's modules, killed before each change to a file, and run two at a time."""

import importlib
import io
import itertools
import json
import os
import shutil
import sys
import tarfile

import pytest
from ansible.module_utils import basic

from support.stress import forked, outcome
from support.tools import REPO

CHANGES = ("os.mkdir", "os.rename", "os.symlink", "os.chmod")
KILLED = 9


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start a module in a child, which dies before its change number `last`."""
    monkeypatch.syspath_prepend(REPO / "playbooks/collections")

    def start(name, last=None, /, **options):
        module = importlib.import_module(f"ansible_collections.decaf.gpu.plugins.modules.{name}")
        counter = itertools.count()

        def die(event, _):
            if event in CHANGES and next(counter) == last:
                os._exit(KILLED)

        def main():
            arguments = {"ANSIBLE_MODULE_ARGS": {"root": str(tmp_path / "host"), **options}}
            basic._ANSIBLE_ARGS = json.dumps(arguments).encode()
            basic._ANSIBLE_PROFILE = "legacy"
            sys.stdout = io.StringIO()
            sys.addaudithook(die)
            try:
                module.main()
            except SystemExit as end:
                return end.code

        return forked(main)

    return start


@pytest.fixture
def wanted(tmp_path):
    """Return the options for a payload whose one program does nothing."""
    archive = tmp_path / "payload.tar"
    with tarfile.open(archive, "w") as tar:
        tar.addfile(tarfile.TarInfo("bin/nvml-mock-ctl"), io.BytesIO())
    return {"release": "one", "is_missing": True, "archive": str(archive), "smi_digest": None}


@pytest.fixture
def contents(tmp_path):
    for folder in ("opt", "etc/slurm"):
        (tmp_path / "host" / folder).mkdir(parents=True)
    (tmp_path / "host/etc/slurm/gres.conf").write_text("the site's own\n")
    return lambda: {
        path: path.is_file() and path.read_bytes() for path in (tmp_path / "host").rglob("*")
    }


def test_uninstall_takes_back_a_rollout_that_was_cut_short(start, wanted, contents):
    before = contents()
    part = {"name": "slurm", "files": {"/etc/slurm/gres.conf": "ours", "/srv/new/file": "ours"}}
    for name, options in ("payload", {"wanted": wanted}), ("scheduler_part", part):
        for last in itertools.count():
            assert name == "payload" or outcome(start("payload", wanted=wanted)) == 0
            code = outcome(start(name, last, **options))
            assert outcome(start("scheduler_part", name="all", state="absent")) == 0
            assert outcome(start("payload", state="absent")) == 0
            assert contents() == before, (name, last)
            if code != KILLED:
                break
        assert (code, last > 5) == (0, True)


def test_rollouts_at_once_take_turns(start, wanted, tmp_path):
    for _ in range(3):
        assert list(map(outcome, [start("payload", wanted=wanted) for _ in range(4)])) == [0] * 4
        assert (tmp_path / "host/opt/decaf/current/bin/nvml-mock-ctl").exists()
        shutil.rmtree(tmp_path / "host")
