"""The C code under AddressSanitizer and UBSan."""

import re
import sys

import pytest

import reference
from decaf_model.base import native
from support import header, races
from support.smi_lines import CHANGES, MIG, MONITORS, QUERIES, VERSIONED
from support.sweep import enrich, source
from support.tools import REPO, run

pytestmark = pytest.mark.xdist_group("sanitized")

SANITIZE = "-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


@pytest.fixture(scope="module")
def built():
    """It is kept, so that a run which has changed no C builds nothing."""
    out = REPO / "build/sanitized"
    settings = [f"OUT={out}", f"PYTHON={sys.executable}", f"CFLAGS={SANITIZE}"]
    run(
        "make",
        "-C",
        REPO / "native",
        *settings,
        "WARNINGS=-Wall -Wextra -Werror",
        "all",
        out / "tests/races",
    )
    return out


@pytest.fixture(scope="module")
def sweep(built, nvidia_header):
    (built / "sweep.c").write_text(source(nvidia_header, "sweep.h"))
    includes = f"-I{REPO}/native/tests", f"-I{built}/include"
    link = built / native.LIBRARY, f"-Wl,-rpath,{built}/lib64"
    run(
        "cc",
        "-w",
        *SANITIZE.split(),
        "-O0",
        *includes,
        built / "sweep.c",
        *link,
        "-o",
        built / "sweep",
    )
    return built / "sweep"


@pytest.fixture
def rich(node):
    return enrich(node)


def test_every_function_with_good_and_bad_arguments(sweep, rich):
    answered = run(sweep, env=rich).stdout.split()
    modelled = set(header.exported()) - set(reference.unanswered())
    assert len(modelled) > 300
    assert len(modelled & set(answered)) > 0.85 * len(modelled), sorted(modelled - set(answered))


def test_every_function_on_a_damaged_state(sweep, rich, node):
    assert run(sweep, node.state, env=rich).returncode == 0


def test_nvidia_smi(built, rich):
    environment = {**rich, "LD_LIBRARY_PATH": f"{built}/lib64"}

    def smi(*words):
        done = run(built / native.SMI, *words, env=environment, check=False)
        assert not done.stderr, words
        return done.stdout

    for kind in ("gpu", "compute-apps", "retired-pages", "remapped-rows", "supported-clocks"):
        names = ",".join(re.findall(r'"(.+?)"', smi(f"--help-query-{kind}")))
        assert "NVIDIA GB200" in smi(f"--query-{kind}={names}")
    assert "C+G" in smi()
    for line in (*VERSIONED, *QUERIES, *MONITORS, *MIG, *CHANGES):
        assert smi(*line.split()), line


def test_no_reading_is_torn_and_no_forked_child_hangs(built, node, tmp_path):
    assert races.race(node.load(gpus=2), tmp_path, built / "tests/races", built / native.LIBRARY)
