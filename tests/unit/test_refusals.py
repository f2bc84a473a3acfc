"""A change that cannot happen as it was asked for fails, and leaves every file as it was."""

import shutil
import signal
import time

import pytest

from decaf_model.base.durations import format_instant
from decaf_model.changes import timing
from decaf_model.faults import catalogue
from decaf_model.node.definition import Fault
from decaf_model.node.fault import REPLACEMENT, FaultEntry
from support.tools import eventually

LONG_AGO = "2020-01-01T00:00:00Z"
ECC_OFF = "set --gpu 0 ecc.mode_current=disabled"


def contents(node):
    return {path.name: path.read_bytes() for path in node.folder.iterdir()}


def refusal(node, line):
    untouched = contents(node)
    outcome = node.attempt(line)
    assert (outcome.code, contents(node)) == (1, untouched)
    return outcome.err


def journalled(node):
    return [episode["fault"] for episode in node.do("history")["faults"]]


@pytest.fixture
def later(monkeypatch):
    """Return a function that moves both clocks on, with nobody to run the timers meanwhile."""
    monkeypatch.setattr("decaf_ctl.timekeeper.ensure", lambda *_: None)

    def move(seconds):
        wall = time.time
        monotonic = time.monotonic
        monkeypatch.setattr(time, "time", lambda: wall() + seconds)
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + seconds)

    return move


@pytest.mark.parametrize(
    ("profile", "lines", "message"),
    [
        ("t4", "nvlink-error --gpu all 5", "no active NVLink"),
        ("t4", "set --gpu 0 nvlink_error.rate=5", "no active NVLink"),
        ("a100", "nvlink-error --gpu 0 5 --links 0,12", "no active link 12"),
        ("v100", "sram-ecc --gpu 0 4", "came with Turing"),
        ("t4", "set --gpu 0 remapped_rows.pending=true", "came with Ampere"),
        ("h100", "set --gpu 0 fan.speed_percent=50", "no fan"),
        ("h100", f"{ECC_OFF}; sram-ecc --gpu all 4", "ECC is off"),
        ("h100", f"{ECC_OFF}; fail --gpu 0 --mode ecc_uncorrectable", "ECC is off"),
        ("h100", f"{ECC_OFF} ecc.errors.volatile.double_bit.total=1", "ECC is off"),
        ("h100", f"{ECC_OFF}; xid --gpu 0 48", "ECC is off"),
        ("h100", "sram-ecc --gpu 0 4 --type correctable --source sm", "no source"),
        ("h100", "set --gpu 0 dynamic_metrics.temperature.base_c=99", "shutdown_threshold_c"),
        ("h100", "set --gpu 0 dynamic_metrics.power.base_mw=50000", "min_limit_mw"),
        ("t4", "xid --gpu 0 74", "no active NVLink"),
        ("t4", "xid --gpu 0 94", "came with Ampere"),
        ("v100", "xid --gpu 0 119", "no GSP"),
        ("h100", "xid --gpu 0 149", "came with Blackwell"),
        ("h100", "fault add --gpu 1 overheat; temp --gpu all 40", "a named fault"),
        ("h100", "fault add --gpu 0 power-brake; throttle --gpu 0 none", "a named fault"),
        ("h100", f"fault add --gpu 0 fallen-off-bus --at {LONG_AGO} --for 1m", "has passed"),
        ("h100", f"fault add --gpu 0 hang --at {LONG_AGO} --after 1d --for 1m --id a", "passed"),
        ("h100", f"xid --gpu 0 13 --at {LONG_AGO}", "has passed"),
    ],
)
def test_what_would_not_show(node, profile, lines, message):
    *earlier, line = lines.split(";")
    node.load(profile, gpus=2)
    for step in earlier:
        node.do(step)
    assert message in refusal(node, line)


@pytest.mark.parametrize(
    ("setter", "line", "message"),
    [
        ("-pl 300", "power --gpu 0 500", "limit is set to 300 W"),
        ("-lgc 900,900", "clocks --gpu 0 1500", "locked"),
    ],
)
def test_a_pin_that_a_setting_would_cap(node, setter, line, message):
    assert node.smi("-i", "0", *setter.split()).returncode == 0
    node.do("pstate --gpu 1 2")
    assert message in refusal(node, line)


def test_set_takes_a_field_back_from_a_setter(node):
    for _ in range(2):
        node.do("set --gpu 0 power.enforced_limit_mw=400000")
        assert node.query("power.limit") == "400.00"
        assert node.smi("-i", "0", "-pl", "300").returncode == 0


def test_a_pin_may_be_repeated_under_a_later_fault(node):
    node.do("temp --gpu all 40")
    node.do("fault add --gpu 1 overheat")
    assert not node.do("temp --gpu all 40")["changed"]


@pytest.mark.parametrize("line", ["throttle --gpu 0 none", "set --gpu 0 features.fp8=true"])
def test_what_is_no_fault_is_not_on_record(node, line):
    assert node.do(line)["changed"]
    assert journalled(node) == []


def test_an_override_ends_with_the_hardware_that_showed_it(node):
    node.do("set --gpu 0 remapped_rows.pending=true")
    node.config.write_text("extends: t4")
    assert node.do("xid --gpu 0 13")["before"] == {"version": 1}


@pytest.mark.parametrize("change", ["fault add --gpu 0 overheat --for 2s", "xid --gpu 0 13"])
def test_what_has_been_played_at_its_date_is_no_change_afterwards(node, later, change):
    line = f"{change} --at {format_instant(time.time())}"
    assert node.do(line)["changed"]
    for seconds in (3, 3600):
        later(seconds)
        assert not node.do(line)["changed"]
    assert len(journalled(node)) == 1


