"""Files of Slurm's records, as version 24.11 writes them, and plain CSV."""

import gzip
import os

import pytest

from decaf_controller.score import scorecard, slurm_text
from decaf_controller.score.alerts import OPEN
from decaf_controller.score.sources.base import select
from decaf_model.base import document
from decaf_model.base.errors import DecafError
from support.drills import START, fault, journal, score, step

# START is 2026-05-28T20:26:40Z, which is 22:26:40 in Oslo.
CARD = {"timezone": "Europe/Oslo"}
BOOT = "[2026-05-28T22:00:00.000] slurmctld version 24.11.5 started on cluster lab\n"
LOG = """\
[2026-05-28T22:26:41.100] sched: Allocate JobId=2 NodeList=gpu-[1-2] #CPUs=2 Partition=all
[2026-05-28T22:28:30.290] update_node: node gpu-1 reason set to: Xid 48 | node gpu-2 state set to DOWN
[2026-05-28T22:28:30.290] update_node: node gpu-1 state set to DRAINING
[2026-05-28T22:28:35.000] _job_complete: JobId=2 WEXITSTATUS 1
[2026-05-28T22:28:35.000] _job_complete: JobId=2 done
[2026-05-28T22:28:50.000] update_node: node gpu-1 state set to DRAINED
[2026-05-28T22:30:10.500] update_node: node gpu-1 state set to IDLE
[2026-05-28T22:30:11.000] Node gpu-1 now responding
[2026-05-28T22:30:20.700] sched/backfill: _start_job: Started JobId=7_1(9) in all on gpu-[1-2]
[2026-05-28T22:40:00.000] _job_complete: JobId=7_1(9) WEXITSTATUS 0
"""
EVENTS = """\
Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User
lab||2026-05-28T22:00:00|Unknown||Cluster Registered TRES|
lab|gpu-1|2026-05-28T22:28:35|2026-05-28T22:29:00|DRAIN|Xid 48 | GPU 3|root(0)
lab|gpu-1|2026-05-28T22:29:00|2026-05-28T22:30:10|DOWN*|reboot|root(0)
lab|gpu-2|2026-05-28T22:45:00|2026-05-28T22:46:00|IDLE~|Powered down|slurm(64030)
"""
SACCT = """\
JobID|JobName|NodeList|Start|End|State|AllocTRES
2|a|b|gpu-[1-2]|2026-05-28T22:26:41|2026-05-28T22:28:35|FAILED|cpu=2,gres/gpu:h100=16,gres/gpu=16,node=2
2.0|step|gpu-[1-2]|2026-05-28T22:26:41|2026-05-28T22:28:35|FAILED|cpu=2,gres/gpu=16
3|tar|gpu-2|2026-05-28T22:29:00|2026-05-28T22:29:30|COMPLETED|cpu=1,node=1
4|queued|None assigned|Unknown|Unknown|PENDING|
9|c|gpu-[1-2]|2026-05-28T22:30:20|2026-05-28T22:40:00|COMPLETED|cpu=2,gres/gpu=16,node=2
"""
JOBCOMP = (
    "JobId=2 UserId=root(0) GroupId=root(0) Name=my JobState=COMPLETED job JobState=FAILED"
    " Partition=all TimeLimit=UNLIMITED StartTime=2026-05-28T22:26:41 EndTime=2026-05-28T22:28:35"
    " NodeList=gpu-[1-2] NodeCnt=2 ProcCnt=2 WorkDir=/my jobs ReservationName="
    " Tres=cpu=2,mem=1M,node=2,billing=2 Account= QOS= WcKey= Cluster=unknown"
    " SubmitTime=2026-05-28T22:26:40 EligibleTime=2026-05-28T22:26:40 DerivedExitCode=0:6"
    " ExitCode=134:0 \n"
)
DRAINS = "node,start,end,reason\ngpu-1,2026-05-28T20:28:30.29Z,2026-05-28T20:30:10.5Z,Xid 48\n"
JOBS = 'job,nodes,start,end,state,gpus\n2,"gpu-1,gpu-2",1780000001,1780000115,failed,16\n'
SAMPLES = {
    "slurm_log": BOOT + LOG,
    "slurm_events": EVENTS,
    "slurm_sacct": SACCT,
    "slurm_jobcomp": JOBCOMP,
    "drains": DRAINS,
    "jobs": JOBS,
}
HOSTS = {
    "gpu-1": journal(
        [fault("double-bit-ecc", 3, 100, 200, "gpu-reset")], [step("gpu-reset", 3, 200)]
    ),
    "gpu-2": journal([], number=2),
}


