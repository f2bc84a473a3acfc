"""A command line that is read without click means what it means to click."""

import json
import sys
from itertools import chain
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decaf_ctl import cli, shortcut
from decaf_ctl.change_syntax import CHANGES, Syntax
from decaf_ctl.session import Session
from support.tools import run

VALUES = ["0", "all", "1,2", " 5", "a=b", "add", "", "-5", "-", "--", "--json", "-h"]
GLOBAL_WORDS = [["--json"], ["--dry-run"], ["--config", "c"], ["--file=f"], ["--json=1"], ["--js"]]


def by_click(words):
    """The change's values and the session's flags, or None for a usage error."""
    seen = []

    def batch(syntax, values, warn):
        given_values = {key: value for key, value in values.items() if value not in (None, False)}
        seen.append((syntax, given_values, vars(warn.__self__)))

    with mock.patch.object(Syntax, "batch", batch), mock.patch.object(Session, "change"):
        cli.run(words)
    return seen[0] if seen else None


def by_shortcut(words):
    session = Session()
    change = shortcut.read(words, session)
    return change and (*change, vars(session))


def every_parameter(name):
    syntax = CHANGES[name]
    words = [["value"]] if syntax.operand else []
    for flag in (syntax.target, *syntax.flags):
        words.append([flag.name, "value"] if flag.metavar else [flag.name])
    return words


@pytest.mark.parametrize("name", CHANGES)
def test_every_change_with_all_its_options(name):
    words = ["--json", *name.split(), *chain(*every_parameter(name)), "--config=c", "--dry-run"]
    assert by_shortcut(words) == by_click(words) is not None


@st.composite
def command_lines(draw):
    name = draw(st.sampled_from(list(CHANGES)))
    flag = draw(st.sampled_from([CHANGES[name].target, *CHANGES[name].flags])).name
    value = draw(st.sampled_from(VALUES))
    odd = st.sampled_from([[flag], [flag, value], [f"{flag}={value}"], [value], *GLOBAL_WORDS])
    parts = [part for part in every_parameter(name) if draw(st.integers(0, 4))]
    parts = draw(st.permutations(parts + draw(st.lists(odd, max_size=2))))
    before = draw(st.lists(st.sampled_from(GLOBAL_WORDS), max_size=1))
    return list(chain(*before, name.split(), *parts))


@settings(max_examples=200, deadline=None)
@given(command_lines())
def test_any_command_line_is_read_alike_or_left_to_click(words):
    read = by_shortcut(words)
    assert read is None or read == by_click(words)


def test_a_plain_command_imports_neither_click_nor_yaml(gpu_node):
    program = (
        "import sys; from decaf_ctl.main import run\n"
        "for line in ('temp --gpu 0 50', 'fault add --gpu 0 overheat', '--json status'):\n"
        "    run(line.split())\n"
        "print({'click', 'yaml'} & set(sys.modules))"
    )
    printed = run(sys.executable, "-c", program, env=gpu_node.environment).stdout
    assert printed.count("changed:") == 2
    assert json.loads(printed.splitlines()[-2])["gpus"][0]["faults"] == ["overheat"]
    assert printed.splitlines()[-1] == "set()"
