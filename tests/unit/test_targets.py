"""A change for all GPUs is that change for each, and one for a GPU leaves the others alone."""

import itertools
import json

import pytest
from hypothesis import strategies as st

from decaf_model.base import document
from decaf_model.base.errors import DecafError, ignore
from decaf_model.base.tree import flatten
from decaf_model.changes import recording, recovery
from decaf_model.changes.batch import Batch
from decaf_model.node.node import Node
from decaf_model.node.profile import Profile
from decaf_model.spec import profile
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve
from decaf_model.store import read_clock, this_process
from support.generated import for_all

GPUS = (0, 1)
GPU_RESET = {"command": "gpu-reset"}
RESET = {"command": "reset"}
ABSENT = {"state": "absent"}
# The changes of one family bear on the same fields.
FAMILIES = {
    "failure": [
        {"command": "fail", "mode": "lost", "xid": 79},
        {"command": "fail", "mode": "ecc_uncorrectable"},
        {"command": "fail", "mode": "healthy"},
        {"command": "fault", "name": "double-bit-ecc"},
        {"command": "fault", "name": "fallen-off-bus", **ABSENT},
        {"command": "fault", **ABSENT},
    ],
    "temperature": [
        {"command": "temp", "celsius": 60},
        {"command": "temp", "celsius": 70},
        {"command": "temp", **ABSENT},
        {"command": "set", "values": {"thermal.max_operating_c": 80}},
        {"command": "set", "values": {"dynamic_metrics.temperature.variance_c": 2}},
    ],
    "load": [
        {"command": "power", "watts": 300},
        {"command": "power", **ABSENT},
        {"command": "util", "percent": 50},
        {"command": "util", **ABSENT},
        {"command": "set", "values": {"utilization.gpu": 7}},
        {"command": "set", "values": {"utilization.gpu": 7}, **ABSENT},
    ],
    "clocks": [
        {"command": "throttle", "reasons": "thermal"},
        {"command": "throttle", "reasons": "none"},
        {"command": "throttle", **ABSENT},
        {"command": "fan", "percent": 40},
        {"command": "fan", **ABSENT},
    ],
    "links": [
        {"command": "nvlink-error", "rate": 5, "links": [1, 2]},
        {"command": "nvlink-error", "rate": 0, "links": [1]},
        {"command": "nvlink-error", "rate": 0},
        {"command": "fabric-health", "conditions": "route_unhealthy"},
        {"command": "fabric-health", "conditions": "healthy"},
        {"command": "set", "values": {"fabric.health_summary": "unhealthy"}},
    ],
    "memory": [
        {"command": "sram-ecc", "count": 3},
        {"command": "sram-ecc", "count": 0},
        {"command": "set", "values": {"remapped_rows.pending": True}},
        {"command": "set", "values": {"remapped_rows.pending": True}, **ABSENT},
        {"command": "set", "values": {"remapped_rows": None}},
    ],
}


@pytest.fixture(scope="module")
def healthy():
    dynamic = {"temperature": {"base_c": 40, "ramp_c": 5}, "utilization": {"gpu_max": 30}}
    changes = {
        "system": {"num_devices": len(GPUS)},
        "device_defaults": {"dynamic_metrics": dynamic},
    }
    described = profile.overlay(profile.load("h100"), changes)
    resolved = resolve(described, HostFacts.from_environment({}, 4), "h100")
    return recording.record_changes(Node("node-a", Profile(resolved)), "profile", read_clock())


def applied(node, change, targets):
    """Return the node after a change, or as it was if the change is refused."""
    try:
        if change is GPU_RESET:
            for index in GPUS if targets == "all" else targets:
                node = recovery.gpu_reset(node, index, this_process(), read_clock())
            return node
        return Batch.read(document.wrap([{**change, "gpu": targets}])).apply(
            node, read_clock(), this_process(), ignore
        )
    except DecafError:
        return node


def shown(node, index):
    """Return a GPU's faults and values. A count of 0 reads the same as none."""
    health = node.health(index)
    values = flatten(health.gpu.fields)
    return health.fault_names, {
        path: value for path, value in values.items() if value not in (0, "none")
    }


def failures_on_record(node, index):
    in_force = (episode for episode in node.journal_state.in_force if episode.gpu in (index, "all"))
    return sorted(
        episode.fault for episode in in_force if not episode.fault.startswith("override:")
    )


