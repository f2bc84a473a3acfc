"""Reading and planning campaigns."""

import random
from collections import Counter

import pytest

from decaf_controller.campaign import format, planner
from decaf_controller.campaign.fleet import Fleet
from decaf_controller.campaign.plan import AWAY, CAPPED
from decaf_model.base import document
from decaf_model.base.errors import DecafError
from support.campaigns import fleet_of
from support.tools import REPO


def plan(text, fleet=None):
    campaign = format.read(document.parse(text.encode(), "drill.yml"), "drill.yml")
    return planner.plan(campaign, fleet or fleet_of(40))


MIXED = """
seed: 7
steps:
  - {fault: [overheat, hang], hosts: 25%, gpus: 2, spread: 1m, for: 5s}
  - {fault: nvlink-down, same: clique, hosts: 3, for: 1s, repeat: 2, every: 5s}
rates: {mix: llama3, period: 365d, within: 1m}
"""


def test_the_plan_follows_the_seed_and_not_the_order():
    fleet = fleet_of(40)
    hosts = list(fleet.surveys.items())
    random.shuffle(hosts)
    assert plan(MIXED).lines() == plan(MIXED, Fleet(dict(hosts), fleet.groups)).lines()
    assert plan(MIXED).lines() != plan(MIXED.replace("7", "8")).lines()


def test_a_stored_campaign_keeps_its_plan():
    """Users rely on a seed across releases and Python versions."""
    assert [line.split() for line in plan(MIXED).lines()[1:4]] == [
        ["0s", "gpu-10", "2", "nvlink-down", "link", "15", "1s"],
        ["0s", "gpu-13", "2", "nvlink-down", "link", "16", "1s"],
        ["0s", "gpu-9", "6", "nvlink-down", "link", "12", "1s"],
    ]


def test_a_step_s_fault_can_come_back():
    ((change,),) = plan("steps: [{fault: hang, returns_after: 5m}]").schedules().values()
    assert change["returns_after"] == "5m"
    for step, cause in (("xid: 13", "does not last"), ("fault: sram-failure", "no reset or")):
        with pytest.raises(DecafError, match=cause):
            plan(f"steps: [{{{step}, returns_after: 5m}}]")


def test_a_host_that_is_away_keeps_its_place():
    text = "steps: [{fault: overheat, hosts: 10}]"
    fleet = fleet_of(40)
    *expected, last = plan(text).faults
    away = last.host
    planned = plan(text, Fleet({**fleet.surveys, away: None}, fleet.groups))
    assert (planned.faults, planned.left_out[AWAY]) == (expected, 1)


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("steps: [{fault: hang, hosts: all, cliques: 0}]", {"gpu-3"}),
        ("steps: [{fault: hang, same: clique}]", {"gpu-3"}),
        ("{cliques: 0, rates: {mix: llama3, period: 1d, within: 1m}}", {"gpu-3"}),
        ("every_fault: {for: 1s, every: 2s}", {"gpu-3"}),
        ("every_fault: {for: 1s, every: 2s, groups: even}", set()),
        ("steps: [{fault: hang}]", set()),
    ],
)
def test_a_host_that_is_away_and_cannot_keep_its_place_is_named(text, hosts):
    fleet = fleet_of(40)
    assert plan(text, Fleet({**fleet.surveys, "gpu-3": None}, fleet.groups)).passed_over == hosts


def test_any_edit_that_changes_the_plan_changes_its_digest():
    edits = [
        ("7", "8"),
        ("for: 5s", "for: 6s"),
        ("spread: 1m", "spread: 2m"),
        ("gpus: 2", "gpus: 3"),
    ]
    digests = {plan(MIXED.replace(*edit)).digest() for edit in edits}
    assert len(digests | {plan(MIXED).digest()}) == 5
    assert plan(f"# A comment{MIXED}").digest() == plan(MIXED).digest()


