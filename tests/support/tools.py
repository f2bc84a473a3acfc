"""Find the checkout, and the programs that tests need."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
GO_NVML = "github.com/NVIDIA/go-nvml@v0.13.5-0"


def require(condition, reason):
    """In CI, what is missing fails the run."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    require(shutil.which(program), f"needs {program}")
    return shutil.which(program)


def run(*command, check=True, **how):
    how = {"capture_output": True, "text": True, "timeout": 1500, **how}
    if "input" not in how:
        how["stdin"] = subprocess.DEVNULL
    done = subprocess.run([str(word) for word in command], check=False, **how)
    assert not (check and done.returncode), (
        f"{command}:\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    )
    return done


def download():
    """Whatever fetches something calls this first, so that `make check` leaves its tests out."""
    if os.environ.get("DECAF_NO_DOWNLOADS"):
        pytest.skip("needs a download")


def go_module(name):
    download()
    done = run(need("go"), "mod", "download", "-json", name, cwd="/")
    return Path(json.loads(done.stdout)["Dir"])


def eventually(condition, seconds=30):
    """Wait for a result. The limit only ends a hang; it is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result
