import os
import socket
import time
from functools import partial
from statistics import median

import psutil

from support.agent import Agent
from support.plays import Fleet
from support.tools import BIN, run

GPU_COUNTS = (8, 72)
IDLE_SECONDS = 65  # Long enough for one resync.


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_run(commands):
    times = []
    for command in commands:
        time.sleep(0.2)  # The agent has caught up with the last one.
        times.append(seconds(partial(run, *command)))
    return f"{median(times) * 1000:.0f} ms"


def ctl(folder, args):
    fleet = Fleet.in_folders(folder, one={})
    program = folder / "one/usr/local/bin/nvml-mock-ctl"
    try:
        for gpus in GPU_COUNTS:
            fleet.play("site", node_agent_gpu_count=gpus)
            for name, words in {
                "one change": lambda n: ("temp", "--gpu=0", 40 + n),
                "a change of all": lambda n: ("util", "--gpu=all", n),
                "status": lambda _: ("status",),
            }.items():
                yield f"{name}, {gpus} GPUs", median_run((program, *words(n)) for n in range(31))
        find = f"import sys; sys.path.insert(0, '{folder}/one/opt/decaf/current/lib')"
        for name, code in {"doing nothing": "", "importing click": f"{find}; import click"}.items():
            yield f"Python, {name}", median_run([(BIN / "python", "-ISc", code)] * 31)
    finally:
        fleet.play("uninstall")


def kernel_log(folder, args):
    """From before the change is made, so the figure holds the ctl's own work too."""
    node, times = Agent(folder), []
    node.write("extends: gb200")
    try:
        node.start()
        for xid in range(1, 31):
            time.sleep(0.2)
            size, start = node.kernel_log.stat().st_size, time.perf_counter()
            node.node.do(f"fail --gpu 0 --mode lost --xid {xid}")
            while node.kernel_log.stat().st_size == size:
                time.sleep(0.0005)
            times.append((time.perf_counter() - start) * 1000)
        yield "an Xid is announced", f"median {median(times):.0f} ms, worst {max(times):.0f} ms"
    finally:
        node.close()


def agent(folder, args):
    node, times = Agent(folder), []
    node.write("extends: h100")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0decaf-bench-{os.getpid()}")
        systemd.settimeout(30)

        def start():
            node.spawn(NOTIFY_SOCKET=f"@decaf-bench-{os.getpid()}", WATCHDOG_USEC=30_000_000)
            while b"READY" not in systemd.recv(999):
                pass

        try:
            for _ in range(7):
                if node.process:
                    node.stop()
                times.append(seconds(start))
            yield "ready", f"{median(times):.2f} s"
            systemd.close()
            node.stop()
            process = psutil.Process(node.start(WATCHDOG_USEC=30_000_000).process.pid)
            time.sleep(1)

            def cpu_ns():
                tasks = (
                    f"/proc/{process.pid}/task/{thread.id}/schedstat"
                    for thread in process.threads()
                )
                return sum(int(open(path).read().split()[0]) for path in tasks)

            before = cpu_ns()
            time.sleep(IDLE_SECONDS)
            share = (cpu_ns() - before) / 1e9 / IDLE_SECONDS
            yield "idle", f"{process.memory_info().rss / 1e6:.1f} MB, {share:.3%} CPU"
        finally:
            node.close()
