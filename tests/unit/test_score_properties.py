"""Generated drills. Some have a score that is known from how they were made, and all obey laws."""

import csv
import math
import random
from collections import Counter

import pytest

from decaf_controller.score.sources import file as alert_file
from support.drills import alert, at, fault, journal, score, xid
from support.stress import SEED

DEADLINE, GRACE, ROUND = 120, 30, 2000
CARD = {"deadline": f"{DEADLINE}s", "grace": f"{GRACE}s", "ignore_other_hosts": True}
HOSTS = [f"gpu-{number}.lab.example" for number in range(3)]
HEALTHY_GPU = 7
# No alert here could come from another fault here.
ALERT_OF = {
    "overheat": "GpuTooHot",
    "pcie-degraded": "GpuPcieNarrow",
    "row-remap-pending": "GpuRowRemapPending",
    "nvlink-degraded": "NVLinkErrors",
    "inforom-corrupted": "GpuInforomCorrupted",
}
RANK = {"missed": 0, "late": 1, "found": 2}


class Drill:
    """Faults, alerts, and what the score must say of them. Times are the controller's."""

    def __init__(self, rng):
        self.rng = rng
        self.offsets = {host: rng.choice([0, rng.randint(-4000, 4000)]) for host in HOSTS}
        self.faults = {host: [] for host in HOSTS}
        self.rows = []
        self.expected = []
        self.false_alarms = self.uncleared = 0
        for start in range(0, 4 * ROUND, ROUND):
            for host in HOSTS:
                for gpu in rng.sample(range(HEALTHY_GPU), 3):
                    for name in rng.sample(sorted(ALERT_OF), rng.randint(1, 2)):
                        play = rng.choice([self.single, self.single, self.flapping, self.stuck])
                        play(host, gpu, name, start + rng.randint(0, 50))
                self.noise(host, start + rng.randint(60, 100))

    def add_fault(self, host, gpu, name, start, end, detection, seconds=None):
        offset = self.offsets[host]
        self.faults[host].append(fault(name, gpu, start + offset, end + offset))
        self.expected.append((host, gpu, name, start, detection, seconds))

    def add_alert(self, name, host, gpu, start, end, state="firing"):
        number = HOSTS.index(host) if host in HOSTS else 9
        labels = self.rng.choice(
            [
                {"node": host, "gpu": gpu},
                {"instance": f"{host}:9400", "gpu_id": gpu, "gpu": "h100"},
                {"node": host, "UUID": None if gpu is None else f"GPU-a{number}-{gpu}"},
            ]
        )
        times = {"start": at(start), "closed_at": at(end)}
        self.rows.append({"alertname": name, "alertstate": state, **times, **labels})

    def single(self, host, gpu, name, start):
        end = start + self.rng.randint(200, 400)
        detection = self.rng.choice(sorted(RANK))
        seconds = {"found": self.rng.randint(0, DEADLINE), "late": DEADLINE + 9}.get(detection)
        self.add_fault(host, gpu, name, start, end, detection, seconds)
        self.add_alert(ALERT_OF[name], host, gpu, start, start + 1, "pending")
        if seconds is not None:
            fired = start + seconds
            for _ in range(self.rng.randint(0, 3)):  # The alert flaps.
                self.add_alert(ALERT_OF[name], host, gpu, fired, fired + 5)
                fired += 10
            self.add_alert(ALERT_OF[name], host, gpu, fired, end + self.rng.randint(0, GRACE - 1))

    def flapping(self, host, gpu, name, start):
        """Play a flapping fault, with one alert throughout or one for each of some episodes."""
        starts = range(start, start + 20 * self.rng.randint(2, 9), 20)
        is_continuous = self.rng.random() < 0.5
        if is_continuous:
            self.add_alert(ALERT_OF[name], host, gpu, start + 3, starts[-1] + 15)
        for begins in starts:
            if is_continuous or self.rng.random() < 0.5:
                self.add_fault(host, gpu, name, begins, begins + 10, "found", 3)
                if not is_continuous:
                    self.add_alert(ALERT_OF[name], host, gpu, begins + 3, begins + 12)
            else:
                self.add_fault(host, gpu, name, begins, begins + 10, "missed")

    def stuck(self, host, gpu, name, start):
        self.add_fault(host, gpu, name, start, start + 50, "found", 4)
        self.add_fault(host, gpu, name, start + 500, start + 550, "missed")
        self.add_alert(ALERT_OF[name], host, gpu, start + 4, start + 1500)
        self.uncleared += 1

    def noise(self, host, time):
        self.add_alert("DiskFull", host, None, time, time + 99)
        self.add_alert("GpuBad", host, HEALTHY_GPU, time, time + 99)
        self.add_alert("GpuFanStopped", host, self.rng.randrange(8), time, time + 99)
        self.false_alarms += 3
        for gpu in range(8):
            self.add_alert("GpuBad", host.replace("lab", "prod"), gpu, time, time + 99)

    def journals(self):
        return {
            host: journal(self.faults[host], number=number, clock_offset=self.offsets[host])
            for number, host in enumerate(HOSTS)
        }

    def export(self, path):
        self.rng.shuffle(self.rows)
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, sorted({key for row in self.rows for key in row}))
            writer.writeheader()
            writer.writerows(self.rows)
        return str(path)