@pytest.mark.parametrize(
    ("keys", "hosts", "gpus"),
    [
        ("", 1, 1),
        (", hosts: 26%, gpus: 50%", 10, 4),
        (", hosts: 1%, gpus: 1%", 1, 1),
        (", hosts: all, gpus: all, groups: odd", 20, 8),
        (", hosts: all, cliques: [0, 1], groups: [odd]", 8, 1),
        (", hosts: all, same: clique", 8, 1),
        (", hosts: all, groups: [odd, even], same: group", 20, 1),
    ],
)
def test_shares_counts_and_scopes(keys, hosts, gpus):
    planned = plan(f"steps: [{{fault: overheat{keys}}}]")
    assert [len(fault.placement.gpus) for fault in planned.faults] == [gpus] * hosts


def test_times():
    planned = plan("steps: [{xid: 13, hosts: 2, after: 1m, stagger: 5s, repeat: 2, every: 1h}]")
    assert sorted(fault.start for fault in planned.faults) == [60, 65, 3660, 3665]


def test_the_cap_holds_over_steps_and_rates():
    planned = plan(f"max_hosts: 10%{MIXED}")
    assert (len(planned.schedules()), planned.left_out[CAPPED] > 6) == (4, True)


def test_the_llama_3_mix_has_the_published_rate_and_shares():
    planned = plan("rates: {mix: llama3, period: 54d, within: 10m, fleet: 20480}", fleet_of(400))
    assert len(planned.faults) + sum(planned.left_out.values()) == pytest.approx(4190, rel=0.05)
    counts = Counter(fault.name for fault in planned.faults)
    assert counts["fallen-off-bus"] == pytest.approx(1480, rel=0.1)
    assert counts["double-bit-ecc"] == pytest.approx(720, rel=0.15)
    assert 590 < max(fault.start for fault in planned.faults) <= 600


def test_the_examples_plan():
    texts = [path.read_text() for path in (REPO / "examples/campaigns").iterdir()]
    assert [bool(plan(text).faults) for text in texts] == [True] * 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "does nothing"),
        ("version: 2", "the newest version"),
        ("steps: [{falt: hang}]", r"drill.yml:1: steps.0..falt: unknown key.*'fault'"),
        ("steps: [{hosts: 1}]", "either fault or xid"),
        ("steps: [{fault: hang, hosts: 0%}]", "a share such as"),
        ("steps: [{fault: hang, hosts: 41}]", "only 40"),
        ("steps: [{fault: hang, gpus: 9}]", "has only 8"),
        ("steps: [{fault: hang, for: 30}]", "a duration"),
        ("steps: [{fault: hang, groups: od}]", "no group 'od'; the nearest is 'odd'"),
        ("steps: [{fault: hang, cliques: 99}]", "no host"),
        ("steps: [{fault: hang, same: group}]", "give the groups"),
        ("steps: [{fault: hang, link: 1}]", "has no link"),
        ("steps: [{fault: hang, count: 2}]", "no Xid to repeat"),
        ("steps: [{fault: nvlink-down, link: 30}]", "30 is not active"),
        ("steps: [{fault: driver-not-loaded, gpus: 2}]", "whole node"),
        ("steps: [{fault: hang, for: 5s, repeat: 2, every: 5s}]", "must end before"),
        ("steps: [{fault: hang, gpus: 2, for: 1s, repeat: 999, every: 5s}]", "room for 1000"),
        ("steps: [{fault: hang}, {fault: gsp-timeout}]", r"steps.1.: on gpu-3, no GSP"),
        ("every_fault: {only: ib-errors, groups: even, for: 1s, every: 2s}", "supports ib-errors"),
        ("steps: [{xid: 119}]", r"steps.0.: on gpu-3, no GSP"),
        ("rates: {mix: {hang: 1}, period: 1d, within: 1m}", "per_1000_node_days: missing"),
        ("rates: {mix: llama3, period: 3000d, within: 1m, fleet: 100000}", "limit is 200,000"),
    ],
)
def test_a_mistake_is_named(text, cause):
    fleet = fleet_of(40)
    no_gsp = {"unfit": {"gsp-timeout": "no GSP"}, "unfit_xids": {"119": "no GSP"}}
    fleet.surveys["gpu-3"] = fleet.surveys["gpu-3"]._replace(**no_gsp)
    with pytest.raises(DecafError, match=cause):
        plan(text, fleet)
