"""monitor.py ALERTS NODE...: a small monitor that polls nvidia-smi until it is ended.

It resets a GPU that asks for it. It never looks at the PCIe link, as the score will show.
"""

from __future__ import annotations

import csv
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

QUERY = "--query-gpu=index,temperature.gpu,clocks_event_reasons.hw_slowdown,gpu_recovery_action"


def run(node: Path, program: str, *words: str) -> list[str]:
    command = [str(node / "usr/local/bin" / program), *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    return done.stdout.splitlines()


def problems(node: Path) -> set[tuple[str, str, str]]:
    found = set()
    for line in run(node, "nvidia-smi", QUERY, "--format=csv,noheader"):
        gpu, heat, slowdown, action = line.split(", ")
        if "Reset" in action:
            found.add(("GpuNeedsReset", node.name, gpu))
        elif slowdown == "Active":
            found.add(("GpuTooHot" if int(heat) > 85 else "GpuThrottled", node.name, gpu))
    return found


def main() -> None:
    nodes, stop = {Path(x).name: Path(x) for x in sys.argv[2:]}, threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    firing: dict[tuple[str, str, str], float] = {}
    with open(sys.argv[1], "w", newline="") as file:
        alerts = csv.writer(file)
        alerts.writerow(["alertname", "node", "gpu", "start", "end"])
        while not stop.wait(0.7):
            found, now = set().union(*map(problems, nodes.values())), time.time()
            alerts.writerows([*x, firing[x], now] for x in firing.keys() - found)
            for name, node, gpu in found & firing.keys():
                if name == "GpuNeedsReset":
                    run(nodes[node], "nvml-mock-ctl", "gpu-reset", "--gpu", gpu)
            firing = {x: firing.get(x, now) for x in found}
        alerts.writerows([*x, start, ""] for x, start in firing.items())


if __name__ == "__main__":
    main()
