"""The record of what was broken is exact."""

import json

import pytest

from decaf_ctl.api import GpuNode
from decaf_model import journal
from support.tools import eventually

HOT = {"command": "fault", "gpu": 0, "name": "overheat"}


@pytest.fixture
def apply(node):
    def apply(*changes, **options):
        batch = node.folder / "batch"
        batch.write_text(json.dumps({"changes": changes, **options}))
        return node.do("apply", batch)["changed"]

    yield apply
    node.do("reset")


def episodes(node, *keys):
    """Return these keys of each episode in the journal, as tuples."""
    rows = []
    for episode in node.do("history")["faults"]:
        rows.append(tuple(episode.get(key) for key in keys))
    return rows


def waits(node):
    """Return the hours until each timer starts, in order."""
    return sorted(round((timer["starts_in"] or 0) / 3600) for timer in node.do("status")["timers"])


@pytest.mark.parametrize("labels", [{}, {"id": "same"}])
@pytest.mark.parametrize("exclusive", [False, True])
def test_two_episodes_of_one_fault_each_have_their_timer(node, apply, labels, exclusive):
    batch = [{**HOT, **labels, "after": after, "for": "1h"} for after in ("1ms", "2h")]
    assert apply(*batch, exclusive=exclusive)
    eventually(lambda: node.query("temperature.gpu") == "91")
    assert not apply(*batch, exclusive=exclusive)
    assert (waits(node), episodes(node, "end")) == ([0, 2], [(None,)])


def test_the_same_batch_does_not_play_an_episode_twice(node, apply):
    batch = [{**HOT, "after": after, "for": "1ms"} for after in ("1ms", "20ms", "2h")]
    apply(*batch)
    eventually(lambda: episodes(node, "ended_by") == [("timer",)] * 2)
    assert not apply(*batch)
    assert waits(node) == [2]
    assert apply(batch[0])
    eventually(lambda: len(episodes(node)) == 3)


def test_episodes_that_overlap_end_one_by_one(node, nvml, gpu, apply):
    events = nvml.nvmlEventSetCreate()
    nvml.nvmlDeviceRegisterEvents(gpu, 8, events)
    fault = {**HOT, "name": "nvlink-down"}
    apply({**fault, "for": "1h"}, {**fault, "after": "1ms", "for": "1ms"})
    eventually(lambda: episodes(node, "episode", "ended_by") == [(None, None), (2, "timer")])
    assert [nvml.nvmlEventSetWait(events, 0).eventData for _ in range(2)] == [74, 74]
    assert nvml.nvmlDeviceGetNvLinkState(gpu, 0) == 0


@pytest.mark.parametrize(
    "later", ["--after 1h", "--after 1h --for 1m", "--at 2099-01-01T00:00:00Z"]
)
def test_scheduling_never_ends_a_fault_in_force_and_adding_cancels_none(node, apply, later):
    node.do("fault add --gpu 0 overheat")
    assert node.do(f"fault add --gpu 0 overheat {later}")["changed"]
    assert not node.do(f"fault add --gpu 0 overheat {later}")["changed"]
    assert not node.do("fault add --gpu 0 overheat")["changed"]
    assert (node.query("temperature.gpu"), episodes(node, "end")) == ("91", [(None,)])
    node.do("fault add --gpu 0 overheat --for 1d")
    assert (len(waits(node)), episodes(node, "end")) == (2, [(None,)])


def test_an_id_moves_an_episode_until_it_starts(node, apply):
    for after in ("1h", "3h"):
        node.do(f"fault add --gpu 0 overheat --id a --after {after}")
    assert waits(node) == [3]
    node.do("fault add --gpu 0 overheat --id a")
    assert (waits(node), node.query("temperature.gpu")) == ([], "91")
    node.do("fault add --gpu 0 overheat --id a --after 2h --for 1m")
    assert (waits(node), node.query("temperature.gpu")) == ([2], "91")


def test_twins_in_the_file_and_twin_xids_are_episodes_too(node, apply):
    node.do("xid --gpu 0 13 --after 1h")
    node.do("xid --gpu 0 13 --after 1h")
    first, second = sorted(timer["starts_in"] for timer in node.do("status")["timers"])
    assert first < second
    node.overrides.write_text(
        "faults: [{gpu: 0, name: hang, for: 1h}, {gpu: 0, name: hang, for: 1ms}]"
    )
    node.do("xid --gpu 1 13")
    eventually(
        lambda: {*episodes(node, "fault", "ended_by")} >= {("hang", None), ("hang", "timer")}
    )