def check_against_reference(healthy, steps):
    """Compare each step with a node that names each GPU, and so has no override for all."""
    node = reference = healthy
    for change, target in steps:
        before = node
        node = applied(node, change, target)
        reference = applied(reference, change, list(GPUS) if target == "all" else target)
        for index in GPUS:
            assert shown(node, index) == shown(reference, index), steps
            assert failures_on_record(node, index) == failures_on_record(reference, index), steps
        if target != "all":
            assert shown(node, 1) == shown(before, 1), steps
        assert applied(node, change, target).overrides == node.overrides, steps


def steps_of(family):
    return list(itertools.product([*FAMILIES[family], RESET, GPU_RESET], ["all", [0]]))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_pair(healthy, family):
    for steps in itertools.product(steps_of(family), repeat=2):
        check_against_reference(healthy, steps)


@pytest.mark.parametrize("family", FAMILIES)
def test_longer_sequences(healthy, family):
    @for_all(15, 1500, st.lists(st.sampled_from(steps_of(family)), min_size=3, max_size=6))
    def law(steps):
        check_against_reference(healthy, steps)

    law()


def answering(node):
    return [node.smi("-i", str(index), "-q").returncode == 0 for index in range(3)]


def test_reset_of_one_gpu_ends_a_failure_of_all_there_and_nowhere_else(node):
    node.load(gpus=3).do("fail --gpu all --mode lost --xid 79")
    assert node.do("reset --gpu 0")["warnings"] == []
    assert answering(node) == [True, False, False]
    episodes = node.do("history")["faults"]
    assert [(episode["gpu"], episode["ended_by"]) for episode in episodes] == [
        (0, "reset"),
        (1, None),
        (2, None),
    ]
    assert len({episode["start"] for episode in episodes}) == 1


def test_healing_all_gpus_ends_the_failure_of_one(node):
    node.load(gpus=3).do("fail --gpu 2 --mode lost")
    assert node.do("fail --gpu all --mode healthy")["after"] == {"version": 1}
    assert answering(node) == [True, True, True]


def test_a_gpu_that_was_healed_fails_again_with_all(node):
    node.load(gpus=3)
    for line in ("all --mode lost", "1 --mode healthy", "all --mode lost"):
        node.do(f"fail --gpu {line}")
    assert answering(node) == [False, False, False]


def test_within_a_batch_a_gpu_s_own_value_wins_in_any_order(node):
    lines = ["- {command: temp, gpu: 0, celsius: 90}", "- {command: temp, gpu: all, celsius: 50}"]
    for order, is_change in ((lines, True), (lines[::-1], False)):
        batch = node.folder / "batch"
        batch.write_text("\n".join(order))
        assert node.do("apply", batch)["changed"] == is_change
        assert [node.query("temperature.gpu", index) for index in GPUS] == ["90", "50"]


def test_healing_some_links_leaves_the_others(node):
    node.do("nvlink-error --gpu 0 5 --links 1,2")
    after = node.do("nvlink-error --gpu 0 0 --links 1")["after"]
    assert after["devices"]["0"] == {"nvlink_error": {"rate": 5, "links": [2]}}


def test_a_gpu_that_is_named_twice_gets_one_xid(node):
    node.load(gpus=2).do("xid --gpu 0,all,0 13")
    assert [episode["gpu"] for episode in node.do("history")["faults"]] == [0, 1]


def test_only_a_reset_that_names_a_gpu_and_changes_it_is_a_replacement(node):
    node.load(gpus=3).do("fault add --gpu 0,1 inforom-corrupted")
    node.do("reset --gpu 1,2")
    node.do("reset")
    history = node.do("history")
    steps = [(step["step"], step["gpu"], step["time"]) for step in history["steps"]]
    assert steps == [("replacement", 1, history["faults"][1]["end"])]


@pytest.mark.parametrize("start", ["", "--after 1ms"])
def test_a_loss_under_load_is_on_record_once_as_spreading(node, start):
    node.do("process add --gpu 0 --pid 41")
    node.do(f"fault add --gpu 0,1 fallen-off-bus {start}")
    for _ in range(2):
        node.do("xid --gpu 2 13")
    lines = (node.folder / "journal.jsonl").read_text().splitlines()
    records = [
        (record["event"], record["gpu"]) for record in map(json.loads, lines) if record["gpu"] != 2
    ]
    assert records == [("injected", 0), ("injected", 1), ("spread", 0)]
    assert [episode["end"] for episode in node.do("history")["faults"] if episode["gpu"] != 2] == [
        None,
        None,
    ]
