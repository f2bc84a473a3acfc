"""Completion, in real shells."""

import os

import pytest

from support.tools import BIN, need, run

BASH = """
eval "$(nvml-mock-ctl completion bash)"
compopt() { echo "$2"; }
COMP_WORDS=(nvml-mock-ctl $0); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_nvml_mock_ctl_completion nvml-mock-ctl; echo "${COMPREPLY[@]}"
"""


@pytest.fixture
def shell(node):
    environment = {**node.environment, "PATH": f"{BIN}:{os.defpath}", "HOME": str(node.folder)}
    return lambda name, *words: run(need(name), *words, env=environment).stdout.split()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("fa", "fabric-health fail fan fault"),
        ("fault add --gpu 0 row", "row-remap-failure row-remap-pending"),
        ("fail --gpu 7", "7"),
        ("fail --mode l", "lost"),
        ("throttle --gpu 0 hw_p", "hw_power_brake_slowdown"),
        ("set --gpu 0 pcie.current_link_w", "pcie.current_link_width="),
        ("exec --profile gb", "gb200 gb300"),
        ("profile show ./", "default"),
    ],
)
def test_bash(shell, typed, offered):
    assert shell("bash", "-c", BASH, typed) == offered.split()


def test_a_node_s_own_faults_are_offered(shell, node):
    (node.folder / "own.yaml").write_text("{name: hangover, cure: none, log: [a]}")
    node.do("fault define", node.folder / "own.yaml")
    assert shell("bash", "-c", BASH, "fault show han") == ["hang", "hangover"]
    assert shell("bash", "-c", BASH, "fault undefine han") == ["hangover"]
    assert shell("bash", "-c", BASH, "fault add --cure rep") == ["replacement"]


def test_fish(shell):
    script = "nvml-mock-ctl completion fish | source; complete -C 'nvml-mock-ctl fault add fall'"
    assert shell("fish", "--no-config", "-c", script) == ["fallen-off-bus"]


def test_zsh(shell):
    script = """
compdef() { :; }; compadd() { print -l $completions; }
eval "$(nvml-mock-ctl completion zsh)"
words=(nvml-mock-ctl fault add fall); CURRENT=4; _nvml_mock_ctl_completion"""
    assert shell("zsh", "-fc", script) == ["fallen-off-bus"]
