import ctypes
import gc
import os
import re
import signal

import pynvml
import pytest

from decaf_lab.shell import missing_packages
from decaf_model.base import native
from support.agent import Agent
from support.node import Node
from support.plays import Fleet
from support.stress import SEED
from support.tools import GO_NVML, go_module, require

LONGEST_FIRST = (
    "[vm]",
    "[slurm]",
    "[containers]",
    "[kubernetes]",
    "[drill]",
    "test_sanitized",
    "tests/install/",
    "tests/docs/",
    "tests/lab/",
    "tests/released/",
    "tests/clients/",
    "tests/ansible/",
    "tests/stress/",
)


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("MOCK_NVML_CONFIG", "MOCK_NVML_OVERRIDES", "GPU_COUNT", "DRIVER_VERSION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NODE_NAME", "node-a")


def _rank(item):
    """Return the place in LONGEST_FIRST of a test, or the place after them all."""
    for rank, part_of_id in enumerate(LONGEST_FIRST):
        if part_of_id in item.nodeid:
            return rank
    return len(LONGEST_FIRST)


def pytest_collection_modifyitems(items):
    """Run the longest first, so that no core is left idle at the end."""
    items.sort(key=_rank)


def pytest_sessionstart():
    """Undo what a shell does for `make test &`, as the programs under test would inherit it."""
    for number in (signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def pytest_collection_finish():
    """What was imported and collected stays to the end, so the collector need not walk it again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_runtest_setup(item):
    if item.get_closest_marker("lab"):
        require(os.geteuid() == 0, "the lab needs root")
        require(not missing_packages(), f"the lab needs {' '.join(missing_packages())}")


@pytest.fixture
def node(tmp_path):
    (tmp_path / "node").mkdir()
    node = Node(tmp_path / "node").load()
    yield node
    node.close()


@pytest.fixture
def nvml(node, monkeypatch):
    """nvidia-ml-py, running in this process from before the test changes anything."""
    ctypes.CDLL(native.path(native.LIBRARY))
    monkeypatch.setenv("MOCK_NVML_CONFIG", str(node.config))
    pynvml.nvmlInit()
    yield pynvml
    pynvml.nvmlShutdown()


@pytest.fixture
def gpu(nvml):
    return nvml.nvmlDeviceGetHandleByIndex(0)


@pytest.fixture
def agent(tmp_path):
    agent = Agent(tmp_path)
    yield agent
    agent.close()
    agent.node.close()


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet.in_folders(tmp_path, one={})
    yield fleet
    if (tmp_path / "one/run").exists():
        fleet.play("uninstall")


@pytest.fixture(scope="session")
def nvidia_header(tmp_path_factory):
    """go-nvml's nvml.h. It wraps each handle in a struct for cgo's sake, which this undoes."""
    text = (go_module(GO_NVML) / "pkg/nvml/nvml.h").read_text()
    text = re.sub(r"typedef struct\s*\{\s*(struct \w+\s*\*)\s*handle;\s*\}", r"typedef \1", text)
    path = tmp_path_factory.mktemp("header") / "nvml.h"
    path.write_text(f"#define NVML_NO_UNVERSIONED_FUNC_DEFS\n{text}")
    return path


def pytest_terminal_summary(terminalreporter):
    """Print the figures that the stress tests have recorded."""
    figures = []
    for report in terminalreporter.stats.get("passed", ()):
        figures += [text for name, text in report.user_properties if name == "figure"]
    if figures:
        terminalreporter.section(f"stress figures, with DECAF_SEED={SEED}")
        terminalreporter.line("\n".join(figures))