@pytest.mark.parametrize(
    ("inject", "heal"),
    [
        ("fail --mode lost", "fail --mode healthy"),
        ("nvlink-error 5", "gpu-reset"),
        ("sram-ecc 3", "sram-ecc 0"),
        ("fabric-health route_unhealthy", "fabric-health healthy"),
    ],
)
def test_healing_one_gpu_of_all_ends_that_one_s_episode_alone(node, inject, heal):
    node.load(gpus=3).do(f"{inject} --gpu all")
    ((gpu, start),) = episodes(node, "gpu", "start")
    node.do(f"{heal} --gpu 1")
    split = [
        (index, began, bool(end)) for index, began, end in episodes(node, "gpu", "start", "end")
    ]
    assert (gpu, split) == ("all", [(0, start, False), (1, start, True), (2, start, False)])


@pytest.mark.parametrize("loss", ["file", "line", "state"])
def test_a_journal_that_lacks_something_says_so_and_keeps_nothing_open(node, loss):
    path = node.folder / "journal.jsonl"
    for line in ("add --gpu 0 overheat", "add --gpu 1 hang", "remove --gpu 1", "add --gpu 2 hang"):
        node.do(f"fault {line}")
    if loss == "file":
        path.unlink()
    elif loss == "line":
        lines = path.read_text().splitlines(True)
        path.write_text("".join(line for line in lines if "cleared" not in line))
    else:
        node.state.unlink()
        node.overrides.write_text("faults: [{gpu: 0, name: overheat}]")
    node.do("xid --gpu 0 13")
    history = node.do("history")
    in_force = set()
    for gpu in node.do("status")["gpus"]:
        in_force.update((gpu["index"], name) for name in gpu["faults"])
    running = [episode for episode in history["faults"] if not episode["end"]]
    assert {(episode["gpu"], episode["fault"]) for episode in running} == in_force
    assert not history["complete"]


def test_a_writer_that_dies_before_the_journal_loses_no_record(node, monkeypatch):
    node.do("fault add --gpu 0 overheat")
    with monkeypatch.context() as dying:
        dying.setattr(journal.Journal, "catch_up", lambda *_, **__: None)
        node.do("fault remove --gpu 0")
    before = node.do("history")
    assert (before["complete"], before["faults"][0]["ended_by"]) == (True, "command")
    assert not node.do("fault remove --gpu 0")["changed"]
    node.state.unlink()
    assert node.do("history")["faults"] == before["faults"]


def test_gpus_that_leave_take_their_faults_and_overrides_along(node):
    node.do("fault add --gpu 1,5 double-bit-ecc")
    node.do("gpu-reset --gpu 5")
    node.do("temp --gpu 6 80")
    node.do("fault add --gpu 7 hang --after 1h")
    node.config.write_text("extends: h100\nsystem: {num_devices: 2}")
    (warning,) = node.do("pstate --gpu 0 0")["warnings"]
    assert warning.startswith("GPU 5,6,7: no longer in the profile")
    node.config.write_text("extends: h100")
    after = node.do("pstate --gpu 0 1")
    assert (after["warnings"], after["after"]["faults"]) == (
        [],
        [{"gpu": 1, "name": "double-bit-ecc"}],
    )
    assert node.query("ecc.errors.uncorrected.aggregate.total", 5) == "0"
    assert node.query("temperature.gpu", 6) == "29"
    assert (6, "override:thermal", "profile") in episodes(node, "gpu", "fault", "ended_by")


def test_what_another_card_cannot_have_ends(node):
    for line in (
        "fault add row-remap-pending",
        "gpu-reset",
        "fault add row-remap-failure",
        "fault add nvlink-down --after 1h",
        "fault add overheat",
        "nvlink-error 5",
    ):
        node.do(f"{line} --gpu 0")
    node.do("set --gpu 0", "mig.gpu_instances=[{profile: 1g.10gb}]")
    node.config.write_text("extends: t4")
    done = node.do("pstate --gpu 0 0")
    warnings = " ".join(done["warnings"])
    for part in ("row-remap-failure", "nvlink-down", "nvlink_error", "mig.gpu_instances", "damage"):
        assert part in warnings
    assert done["before"] == {"version": 1, "faults": [{"gpu": 0, "name": "overheat"}]}
    ended = {fault for fault, by in episodes(node, "fault", "ended_by") if by == "profile"}
    assert ended == {"row-remap-failure", "override:nvlink_error", "override:mig"}


def test_an_override_that_would_hide_a_fault_is_refused(node):
    node.do("fault add --gpu 0 row-remap-pending")
    node.do("fault add --gpu 0 double-bit-ecc")
    node.do("set --gpu 0 ecc.mode_current=disabled")
    assert "cannot have row-remap-pending" in node.attempt("set --gpu 0 remapped_rows=null").err
    assert node.do("status")["gpus"][0]["faults"] == ["double-bit-ecc", "row-remap-pending"]


@pytest.mark.filterwarnings("ignore")
def test_a_reset_ends_a_storm_in_the_api_s_log_too(node):
    api = GpuNode(node.config)
    api.xid(13, 0, count=1_000_000)
    api.xid(31, 1, count=3)
    api.reset()
    codes = [line.split(",")[0][-2:] for line in api.kernel_log() if "Xid" in line]
    assert (codes.count("13"), codes.count("31")) == (1000, 3)
