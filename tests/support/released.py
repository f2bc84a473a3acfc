"""A released commit, built from this repository's own history."""

import json
import os
import sys

from support.clients import CACHE, cached
from support.tools import REPO, need, require, run

FIRST = "9f10a05f9f7cff88742d79f7c6a40f0545494c2d"
LATEST = "5f2df04d3ad1c4a41a64b02b31ee67d748d46329"
MODEL_FOLDERS = {FIRST: "agent", LATEST: "model"}
AGENT_MODULES = {FIRST: "decaf_agent.cli", LATEST: "decaf_agent.service.cli"}


class Release:
    def __init__(self, commit=FIRST):
        self.source = CACHE / f"decaf-{commit}"
        self.native = self.source / MODEL_FOLDERS[commit] / "decaf_model/_native"
        self.agent = self.command(f"from {AGENT_MODULES[commit]} import main; main()")
        with cached(self.source.name) as folder:
            if folder:
                done = run(need("git"), "archive", commit, cwd=REPO, check=False, text=False)
                require(not done.returncode, f"needs commit {commit}; run `git fetch --unshallow`")
                run("tar", "-x", "-C", folder, input=done.stdout, text=False)
                run("make", "-C", folder / "native", f"PYTHON={sys.executable}", "CFLAGS=-O0")

    def command(self, code):
        """Python, with the release's packages before those that are installed."""
        folders = [str(self.source / name) for name in ("", "agent", "ctl", "model")]
        return [sys.executable, "-c", f"import sys; sys.path[:0] = {folders!r}\n{code}"]

    def python(self, code, *words, **how):
        return json.loads(run(*self.command(code), *words, **how).stdout)

    def do(self, node, line, *words, **how):
        code = "from decaf_ctl.main import main; main()"
        return self.python(code, "--json", "--config", node.config, *line.split(), *words, **how)

    def environment(self, node):
        library = str(self.native / "lib64")
        return {**os.environ, "MOCK_NVML_CONFIG": str(node.config), "LD_LIBRARY_PATH": library}

    def smi(self, node, *words):
        return run(self.native / "bin/nvidia-smi", *words, env=self.environment(node))
