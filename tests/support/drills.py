"""Made-up drills, with times in seconds from their start."""

from decaf_controller.score import ground_truth, scorecard, scoring
from decaf_controller.score.alerts import Alert
from decaf_model.base import document
from decaf_model.base.durations import format_instant

START = 1_780_000_000


def at(seconds):
    return None if seconds is None else format_instant(START + seconds)


def fault(name, gpu, start, end, by="timer", **rest):
    times = {"start": at(start), "end": at(end), "ended_by": None if end is None else by}
    return {"fault": name, "gpu": gpu, **times, **rest}


def xid(code, gpu, time):
    return fault("xid", gpu, time, time, None, xid=code)


def step(name, gpu, time, **rest):
    return {"step": name, "gpu": gpu, "time": at(time), "command": "nvidia-smi", **rest}


def alert(name, start, end, **labels):
    return Alert(name, labels or {"node": "gpu-1"}, START + start, START + end)


def journal(faults, steps=(), number=1, **rest):
    gpus = [
        {"index": n, "uuid": f"GPU-a{number}-{n}", "name": "H100", "bus_id": f"0000:1{n}:00.0"}
        for n in range(8)
    ]
    devices = [{"index": n, "minor_number": 7 - n, "hca": n} for n in range(8)]
    rest = {"devices": devices, **rest}
    return {"complete": True, "gpus": gpus, "faults": faults, "steps": steps, **rest}


def scored(hosts, alerts, card=None, now=10**6, campaign=None, since=None, **options):
    card = scorecard.read(document.wrap(card)) if card else scorecard.Scorecard({})
    hosts = hosts if isinstance(hosts, dict) else {"gpu-1": journal(hosts)}
    since = None if since is None else START + since
    drill = ground_truth.gather(hosts, card, START + now, campaign=campaign, since=since)
    return scoring.score(drill, alerts, card, **options)


def score(*args, **options):
    """Return the score as score.json has it."""
    return scored(*args, **options).document()


def large(hosts, faults_per_host):
    """Return journals and alerts. Every tenth alert is long overdue: a miss and a false alarm."""
    journals = {}
    alerts = []
    names = ("overheat", "pcie-degraded", "nvlink-degraded")
    for host in range(hosts):
        faults = [fault(names[n % 3], n % 8, 200 * n, 200 * n + 60) for n in range(faults_per_host)]
        journals[f"gpu-{host}"] = journal(faults, number=host)
        for n in range(faults_per_host):
            start = 200 * n + (150 if n % 10 == 9 else 5 + host % 7)
            alerts.append(
                alert("GpuBad", start, start + 45, instance=f"gpu-{host}:9400", gpu=str(n % 8))
            )
    return journals, alerts