@pytest.fixture
def read(tmp_path):
    """Return a function from sources' files to their readings."""

    def read(card=CARD, saved=START + 3000, **contents):
        for name, content in contents.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
            os.utime(tmp_path / name, (saved, saved))
        card = scorecard.read(document.wrap(card))
        sources = select({name: name for name in contents}, card, lambda name: str(tmp_path / name))
        return [source.read(START + 98, START + 3000) for source in sources]

    return read


def times(records):
    return [
        (
            round(record.start - START, 3),
            None if record.end == OPEN else round(record.end - START, 3),
        )
        for record in records
    ]


def log_of(*lines):
    """Return a log with each message at its second of the drill."""
    stamped = [f"[{START + second}] {message}\n" for second, message in lines]
    return BOOT + "".join(stamped) + "[2026-05-28T23:00:00.000] Reconfiguration request\n"


def test_the_log(read):
    (reading,) = read(slurm_log=BOOT + LOG)
    assert times(reading.outages) == [(110.29, 210.5)]
    assert reading.outages[0].reason == "Xid 48 | node gpu-2 state set to DOWN"
    assert times(reading.jobs) == [(1.1, 115), (220.7, 800)]
    assert [(run.job, run.state) for run in reading.jobs] == [("2", "failed"), ("9", "completed")]


def test_the_other_files(read):
    (events,) = read(slurm_events=EVENTS)
    assert (times(events.outages), events.outages[0].reason) == (
        [(115, 140), (140, 210)],
        "Xid 48 | GPU 3",
    )
    (sacct,) = read(slurm_sacct=SACCT)
    assert {run.job: run.gpus for run in sacct.jobs} == {"2": 16, "9": 16, "3": 0}
    (run,) = read(slurm_jobcomp=JOBCOMP)[0].jobs
    assert (run.state, run.nodes, run.gpus) == ("failed", ("gpu-1", "gpu-2"), None)
    assert read(jobs=JOBS)[0].jobs == [run._replace(gpus=16)]
    assert times(read(drains=DRAINS)[0].outages) == [(110.29, 210.5)]


def test_what_slurmdbd_gave_after_a_drill(read):
    """The output of Slurm 24.11.5 with the times moved. Its slurmctld.log gives those expected.

    The open event comes first, and a reboot is a row of its own within the drain.
    """
    events = """\
Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User
lab||2026-05-28T22:26:59|Unknown||Cluster Registered TRES|
lab|gpu-2|2026-05-28T22:29:05|Unknown|DRAIN|replace: GPU 1 has 25% of the best rate in gpu_burn|root(0)
lab|gpu-2|2026-05-28T22:28:52|2026-05-28T22:28:56|DRAIN|health: Xid 120 on 0000:64:00|slurm(64030)
lab|gpu-2|2026-05-28T22:28:56|2026-05-28T22:29:05|BOOT^|health: Xid 120 on 0000:64:00 : reboot issued|slurm(64030)
lab|gpu-3|2026-05-28T22:29:06|2026-05-28T22:29:10|DRAIN|health: Xid 48 on 0000:86:00|slurm(64030)
"""
    sacct = """\
JobIDRaw|NodeList|Start|End|State|AllocTRES
4|gpu-[1-3]|2026-05-28T22:28:43|2026-05-28T22:28:52|FAILED|billing=3,cpu=3,gres/gpu=24,mem=3M,node=3
5|gpu-[1,3-4]|2026-05-28T22:28:52|2026-05-28T22:29:06|FAILED|billing=3,cpu=3,gres/gpu=24,mem=3M,node=3
6|gpu-[1,3-4]|2026-05-28T22:29:11|2026-05-28T22:29:25|COMPLETED|billing=3,cpu=3,gres/gpu=24,mem=3M,node=3
"""
    hosts = {**HOSTS, "gpu-3": journal([], number=3), "gpu-4": journal([], number=4)}
    result = score(hosts, None, more=read(slurm_events=events, slurm_sacct=sacct), now=3000)
    assert [(row["host"], row["start"], row["end"]) for row in result["outages"]] == [
        ("gpu-2", "2026-05-28T20:28:52.000Z", None),
        ("gpu-3", "2026-05-28T20:29:06.000Z", "2026-05-28T20:29:10.000Z"),
    ]
    assert [row["state"] for row in result["jobs"]] == ["failed", "failed", "completed"]


