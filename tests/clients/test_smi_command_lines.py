"""Generated command lines give the exit code, output and state that NVIDIA's nvidia-smi gives.

Decaf's is stricter in one way: it refuses a change of which NVIDIA's would ignore a part.
"""

import itertools
import random
import re
import shlex
from typing import NamedTuple

import pytest

from decaf_model.base import native
from decaf_model.store import Store
from support.clients import nvidia_smi
from support.stress import SEED, size
from support.tools import run

HEADER_BYTES = 4096  # Of the state file. Each publish changes them.
LINES_OF_THREE_OR_FOUR = size(30, 3000)


def split(text):
    """Return the items between bars and line ends."""
    return [item.strip() for item in re.split(r"[|\n]", text.strip())]


# A line is a start and some of these parts, in any order and with repeats.
PARTS = {
    "": split("""
        -i 0 | -i 1, | --id=0,,1 | -i '' | 3 | --bogus | -x | -d ECC, | -eow | -sc 0
        -m 0 | -B | --version | -q | --query-gpu=index --format=csv | -r | -r=1
        --query-compute-apps=pid --format=csv | -pm 1 | -pl 300W | -lgc tdp
    """),
    "nvlink": split("""
        -s | -e | -re | -gt rd | -gt x | -i 0 | -i 1 | -l 1 | -l 1x | -l | 3
    """),
    "drain": split("""
        -p 0000:53:00.0 | -p 0000:64:00.0 | -p 00000000:53:00.0 | -p 0000:53:00.1 | -m 1
        -m 0 | -m 1x | -q | 3
    """),
    "topo": split("""
        -m | -mp | -p2p r | -c 0 | -c x | -n 5 | -p | -C | -gnid | -M | -i 0 | -i 0,1
    """),
    "dmon -c 1": split("""
        -s cp | -s px | -o x | --format csv, | --format nounits | -i 1 | -i 0,9
    """),
    "pmon -c 1": split("""
        -s mu | -s u | -i 1 | -i 9
    """),
    "conf-compute -f": split("""
        -f | -d | -srs x | -i 0 | -i 9 | 3
    """),
    "mig -i 0": split("""
        -lgi | -lci | -dci | -dgi | -cgi 19, | -cci | -C | -gi 13 | -gi 9 | 3
    """),
}
WRITTEN = split("""
    -r 3 | -r -i | -q -i -x | -i --bogus | -r -i 0 -i 1 | -r -i '0, 1' | -r -i 0x1
    -r -f log | -r -l | -r '' | -L -L | -L -f log | -h -r | -pm enabled | -c default
    -pm 1x | -pm '' | -pm +1 | -pm -i 0 | -acp x | -pl '300.00 W' | -pl 300 -sc 1
    -pl 300 -sc 2 | -pl 300 -sc x | -lgc 1500 -m x | -lmc tdp | -ac tdp,tdp
    -ac '2619, 1980' | -gtt 50x | -g 0 -g 1 -r | topo -c 99999
    --query-gpu=index --format=csv -i 0,9 | --query-gpu=index --format=csv -g 0
    --query-gpu=index --format=noheader | --query-gpu --format=csv | topo -n 9 -i 0
    pmon -c 1 -o x
""")
# NVIDIA's exits with 0, having done less than the line says, or something else.
PARTLY_IGNORED = split("""
    -r -i 0,9 | -r -i 0 -g 1 | -pl 300,400 | -pl 300x | -lgc -1 | -lgc 1500 -m 9
    drain -p 0000:53:00.0 -m 2 | drain -p 0000:53:00.0 -m '' | nvlink -re -l 99
    drain -p 0000:53:00.0,0000:64:00.0 -m 1 | nvlink -re -i 0 -i 1 | nvlink -re -gBwMode
""")
PARTLY_IGNORED_WITH_MIG = split("""
    -dci -lgi | -dci -gi 13,99 | -dci -ci x | -dci -gi 12 -gi 13 | -dci -i 0,9 | -cgi 19:x
    -cgi '' | -cgi 19 -gi 1 | -cgi 19 -cgi 14 | -dgi -gi 4 -ci 0
""")
STRICTER = re.compile(
    "has more than one value|cannot be used with|instance has the ID|Nothing to do"
)
LAID_OUT_BY_VERSION = re.compile("NVSMI LOG|nvidia_smi_log|NVIDIA-SMI|--help")