def test_a_fault_whose_time_has_begun_keeps_its_end(node, later):
    node.do(f"fault add --gpu 0 overheat --at {format_instant(time.time() - 3600)} --for 2h")
    assert 3500 < node.do("status")["timers"][0]["ends_in"] <= 3600


def test_an_intermittent_fault_from_the_past_waits_for_its_next_turn(node, later):
    start = format_instant(time.time() - 5400)
    node.do(f"fault add --gpu 0 fallen-off-bus --at {start} --for 1m --every 1h")
    assert journalled(node) == []
    assert 1700 < node.do("status")["timers"][0]["starts_in"] <= 1800


def test_what_passed_while_nobody_ran_the_timers_does_not_happen(node, later):
    node.do("fault add --gpu 0 fallen-off-bus --after 1m --for 1m")
    node.do("fault add --gpu 1 hang --after 1m --for 1m --every 1h")
    node.do("xid --gpu 2 13 --after 1m")
    node.do("fault add --gpu 3 overheat --after 1m --for 1h")
    later(120 + timing.LATE_SECONDS)
    node.do("reset --gpu 7")
    assert journalled(node) == ["overheat"]
    assert [timer["name"] for timer in node.do("status")["timers"]] == ["hang", "overheat"]


def test_a_stored_entry_from_the_past_opens_and_does_not_happen(node):
    node.state.unlink()
    node.overrides.write_text(f"faults: [{{gpu: 0, name: hang, at: {LONG_AGO}, for: 1m}}]")
    node.do("xid --gpu 1 13")
    assert journalled(node) == ["xid"]


def add_a_newer_fault(node, monkeypatch):
    """Add it as a release would that has one more fault, with a key that this one lacks."""
    keys = {"name": "cracked-die", "cure": REPLACEMENT, "xids": [{"code": 200, "text": "Cracked"}]}
    newer = Fault({**keys, "cracks": 2}, "0123456789abcdef")
    with monkeypatch.context() as release:
        release.setattr(catalogue, "__version__", "99.0.0")
        release.setattr(catalogue, "builtin", {newer.name: newer}.get)
        node.do("fault add --gpu 1 cracked-die")


@pytest.fixture
def rolled_back(node, monkeypatch):
    add_a_newer_fault(node, monkeypatch)
    return node


def test_a_fault_of_another_release_is_refused_by_name_and_kept(rolled_back):
    for line in ("status", "temp --gpu 0 50", "gpu-reset --gpu 1", "mig --gpu 0 7g.80gb"):
        assert "unknown fault 'cracked-die'" in refusal(rolled_back, line)
    (episode,) = rolled_back.do("history")["faults"]
    assert (episode["fault"], episode["end"]) == ("cracked-die", None)
    rolled_back.state.unlink()
    assert "overrides.yaml:3: faults[0].name: unknown fault 'cracked-die'" in refusal(
        rolled_back, "temp --gpu 0 50"
    )


@pytest.mark.parametrize("way", ["edit", "reset"])
def test_such_a_fault_can_be_removed_on_purpose(rolled_back, way):
    if way == "edit":
        rolled_back.overrides.write_text("version: 1\n")
    rolled_back.do("reset --gpu 1")
    (episode,) = rolled_back.do("history")["faults"]
    assert (episode["fault"], episode["ended_by"]) == ("cracked-die", way)


def test_so_is_a_key_that_another_release_gave_an_entry(node, monkeypatch):
    document = FaultEntry.document
    with monkeypatch.context() as release:
        release.setattr(FaultEntry, "document", lambda entry: {**document(entry), "severity": 2})
        node.do("fault add --gpu 1 overheat")
    assert "unknown key 'severity' of the fault 'overheat'" in refusal(node, "temp --gpu 0 50")


def test_a_fabric_and_a_fan_that_a_command_adds_do_show(node):
    node.load("t4", gpus=1).do("fabric-health --gpu 0 route_unhealthy")
    node.do("fan --gpu 0 60")
    assert node.query("fan.speed,fabric.health.summary") == "60, Unhealthy"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"faults: [{{gpu: 0, name: hang, at: {LONG_AGO}, for: 1m}}]", "has passed"),
        (f"faults: [{{gpu: 0, name: xid, code: 13, at: {LONG_AGO}}}]", "has passed"),
        ("all: {nvlink_error: {rate: 5}}", "no active NVLink"),
        ("devices: {9: {thermal: {temperature_gpu_c: 80}}}", "GPU 9 is not on this node"),
    ],
)
def test_an_edit_of_the_overrides_is_held_to_the_same_rules(node, text, message):
    node.load("t4").overrides.write_text(text)
    assert message in refusal(node, "pstate --gpu 1 2")
    assert journalled(node) == []


@pytest.mark.parametrize("has_state", [True, False])
def test_the_agent_names_an_unknown_fault_and_keeps_it(agent, monkeypatch, has_state):
    node = agent.start().node
    agent.stop(signal.SIGKILL)
    add_a_newer_fault(node, monkeypatch)
    # What a stop leaves: no mark of a running agent, so that the next start is a reboot.
    shutil.rmtree(agent.root / "run", ignore_errors=True)
    if not has_state:
        node.state.unlink()
    stored = node.overrides.read_text(), (node.folder / "journal.jsonl").read_text()
    agent.spawn()
    eventually(lambda: "unknown fault 'cracked-die'" in agent.log.read_text())
    assert not agent.status.get("ready")
    agent.stop()
    assert (node.overrides.read_text(), (node.folder / "journal.jsonl").read_text()) == stored
