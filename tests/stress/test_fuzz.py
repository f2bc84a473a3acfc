"""Coverage-guided fuzzing of the C reader and of the Python parsers, both with libFuzzer."""

import importlib.util
import os
import re
import sys

import pytest

from decaf_model.statefile import layout
from support import sweep
from support.stress import SEED, size
from support.tools import REPO, need, require, run

SANITIZE = "-g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def fuzz(folder, command, short, **how):
    """A number of runs in CI, and else two minutes. An input that fails is kept in build/."""
    (kept := REPO / "build/fuzz").mkdir(parents=True, exist_ok=True)
    limit = size(f"-runs={short}", "-max_total_time=120")
    flags = limit, f"-seed={SEED}", "-timeout=100", f"-artifact_prefix={kept}/"
    log = run(*command, *flags, folder, cwd=folder.parent, errors="replace", **how).stderr
    runs, edges = re.search(r"#(\d+)\s+DONE +cov: (\d+)", log).groups()
    assert int(edges) > 100
    return f"{int(runs):,} inputs reached {int(edges):,} edges"


def test_the_state_reader(node, tmp_path, nvidia_header, figure):
    header, program = tmp_path / "include/decaf_state.h", tmp_path / "fuzz"
    run("make", "-C", REPO / "native", f"OUT={tmp_path}", f"PYTHON={sys.executable}", header)
    (tmp_path / "calls.c").write_text(sweep.source(nvidia_header, "fuzz_state.h"))
    cc = need("clang"), "-w", "-D_GNU_SOURCE", f"-I{header.parent}", f"-I{REPO}/native/tests"
    run(*cc, "-c", tmp_path / "calls.c", cwd=tmp_path)
    sources = f"-I{REPO}/native/include", *sorted(REPO.glob("native/nvml/*.c")), "calls.o"
    flags = *SANITIZE.split(), "-fsanitize=fuzzer", size("-O0", "-O1"), "-fno-strict-aliasing"
    run(*cc, *flags, *sources, "-o", program, cwd=tmp_path)

    environment = {**sweep.enrich(node), "FUZZED_STATE": str(node.state)}
    state = node.state.read_bytes()
    live = state[layout.PAGE_SIZE + state[layout.GENERATION_AT] % 2 * layout.BUFFER_SIZE :]
    records = live[: layout.SNAPSHOT.size + layout.SNAPSHOT.unpack_from(live)[0]]
    (corpus := tmp_path / "corpus").mkdir()
    for choice in range(96):
        (corpus / f"{choice}").write_bytes(
            bytes([choice, choice // 3]) + state[: layout.HEADER.size] + records
        )
    command = program, "-close_fd_mask=2"
    figure(f"fuzzing the state reader: {fuzz(corpus, command, 2000, env=environment)}")


@pytest.mark.parametrize("target", ["profile", "overrides", "campaign", "capture", "relay"])
def test_a_parser(target, tmp_path, figure):
    require(importlib.util.find_spec("atheris"), "needs atheris")
    (corpus := tmp_path / "corpus").mkdir()
    command = sys.executable, REPO / "tests/stress/fuzz_targets.py", target
    environment = {**os.environ, "PYTHONPATH": str(REPO / "tests")}
    figure(f"fuzzing the {target} parser: {fuzz(corpus, command, 300, env=environment)}")
