"""The hosts' record of work, and the score that follows from it."""

import json
import os
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decaf_controller.score import ground_truth, scorecard, scoring
from decaf_controller.score.records import Outage, Reading
from decaf_model.base.durations import parse_instant
from decaf_model.base.errors import DecafError, ignore
from decaf_model.base.running import Running
from decaf_model.journal import work
from decaf_model.store import Store, read_clock
from decaf_workloads.core import listing
from decaf_workloads.training.progress import Progress
from support.tools import eventually, require, run
from support.training import ENDLESS, read_until
from support.workloads import Tools, ending_of

REPORT = work.Report(0, "gpu_burn", "test", "run", None, [0], [], 1e9, 1e9 + 1, 0, [])


def records_of(node, line=""):
    return node.do(f"history {line}")["work"]


def test_a_test_is_recorded_with_what_it_exercised_unless_it_was_refused(tools, node):
    for line in ("--help", "-g 9", "--no-such-flag"):
        tools.run(f"all_reduce_perf {line}")
    assert records_of(node) == []
    tools.run("all_reduce_perf -g 2", SLURM_JOB_ID=17, NCCL_P2P_DISABLE=1, NCCL_SHM_DISABLE=1)
    node.do("fault add --gpu 1 double-bit-ecc")
    tools.run("all_reduce_perf -g 3", KUBERNETES_SERVICE_HOST="none", POD_NAME="burn-in")
    node.do("fault add fabric-manager-down")
    tools.run("all_reduce_perf")
    keys = ("kind", "gpus", "hcas", "job", "exit")
    assert [tuple(map(record.get, keys)) for record in records_of(node)] == [
        ("test", [0, 1], [0, 1], "17", 0),
        ("test", [0, 1, 2], None, "burn-in", 2),
        ("test", list(range(8)), None, None, 2),
    ]
    assert records_of(node, "--since 2999-01-01T00:00:00Z") == []


def test_the_agent_keeps_it_through_a_kill_and_a_restart(agent, tmp_path):
    agent.start()
    tools = Tools(agent.node, tmp_path / "tools")
    try:
        line = f"{ENDLESS} --checkpoint-dir {tmp_path} --checkpoint-interval 1"
        process = tools.start(line, DECAF_SPEEDUP=20)
        read_until(process, "saved step 1")
        eventually(lambda: any(s["state"] == "kept" for s in records_of(agent.node)[0]["spans"]))
        assert records_of(agent.node)[0]["end"] is None
    finally:
        tools.close()
    (record,) = eventually(lambda: records_of(agent.node))
    assert (record["exit"], record["uid"]) == (None, os.geteuid())
    assert record["spans"][-1]["end"] <= record["end"]
    agent.stop()
    agent.start()
    assert [item["spans"][0]["state"] for item in records_of(agent.node)] == ["kept"]


def test_the_agent_refuses_a_bad_report_and_leaves_the_journal_alone(agent):
    agent.start()
    store = Store.in_folder(agent.node.folder, ignore)
    before = agent.node.do("history")
    for change, cause in (
        ({"fault": "overheat"}, "wrong keys"),
        ({"serial": "1"}, "serial"),
        ({"program": "two\nlines"}, "program"),
        ({"spans": [[1, 2, 1.5, "kept"]]}, "spans"),
        ({"spans": [[1, 2, 1, "kept"]] * 201}, "spans"),
    ):
        with pytest.raises(DecafError, match=cause):
            listing.ask_agent(store, "work", json.dumps({**REPORT._asdict(), **change}))
    assert agent.node.do("history") == before
    listing.ask_agent(store, "work", json.dumps(REPORT._asdict()))
    after = agent.node.do("history")
    assert (len(after["work"]), {**after, "work": []}) == (1, before)


def test_another_user_reports_through_the_agent_and_cannot_write_the_folder(agent):
    require(os.geteuid() == 0, "needs root")
    agent.start()
    code = """if True:
        import os, sys
        from decaf_model.store import Store
        from decaf_workloads.core import listing
        os.setuid(65534)
        listing.ask_agent(Store.in_folder(".", print), "work", sys.argv[1])
        print([path for path in ("work", *os.scandir("work")) if os.access(path, os.W_OK)])
    """
    done = run(sys.executable, "-c", code, json.dumps(REPORT._asdict()), cwd=agent.node.folder)
    assert (done.stdout, [record["uid"] for record in records_of(agent.node)]) == ("[]\n", [65534])


def test_a_stored_record_opens_and_one_from_another_boot_has_ended(node):
    folder = node.folder / "work"
    folder.mkdir()
    stored = """{"version":1,"uid":1000,"boot":"an earlier one","seen":1800000060.0,
        "process":{"pid":1,"started":1,"name":"decaf-train"},
        "report":{"serial":0,"program":"decaf-train","kind":"job","run":"a","job":"7","gpus":[3],
        "hcas":[],"start":1800000000.0,"end":null,"exit":null,
        "spans":[[1800000001.0,1800000050.0,0.5,"kept"]]}}"""
    (folder / "a.json").write_text(stored)
    (folder / "b.json").write_text(stored[:100])
    (folder / "c.json").write_text(stored.replace('"version":1', '"version":2'))
    outcome = node.attempt("--json history")
    (record,) = json.loads(outcome.out)["work"]
    assert (record["end"], record["exit"]) == ("2027-01-15T08:01:00.000Z", None)
    assert "b.json: this record of work is left out, as it is damaged" in outcome.out + outcome.err
    assert "it has version 2" in outcome.out + outcome.err


