import json
import subprocess
import sys
import time
from statistics import median
from unittest import mock

from bench.programs import GPU_COUNTS
from decaf_model.base import native
from decaf_model.statefile import file as statefile
from support.node import Node, ctl
from support.tools import REPO, run

BENCH = REPO / "build/bench/tests/bench"
DYNAMIC = {
    "temperature": {"base_c": 50, "variance_c": 5, "ramp_c": 10},
    "power": {"base_mw": 400000, "variance_mw": 50000},
    "utilization": {"pattern": "burst", "gpu_min": 10, "gpu_max": 90},
}


def sample(library, part, node, times):
    """Medians over several processes, for each line that one prints."""
    runs = [
        run(BENCH, library, part, env={"MOCK_NVML_CONFIG": str(node.config)}).stdout
        for _ in range(times)
    ]
    rows = zip(*([json.loads(line) for line in text.splitlines()] for text in runs))
    return [{key: median(figures[key] for figures in row) for key in row[0]} for row in rows]


def load(node, **keys):
    """A peer reads config.yaml itself, so that is written out in full."""
    node.load(**keys)
    node.config.write_text(ctl("profile", "show", node.config).out)
    node.do("reset")


def wake_ups(node, rounds=100):
    """Milliseconds from just before the publish, and from the ctl's return, to a waiter's."""
    advance, marks, delays = statefile._advance, [], []

    def marked(descriptor):
        marks.append(time.monotonic_ns())
        advance(descriptor)

    command = [BENCH, native.path(native.LIBRARY), "wait"]
    with subprocess.Popen(command, env=node.environment, stdout=subprocess.PIPE) as waiter:
        waiter.stdout.readline()
        for xid in range(1, rounds + 1):
            with mock.patch.object(statefile, "_advance", marked):
                node.do(f"fail --gpu 0 --mode ecc_uncorrectable --xid {xid}")
            returned, woke = time.monotonic_ns(), float(waiter.stdout.readline())
            delays.append(((woke - marks[-1]) / 1e6, (woke - returned) / 1e6))
        waiter.kill()
    return zip(*delays)


def measure(folder, args):
    run("make", "-C", REPO / "native", f"OUT={BENCH.parents[1]}", f"PYTHON={sys.executable}", BENCH)
    for gpus in GPU_COUNTS:
        peer = args.peer if gpus == 8 else None
        for label, figure in with_gpus(folder, gpus, peer):
            yield f"{gpus} GPUs, {label}", figure


def with_gpus(folder, gpus, peer):
    node, libraries = Node(folder), [native.path(native.LIBRARY), *filter(None, [peer])]
    for kind, metrics in (("static", None), ("dynamic", DYNAMIC)):
        load(node, gpus=gpus, device_defaults={"dynamic_metrics": metrics})
        ours, *peers = (sample(library, "getters", node, 3) for library in libraries)
        for threads, row in enumerate(ours):
            for name in list(row)[: 3 if metrics else None]:
                peer_times = [peer_rows[threads][name] for peer_rows in peers]
                versus = [f"peer {ns:.0f} ns, {ns / row[name]:.0f} times" for ns in peer_times]
                yield (
                    f"{kind} {name}, threads: {threads + 1}",
                    "; ".join([f"{row[name]:.1f} ns", *versus]),
                )
    for who, library in zip(("", ", peer"), libraries):
        (start,) = sample(library, "start", node, 31)
        yield f"dlopen and init{who}", "{ms:.2f} ms, {threads} threads, {KiB} KiB".format_map(start)
    for origin, delays in zip(("the publish", "the ctl's return"), wake_ups(node)):
        yield (
            f"a waiter wakes, after {origin}",
            f"median {median(delays):.2f} ms, worst {max(delays):.2f} ms",
        )
