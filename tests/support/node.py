"""A node in a folder, with the ctl run in this process and real clients pointed at it."""

import contextlib
import io
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from decaf_ctl import main
from decaf_model.base import document, native
from support.tools import run


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def ctl(*words):
    out = io.StringIO()
    err = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main.run([str(word) for word in words])
    return Outcome(code, out.getvalue(), err.getvalue())


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "config.yaml"
        self.overrides = folder / "overrides.yaml"
        self.state = folder / "state.bin"

    def load(self, extends="h100", gpus=None, **keys):
        """Give the node a profile, and reset it."""
        profile = {"extends": extends, **keys}
        if gpus:
            profile["system"] = {"num_devices": gpus}
        self.config.write_text(document.dump(profile))
        self.do("reset")
        return self

    def close(self):
        """Remove the state file, which ends the timekeeper that a timer starts where no agent runs."""
        with contextlib.suppress(OSError):
            self.state.unlink()

    def attempt(self, line, *words):
        """Run the ctl, which may fail, and return its Outcome."""
        return ctl("--config", self.config, *line.split(), *words)

    def do(self, line, *words):
        """Run the ctl, which must succeed, and return its JSON."""
        outcome = self.attempt(f"--json {line}", *words)
        assert outcome.code == 0, outcome.err
        return json.loads(outcome.out)

    @property
    def environment(self):
        library = os.path.dirname(native.path(native.LIBRARY))
        return {"MOCK_NVML_CONFIG": str(self.config), "LD_LIBRARY_PATH": library}

    def smi(self, *words):
        return run(native.path(native.SMI), *words, env=self.environment, check=False)

    def free_for_a_reset(self, gpu=0):
        """Turn persistence off, and take this process's hold away so that its client can watch."""
        self.smi("-i", str(gpu), "-pm", "0")
        for link in Path("/proc/self/fd").iterdir():
            if os.path.realpath(link) == str(self.state):
                with open(os.devnull) as nothing:
                    os.dup2(nothing.fileno(), int(link.name), inheritable=False)
        return self

    def query(self, fields, gpu=0):
        """Return nvidia-smi's values for these fields of one GPU."""
        done = self.smi(f"--id={gpu}", f"--query-gpu={fields}", "--format=csv,noheader,nounits")
        assert done.returncode == 0, done.stdout
        return done.stdout.strip()

    def python(self, code, **options):
        """Run a client of its own, with nvidia-ml-py's names at hand."""
        program = f"from pynvml import *\n{code}"
        return run(sys.executable, "-c", program, env=self.environment, **options)