def test_a_full_folder_loses_the_records_of_the_user_with_the_most(tmp_path, monkeypatch):
    monkeypatch.setattr(work, "MAX_RECORDS", 10)
    monkeypatch.setattr(work, "PRUNED_AT_ONCE", 3)
    log = work.WorkLog(str(tmp_path / "work"))
    for pid, uid in enumerate([0, 0] + [1000] * 30):
        log.put(REPORT, uid, Running(pid, 1, "test"), read_clock())
    warnings = []
    history = log.history(read_clock(), warnings.append)
    owners = [record["uid"] for record in history.entries]
    assert (owners.count(0), len(owners) <= 10) == (2, True)
    assert "were deleted, as a host keeps 10" in warnings[0]
    assert log.history(read_clock(), pytest.fail, "2999-01-01T00:00:00Z").missing_until is None
    os.utime(tmp_path / "work/pruned", (1e9, 1e9))
    last_gap = "2001-09-09T01:46:40.000Z"
    assert log.history(read_clock(), ignore, last_gap).missing_until == last_gap


@pytest.mark.parametrize("loss", ["damaged", "deleted"])
def test_a_drill_is_not_scored_without_the_record_of_one_of_its_jobs(node, monkeypatch, loss):
    """Else the job that started on the broken GPU would be missing from the score."""

    def score_from(since):
        truth = ground_truth.gather(
            {"node-a": node.do("history")}, card, time.time() + 3600, since=since
        )
        return scoring.score(truth, [Reading("scheduler", outages=[])], card)

    monkeypatch.setattr(work, "MAX_RECORDS", 1)
    card = scorecard.Scorecard({})
    log = work.WorkLog(str(node.folder / "work"))
    began = time.time() - 1
    node.do("fault add --gpu 0 double-bit-ecc")
    job = REPORT._replace(kind="job", start=time.time() + 60, end=time.time() + 61, exit=1)
    log.put(job, 0, Running(1, 1, "job"), read_clock())
    assert [item.broken_on for item in score_from(began).jobs] == [("node-a",)]

    (record,) = (node.folder / "work").iterdir()
    if loss == "damaged":
        record.write_text("")
    os.utime(record, (job.end, job.end))
    if loss == "deleted":
        log.put(REPORT, 0, Running(2, 1, "test"), read_clock())
    with pytest.raises(DecafError, match="records of tests and jobs are lost on node-a"):
        score_from(began)
    assert parse_instant(node.do("history")["work_missing_until"]) == pytest.approx(
        job.end, abs=0.01
    )


@given(st.randoms(use_true_random=True))
def test_joining_spans_never_adds_useful_time(rng):
    progress = Progress()
    useful_seconds = now = 0
    for _ in range(work.MAX_SPANS + 20):
        start = now + rng.choice([0, 3])
        now = start + rng.uniform(0.1, 2)
        span = work.Span(start, now, rng.random(), rng.choice([work.UNSAVED, work.CORRUPT]))
        useful_seconds += span.pace * (now - start) * (span.state == work.UNSAVED)
        progress.add(span)
    progress.keep()
    kept = [span for span in progress.spans if span.state == work.KEPT]
    assert len(progress.spans) <= work.MAX_SPANS
    assert 0 < sum(span.pace * (span.end - span.start) for span in kept) <= useful_seconds + 1e-9


def test_a_real_job_with_faults_is_scored_as_the_test_played_it(tools, node, tmp_path):
    """The expected times are those of the job's log and of this test's clock."""

    def logged_at(output, text):
        return parse_instant(next(line for line in output.splitlines() if text in line).split()[0])

    line = f"decaf-train --step-time 100 --checkpoint-dir {tmp_path} --checkpoint-interval 1000"
    speedup = {"DECAF_SPEEDUP": 1000}
    node.do("fault add --gpu 2 slow-gpu --factor 0.5")
    saved = tools.run(f"{line} --steps 4 --collective-share 0", **speedup).stdout
    slow_seconds = logged_at(saved, "step 4/4") - logged_at(saved, "ranks 1")
    node.do("reset")

    process = tools.start(f"{line} --steps 999", **speedup)
    lost = read_until(process, "step 9/")
    node.do("fault add --gpu 3 hang")
    code, rest = ending_of(process)
    drained = time.time()
    last_step = [line for line in (lost + rest).splitlines() if "| loss" in line][-1]
    hung_since = parse_instant(last_step.split()[0])
    redone_seconds = hung_since - logged_at(lost, "ranks 1")
    assert code == -6
    node.do("replace --gpu 3")
    repaired = time.time()
    assert tools.run("all_reduce_perf -g 8").returncode == 0
    resumed = time.time()

    card = scorecard.Scorecard({})
    truth = ground_truth.gather({"node-a": node.do("history")}, card, resumed + 3600)
    drain = Outage("node-a", drained, resumed, "hang", True)
    cost = scoring.score(truth, [Reading("scheduler", outages=[drain])], card).summary.cost
    seconds = {part: hours * 3600 / 8 for part, hours in cost.hours._asdict().items()}
    expected = {
        "useful": slow_seconds / 2,
        "slowed": slow_seconds / 2,
        "redone": redone_seconds,
        "hung": drained - hung_since,
        "idle_after_repair": resumed - repaired,
    }
    assert {part: seconds[part] for part in expected} == pytest.approx(expected, rel=0.15, abs=0.25)
    assert (seconds["useful"], seconds["hung"] >= 0.85) == (pytest.approx(seconds["slowed"]), True)
    assert sum(seconds.values()) == pytest.approx(cost.end - cost.start)
