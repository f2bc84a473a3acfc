"""Coverage-guided fuzzing of the C reader and of the Python parsers, both with libFuzzer."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import pytest

from decaf_model.statefile import layout
from support import sweep
from support.stress import SEED, size
from support.tools import REPO, need, require, run

SANITIZE = "-g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def arguments(corpus, short):
    """Return libFuzzer's arguments: `short` runs in CI, and else two minutes.

    An input that fails is kept in build/fuzz.
    """
    failures = REPO / "build/fuzz"
    failures.mkdir(parents=True, exist_ok=True)
    limit = size(f"-runs={short}", "-max_total_time=120")
    return limit, f"-seed={SEED}", "-timeout=100", f"-artifact_prefix={failures}/", str(corpus)


def reach(log):
    """Check that the fuzzer got into the code, and describe how far."""
    runs, edges = re.search(r"#(\d+)\s+DONE +cov: (\d+)", log).groups()
    assert int(edges) > 100
    return f"{int(runs):,} inputs reached {int(edges):,} edges"


def test_the_state_reader(node, tmp_path, nvidia_header, figure):
    header = tmp_path / "include/decaf_state.h"
    program = tmp_path / "fuzz"
    run("make", "-C", REPO / "native", f"OUT={tmp_path}", f"PYTHON={sys.executable}", header)
    (tmp_path / "calls.c").write_text(sweep.source(nvidia_header, "fuzz_state.h"))
    cc = need("clang"), "-w", "-D_GNU_SOURCE", f"-I{header.parent}", f"-I{REPO}/native/tests"
    run(*cc, "-c", tmp_path / "calls.c", cwd=tmp_path)
    sources = f"-I{REPO}/native/include", *sorted(REPO.glob("native/nvml/*/*.c")), "calls.o"
    flags = *SANITIZE.split(), "-fsanitize=fuzzer", size("-O0", "-O1"), "-fno-strict-aliasing"
    run(*cc, *flags, *sources, "-o", program, cwd=tmp_path)

    environment = {**sweep.enrich(node), "FUZZED_STATE": str(node.state)}
    state = node.state.read_bytes()
    live_buffer = state[layout.GENERATION_AT] % 2
    live = state[layout.PAGE_SIZE + live_buffer * layout.BUFFER_SIZE :]
    records_size = layout.SNAPSHOT.unpack_from(live)[0]
    records = live[: layout.SNAPSHOT.size + records_size]
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for choice in range(96):
        (corpus / f"{choice}").write_bytes(
            bytes([choice, choice // 3]) + state[: layout.HEADER.size] + records
        )
    command = program, "-close_fd_mask=2", *arguments(corpus, 2000)
    log = run(*command, cwd=tmp_path, errors="replace", env=environment).stderr
    figure(f"fuzzing the state reader: {reach(log)}")


@pytest.fixture(scope="module")
def fuzzers(tmp_path_factory):
    require(importlib.util.find_spec("atheris"), "needs atheris")
    with subprocess.Popen(
        [sys.executable, REPO / "tests/stress/fuzz_targets.py"],
        cwd=tmp_path_factory.mktemp("fuzzers"),
        env={**os.environ, "PYTHONPATH": str(REPO / "tests")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process


@pytest.mark.xdist_group("parsers")
@pytest.mark.parametrize(
    "target", ["profile", "overrides", "fault", "campaign", "capture", "relay", "request"]
)
def test_a_parser(target, fuzzers, tmp_path, figure):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    print(json.dumps([target, *arguments(corpus, 300)]), file=fuzzers.stdin, flush=True)
    code, log = json.loads(fuzzers.stdout.readline())
    assert code == 0, log[-6000:]
    figure(f"fuzzing the {target} parser: {reach(log)}")