def test_sources_combine(read):
    result = score(HOSTS, None, more=read(**SAMPLES), now=3000)
    assert [(row["job"], row["state"]) for row in result["jobs"]] == [
        ("2", "failed"),
        ("9", "completed"),
    ]
    assert len(result["outages"]) == 1
    assert (result["faults"][0]["time_to_drain"], result["faults"][0]["time_to_resume"]) == (
        10.29,
        110.5,
    )
    assert result["cost"]["parts"]["useful"] == pytest.approx(16 * (560 - 220.7) / 3600)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        str.rstrip,
        lambda text: text.replace(" ", "\xa0").replace("gpu-1", "\x1b[01;31mgpu-1\x1b[m"),
    ],
    ids=["windows", "utf-16", "spaces", "no last newline", "pasted"],
)
def test_files_as_people_save_them(read, name, save):
    assert read(**{name: save(SAMPLES[name])}) == read(**{name: SAMPLES[name]})


@pytest.mark.parametrize("name", ["slurm_log", "slurm_events", "slurm_sacct", "slurm_jobcomp"])
@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ({"deadline": "5m"}, "has no time zone; add one, or a scorecard's timezone"),
        ({"timezone": "UTC"}, "is later than the file was saved; check the scorecard's timezone"),
        ({"timezone": "Asia/Tokyo"}, "check the scorecard's timezone"),
    ],
)
def test_local_times_in_no_zone_or_the_wrong_one(read, name, card, cause):
    with pytest.raises(DecafError, match=cause):
        read(card, **{name: SAMPLES[name]})


def test_the_hour_that_came_twice_matters_only_in_the_drill(read):
    autumn = "[2025-10-26T02:30:00.000] update_node: node gpu-2 state set to IDLE\n"
    assert read(slurm_log=autumn + BOOT + LOG) == read(slurm_log=BOOT + LOG)


@pytest.mark.parametrize("older", [(".2.gz", ".1"), ("-20260527.gz", "-20260528")])
def test_a_rotated_log(read, tmp_path, older):
    whole = read(slurm_log=BOOT + LOG)
    lines = (BOOT + LOG).splitlines(keepends=True)
    with pytest.raises(DecafError, match=r"the log starts at 2026-05-28T20:28:50.*every rotated"):
        read(slurm_log="".join(lines[6:]))
    (tmp_path / f"slurm_log{older[0]}").write_bytes(gzip.compress("".join(lines[:3]).encode()))
    (tmp_path / f"slurm_log{older[1]}").write_text("".join(lines[3:6]))
    assert read(slurm_log="".join(lines[6:])) == whole


def test_a_rotated_log_that_is_missing(read, tmp_path):
    (tmp_path / "slurm_log.2").write_text(BOOT)
    with pytest.raises(DecafError, match="put every rotated log since then beside it"):
        read(slurm_log=LOG.split("\n", 5)[5])


def test_records_that_end_before_the_drill_does(read):
    with pytest.raises(DecafError, match="the log ends at 2026-05-28T20:00:00"):
        read(slurm_log=BOOT)
    cut_short = BOOT + "".join(LOG.splitlines(keepends=True)[:6])
    with pytest.raises(
        DecafError, match=r"slurm_log: it ends at .*20:28:50.* went on to .*20:30:00"
    ):
        score(HOSTS, None, more=read(slurm_log=cut_short))
    with pytest.raises(DecafError, match="drains: it ends at"):
        score(HOSTS, None, more=read(saved=START + 150, drains="node,start,end\n"))
    # A later source tells the rest.
    result = score(
        HOSTS, None, more=read(slurm_log=cut_short, slurm_events=EVENTS, slurm_sacct=SACCT)
    )
    assert result["faults"][0]["time_to_resume"] == 110