class Outcome(NamedTuple):
    code: int
    output: str
    change: object


@pytest.fixture
def attempt(node, tmp_path):
    """Run a line with one program, and then put the node's state back."""
    node.load(gpus=2).smi("-pm", "0")
    store = Store.in_folder(str(node.folder), pytest.fail)
    saved = b""

    def header():
        with node.state.open("rb") as file:
            return file.read(HEADER_BYTES)

    def attempt(program, line):
        nonlocal saved
        if header() != saved[:HEADER_BYTES]:
            saved = node.state.read_bytes()
        options = {"env": node.environment, "cwd": tmp_path, "timeout": 60}
        done = run(program, *shlex.split(line), check=False, **options)
        change = None
        if header() != saved[:HEADER_BYTES]:
            after = store.published()
            steps = [(record.step.step, record.step.gpu) for record in after.journal_state.pending]
            change = after.settings_of(0), after.settings_of(1), steps
            with node.state.open("r+b") as file:
                file.write(saved)
        output = done.stdout + done.stderr
        return Outcome(
            done.returncode, "" if LAID_OUT_BY_VERSION.search(output) else output, change
        )

    return attempt


def make_instances(node):
    for line in ("-mig 1", "mig -cgi 19,19 -C", "mig -cgi 14"):
        assert node.smi(*line.split()).returncode == 0


def generated_lines(start):
    """Return every part and every pair, and a sample of longer lines."""
    parts = PARTS[start]
    lines = [*itertools.product(parts), *itertools.product(parts, parts)]
    rng = random.Random(SEED)
    for _ in range(LINES_OF_THREE_OR_FOUR):
        lines.append(rng.choices(parts, k=rng.randint(3, 4)))
    return [" ".join((start, *line)) for line in lines]


def agrees(ours, theirs):
    if ours.change is None and ours.code and STRICTER.search(ours.output):
        return True
    if ours.code and theirs.code:  # With two mistakes in a line, either may be the one named.
        return ours.code == theirs.code and ours.change in (None, theirs.change)
    return ours == theirs


@pytest.mark.parametrize("start", PARTS)
def test_generated_lines(node, attempt, start):
    if start.startswith("mig"):
        make_instances(node)
    differences = []
    for line in generated_lines(start):
        ours = attempt(native.path(native.SMI), line)
        theirs = attempt(nvidia_smi(550), line)
        if not agrees(ours, theirs):
            differences.append(f"{line}\n  {ours!s:.250}\n  {theirs!s:.250}")
    assert not differences, "\n".join(differences)


def test_written_lines_get_the_same_words(attempt):
    for line in WRITTEN:
        assert attempt(native.path(native.SMI), line) == attempt(nvidia_smi(550), line), line


@pytest.mark.parametrize("has_mig", [False, True])
def test_a_change_is_never_made_in_part(node, attempt, has_mig):
    lines = PARTLY_IGNORED
    if has_mig:
        make_instances(node)
        lines = [f"mig {line}" for line in PARTLY_IGNORED_WITH_MIG]
    for line in lines:
        assert attempt(nvidia_smi(550), line).code == 0, line
        ours = attempt(native.path(native.SMI), line)
        assert (ours.code in (2, 6), ours.change) == (True, None), line


def test_a_bus_reset_needs_driver_580(node, attempt):
    smi = native.path(native.SMI)
    assert attempt(smi, "-r bus -i 1") == attempt(smi, "-r -i 1")
    node.load("a100", gpus=2).smi("-pm", "0")
    assert attempt(smi, "-r bus") == attempt(nvidia_smi(550), "-r bus")
