"""Faults that are intermittent, and faults that come back after their cure."""

import pytest

from decaf_ctl.api import GpuNode
from decaf_model.changes import recovery
from decaf_model.store import Store
from support.tools import eventually


def faults(node):
    return node.do("status")["gpus"][0]["faults"]


def ends(node):
    return [episode["ended_by"] for episode in node.do("history")["faults"]]


def test_an_intermittent_fault_keeps_its_beat_and_each_turn_is_an_episode(node, nvml, gpu, later):
    events = nvml.nvmlEventSetCreate()
    line = "nvlink-down --after 1m --for 10s --every 1m"
    nvml.nvmlDeviceRegisterEvents(gpu, 8, events)
    node.do(f"fault add --gpu 0 {line}")
    # The last turn but one is an hour late, and those that it has missed are left out.
    for seconds, is_up in ((59, 1), (1, 0), (9, 0), (1, 1), (49, 1), (1, 0), (3630, 1), (30, 0)):
        later(seconds)
        assert not node.do(f"fault add --gpu 0 {line}")["changed"]
        assert nvml.nvmlDeviceGetNvLinkState(gpu, 0) == is_up
    assert [nvml.nvmlEventSetWait(events, 0).eventData for _ in range(3)] == [74] * 3
    assert ends(node) == ["timer", "timer", None]


@pytest.mark.parametrize(
    ("name", "left"), [("nvlink-down", [0, 0]), ("overheat", [1, 0]), ("inforom-corrupted", [1, 1])]
)
def test_between_its_turns_it_is_cured_by_the_same_step(node, later, name, left):
    api = GpuNode(node.config)
    timer_counts = []
    api.add_fault(name, 0, duration=10, every=60)
    later(10)
    for step in (lambda: api.gpu_reset(0), api.restart):
        step()
        timer_counts.append(len(node.do("status")["timers"]))
    later(50)
    assert (timer_counts, faults(node)) == (left, [name] if left[1] else [])


def test_a_fault_comes_back_that_long_after_the_last_step_and_adds_its_damage(node, later):
    line = "fault add --gpu 0 double-bit-ecc --returns-after 5m"
    node.do(line)
    node.do("gpu-reset --gpu 0")
    later(200)
    assert not node.do(line)["changed"]
    GpuNode(node.config).restart()
    later(299)
    assert faults(node) == []
    later(1)
    fields = "ecc.errors.uncorrected.volatile.total,ecc.errors.uncorrected.aggregate.total"
    assert (node.query(fields), ends(node)) == ("1, 2", ["gpu-reset", None])
    node.do("gpu-reset --gpu 0")
    node.do("fault remove --gpu 0 double-bit-ecc")
    later(3600)
    assert faults(node) == []


def test_it_comes_back_after_a_client_s_reset_with_no_agent_and_no_command(node, nvml, gpu):
    node.do("fault add --gpu 0 nvlink-down --returns-after 1ms")
    events = nvml.nvmlEventSetCreate()
    nvml.nvmlDeviceRegisterEvents(gpu, 8, events)
    try:
        assert node.free_for_a_reset().smi("-r", "-i", "0").returncode == 0
        assert nvml.nvmlEventSetWait(events, 60_000).eventData == 74
        eventually(lambda: ends(node) == ["gpu-reset", None])
    finally:
        node.do("reset")


def test_a_reload_leaves_what_the_gpu_has_recorded(node):
    for name in ("sm-exception", "row-remap-pending", "nvlink-down", "fabric-refused", "overheat"):
        node.do(f"fault add --gpu 0 {name}")
    before = Store.in_folder(str(node.folder), pytest.fail).published()
    left = recovery.after_step(before, "driver-reload").overrides.faults
    assert [episode.fault.name for episode in left] == [
        "nvlink-down",
        "overheat",
        "row-remap-pending",
    ]


def test_the_file_is_held_to_the_same_rules(node):
    node.overrides.write_text("faults: [{gpu: 0, name: overheat, every: 1m}]")
    assert "faults[0]: a fault must end before it repeats" in node.attempt("temp --gpu 0 40").err
