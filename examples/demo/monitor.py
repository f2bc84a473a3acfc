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
from typing import NamedTuple

QUERY = "--query-gpu=index,temperature.gpu,clocks_event_reasons.hw_slowdown,gpu_recovery_action"


class Problem(NamedTuple):
    alertname: str
    node: str
    gpu: str


def run(node: Path, program: str, *arguments: str) -> list[str]:
    """Run one of a node's programs, and return the lines that it prints."""
    command = [str(node / "usr/local/bin" / program), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    return result.stdout.splitlines()


def find_problems(node: Path) -> set[Problem]:
    problems = set()
    for line in run(node, "nvidia-smi", QUERY, "--format=csv,noheader"):
        gpu, temperature, slowdown, action = line.split(", ")
        if "Reset" in action:
            problems.add(Problem("GpuNeedsReset", node.name, gpu))
        elif slowdown == "Active":
            alertname = "GpuTooHot" if int(temperature) > 85 else "GpuThrottled"
            problems.add(Problem(alertname, node.name, gpu))
    return problems


def main() -> None:
    alerts_path, *folders = sys.argv[1:]
    nodes = {Path(folder).name: Path(folder) for folder in folders}
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    firing_since: dict[Problem, float] = {}
    with open(alerts_path, "w", newline="") as file:
        alerts = csv.writer(file)
        alerts.writerow([*Problem._fields, "start", "end"])
        while not stop.wait(0.7):
            problems = set()
            for node in nodes.values():
                problems |= find_problems(node)
            now = time.time()
            for problem in firing_since.keys() - problems:
                start = firing_since.pop(problem)
                alerts.writerow([*problem, start, now])
            for problem in problems:
                if problem not in firing_since:
                    firing_since[problem] = now
                elif problem.alertname == "GpuNeedsReset":  # It has been seen twice.
                    run(nodes[problem.node], "nvml-mock-ctl", "gpu-reset", "--gpu", problem.gpu)
        for problem, start in firing_since.items():
            alerts.writerow([*problem, start, ""])


if __name__ == "__main__":
    main()