@pytest.mark.parametrize("number", range(20))
def test_a_drill_gets_the_score_that_it_was_made_to_have(number, tmp_path):
    drill = Drill(random.Random(f"{SEED} {number}"))
    alerts = alert_file.load(drill.export(tmp_path / "alerts.csv"))
    names = {host: [host.partition(".")[0]] for host in HOSTS}
    result = score(drill.journals(), alerts, CARD, names=names)

    scored = Counter()
    for row in result["faults"]:
        seconds = row.get("time_to_detect")
        place = row["host"], row["gpu"], row["fault"]
        scored[(*place, row["start"][:19], row["detection"], seconds)] += 1
    expected = Counter((*item[:3], at(item[3])[:19], *item[4:]) for item in drill.expected)
    assert scored == expected
    totals = result["totals"]
    assert (totals["false_alarms"], totals["uncleared"]) == (drill.false_alarms, drill.uncleared)


def tangle(rng):
    """Return faults and alerts at random on three GPUs, so close that most overlap, and a card."""
    names = ["overheat", "hang", "double-bit-ecc", "mmu-fault", "power-brake", "override:thermal"]
    faults = []
    for _ in range(rng.randint(3, 12)):
        start = rng.randint(0, 300)
        end = rng.choice([start + rng.randint(1, 90), start + 5, None])
        faults.append(fault(rng.choice(names), rng.choice([0, 1, 2, "all"]), start, end))
    faults.append(xid(rng.choice([13, 79]), rng.randrange(3), rng.randint(0, 300)))
    alerts = []
    for _ in range(rng.randint(3, 12)):
        start = rng.randint(-10, 400)
        end = rng.choice([start + rng.randint(1, 200), math.inf])
        place = rng.choice([{}, {"gpu": str(rng.randrange(4))}])
        name = rng.choice(["GpuBad", "GpuTooHot", "GpuXid", "GpuThrottled", "NodeNotReady"])
        alerts.append(alert(name, start, end, node="gpu-1", **place))
    expect = rng.choice([[], [{"faults": ["hang", "overheat"], "alerts": ["GpuBad", "Node*"]}]])
    return faults, alerts, {**CARD, "expect": expect}


def assert_no_better(result, before):
    for row, old in zip(result["faults"], before["faults"]):
        assert RANK[row["detection"]] <= RANK[old["detection"]]
        assert row.get("time_to_detect", math.inf) >= old.get("time_to_detect", math.inf)
    for key in ("median", "p95"):
        now, then = (item["totals"]["detect"][key] for item in (result, before))
        assert now is None or (then is not None and now >= then)


@pytest.mark.parametrize("number", range(10))
def test_deleting_an_alert_or_adding_an_unrelated_one_never_improves_detection(number):
    rng = random.Random(f"{SEED} {number}")
    detected = 0
    for _ in range(20):
        faults, alerts, card = tangle(rng)
        before = score(faults, alerts, card)
        detected += before["totals"]["found"]
        for deleted in range(len(alerts)):
            assert_no_better(score(faults, alerts[:deleted] + alerts[deleted + 1 :], card), before)
        start = rng.randint(0, 400)
        for unrelated in (
            alert("DiskFull", start, start + 60),
            alert("KubeJobFailed", start, start + 60),
            alert("GpuFanStopped", start, start + 60, node="gpu-1", gpu=str(rng.randrange(3))),
            alert("GpuBad", start, start + 60, node="db-1", gpu="0"),
        ):
            assert_no_better(score(faults, [*alerts, unrelated], card), before)
    assert detected