def test_a_resume_whose_drain_is_in_no_log(read):
    with pytest.raises(DecafError, match="slurm_log:2: gpu-1 is resumed during the drill, but"):
        read(slurm_log=log_of((200, "update_node: node gpu-1 state set to IDLE")))


DRAINED = (110, "update_node: node gpu-1 state set to DRAINED")
REBOOT = [(120, "reboot request queued for nodes gpu-1"), (205, "node gpu-1 returned to service")]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (REBOOT, (120, 205)),
        ([DRAINED, *REBOOT, (300, "update_node: node gpu-1 state set to IDLE")], (110, 300)),
        ([DRAINED, *REBOOT, (300, "sched: Allocate JobId=4 NodeList=gpu-1 #CPUs=1")], (110, 205)),
        (
            [DRAINED, (130, "error: Nodes gpu-1 not responding, setting DOWN"), REBOOT[1]],
            (110, None),
        ),
        ([(110, "drain_nodes: node gpu-1 state set to DRAIN")], (110, None)),
        ([(110, "update_node: node gpu-1 state set to DOWN"), REBOOT[1]], (110, 205)),
    ],
)
def test_reboots(read, lines, expected):
    (reading,) = read(slurm_log=log_of(*lines))
    assert (times(reading.outages), reading.doubts) == ([expected], [])


def test_the_log_does_not_say_whether_a_reboot_lifted_the_drain(read):
    log = log_of(DRAINED, *REBOOT)
    with pytest.raises(DecafError, match="does not say whether gpu-1 stayed drained"):
        score(HOSTS, None, more=read(slurm_log=log))
    assert score(HOSTS, None, more=read(slurm_log=log, slurm_events=EVENTS))["totals"]["resumed"]
    for resumes, end in ((True, 205), (False, None)):
        (reading,) = read({**CARD, "reboot_resumes": resumes}, slurm_log=log)
        assert times(reading.outages) == [(110, end)]


def test_a_node_that_only_stopped_answering_was_not_drained(read):
    log = log_of((110, "error: Nodes gpu-[1-2] not responding, setting DOWN"), REBOOT[1])
    assert [outage.is_drain for outage in read(slurm_log=log)[0].outages] == [False, False]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("slurm_log", "May 28 22:00:00 head slurmctld[7]: started", "no line starts with a time"),
        ("slurm_events", EVENTS.replace("|", " "), "expected the output of `sacctmgr -P show"),
        ("slurm_sacct", "JobID|UID|NodeList|State|End\n", "expected the output of `sacct -aDXP"),
        ("slurm_sacct", SACCT[:-60], "slurm_sacct:6: expected 7 cells, got 4"),
        ("slurm_jobcomp", JOBCOMP[:120], "slurm_jobcomp:1: expected a whole line"),
        ("slurm_jobcomp", "", "the file is empty"),
        ("drains", "", "expected CSV with the columns node, start, end"),
        ("drains", "node,start,end\n,1780000100,\n", "drains:2: this row has no node"),
        ("drains", "node,start,end\na,1780000100,1780000099\n", "before its start"),
        ("drains", "node,start,end\na,1770000100,1770000199\n", "none of its 1 drains is within"),
        ("drains", "node,start,end\na[1-999999999],1780000100,\n", "up to 100,000 nodes"),
        ("jobs", JOBS.replace("failed", "done?"), "jobs:2: expected the state completed"),
        ("jobs", JOBS.replace("failed", "running"), "is running, but has an end"),
        ("jobs", JOBS.replace(",16", ",all"), "expected a number of GPUs"),
    ],
)
def test_mistakes(read, name, content, cause):
    with pytest.raises(DecafError, match=cause):
        read(**{name: content})


def test_lists_of_nodes():
    names = slurm_text.node_names("r[1-2]n[08-10,3],login", "")
    assert " ".join(names) == "r1n08 r1n09 r1n10 r1n3 r2n08 r2n09 r2n10 r2n3 login"


@pytest.mark.parametrize("logged", ["22:26:42.002", "22:26:43.900"])
def test_a_start_that_is_logged_after_the_job_s_own_time_is_one_job(read, logged):
    log = BOOT + LOG.replace("22:26:41.100", logged)
    result = score(HOSTS, None, more=read(slurm_log=log, slurm_jobcomp=JOBCOMP))
    assert [job["job"] for job in result["jobs"]] == ["2", "9"]
