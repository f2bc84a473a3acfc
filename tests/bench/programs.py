import json
import os
import resource
import socket
import subprocess
import sys
import time
from functools import partial
from statistics import median

import psutil

from decaf_model.base import document, native
from support.agent import Agent
from support.plays import Fleet
from support.tools import BIN, run

GPU_COUNTS = (8, 72)
IDLE_SECONDS = 65  # Long enough for one resync.
COMMANDS = {
    "one change": lambda n: ("temp", "--gpu=0", 40 + n),
    "a change of all": lambda n: ("util", "--gpu=all", n),
    "one fault": lambda n: ("fault", ("remove", "add")[n % 2], "--gpu=0", "overheat"),
    "status": lambda _: ("status",),
}
# Mokka has no named faults, and this is its nearest command.
PEER_COMMANDS = {"one fault": lambda n: ("fail", "--gpu=0", "--mode", ("healthy", "lost")[n % 2])}
POLLING_CLIENT = """
import ctypes, sys, time
nvml, gpu, celsius = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_uint()
assert not nvml.nvmlInit_v2() and not nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu))
last = None
while not nvml.nvmlDeviceGetTemperature(gpu, 0, ctypes.byref(celsius)):
    if celsius.value != last:
        last = celsius.value
        print(time.monotonic(), last, flush=True)
    time.sleep(0.0005)
"""


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cpu_seconds(command):
    time.sleep(0.1)  # The agent has caught up with the last one.
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def against(baseline, commands):
    """The two take turns, so that a machine whose speed swings gives a steady ratio."""
    times, ratios = [], []
    for command in commands:
        times.append(cpu_seconds(command))
        ratios.append(times[-1] / cpu_seconds(baseline))
    return (
        f"{median(times) * 1000:.0f} ms of CPU, {median(ratios):.2f} times that of importing click"
    )


def until_a_client_sees_it(program, library, config, rounds=21):
    """From before the ctl starts, until a client that polls reads the new temperature."""
    environment = {"MOCK_NVML_CONFIG": str(config)}
    command = [sys.executable, "-c", POLLING_CLIENT, str(library)]
    delays = []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as client:
        try:
            client.stdout.readline()
            for number in range(rounds):
                time.sleep(0.1 + number / rounds)  # At every phase of a peer's cache of 1 s.
                start = time.monotonic()
                run(*program, "temp", "--gpu=0", 50 + number)
                seen_at, celsius = client.stdout.readline().split()
                assert int(celsius) == 50 + number
                delays.append((float(seen_at) - start) * 1000)
        finally:
            client.kill()
    return f"median {median(delays):.0f} ms, worst {max(delays):.0f} ms"


def batch_of(count):
    """Every command in turn, on one GPU or, one time in a hundred, on all."""
    kinds = (
        lambda n: {"command": "temp", "celsius": 30 + n % 50},
        lambda n: {"command": "power", "watts": 300 + n % 99},
        lambda n: {"command": "fault", "name": "overheat", "after": f"{n % 5 + 1}h"},
        lambda n: {"command": "fault", "name": "nvlink-down", "link": n % 5},
        lambda n: {"command": "set", "values": {"pcie.replay_counter": n}},
        lambda n: {"command": "fail", "mode": "lost" if n % 2 else "healthy"},
        lambda n: {"command": "process", "pid": n % 5 + 1, "used_memory_mib": n % 999},
        lambda n: {"command": "sram-ecc", "count": n % 3},
        lambda n: {"command": "throttle", "reasons": ["power"]},
        lambda n: {"command": "nvlink-error", "rate": n % 4},
        lambda n: {"command": "util", "percent": n % 100},
    )
    return [{"gpu": n % 72 if n % 100 else "all", **kinds[n % len(kinds)](n)} for n in range(count)]


def ctl(folder, args):
    fleet = Fleet.in_folders(folder, one={})
    program = [folder / "one/usr/local/bin/nvml-mock-ctl"]
    config = folder / "one/var/lib/nvml-mock/driver/config/config.yaml"
    find = f"import sys; sys.path.insert(0, '{folder}/one/opt/decaf/current/lib')"
    click = BIN / "python", "-ISc", f"{find}; import click"
    peer_config = folder / "peer/config.yaml"
    peer_config.parent.mkdir()
    peer = [args.peer_ctl, "--config", peer_config, "--file", folder / "peer/overrides.yaml"]
    try:
        for gpus in GPU_COUNTS:
            fleet.play("site", node_agent_gpu_count=gpus)
            peer_config.write_bytes(config.read_bytes())
            for name, words in COMMANDS.items():
                yield f"{name}, {gpus} GPUs", in_turns(click, program, words)
                if args.peer_ctl:
                    peer_words = PEER_COMMANDS.get(name, words)
                    yield f"{name}, {gpus} GPUs, peer", in_turns(click, peer, peer_words)
            label = f"from the ctl's start to a client, {gpus} GPUs"
            run(*program, "reset")
            yield label, until_a_client_sees_it(program, native.path(native.LIBRARY), config)
            if args.peer and args.peer_ctl and gpus == 8:  # Mokka's library has no more.
                run(*peer, "reset")
                yield f"{label}, peer", until_a_client_sees_it(peer, args.peer, peer_config)
        for form, dump in {"JSON": json.dumps, "YAML": document.dump}.items():
            run(*program, "reset")
            took = seconds(partial(run, *program, "apply", "-", input=dump(batch_of(10_000))))
            yield f"10,000 changes as {form}, {gpus} GPUs", f"{took:.2f} s"
        if args.peer_ctl:
            run(*peer, "reset")
            commands = [(*peer, "temp", f"--gpu={n % 8}", 30 + n % 50) for n in range(200)]
            took = sum(seconds(partial(run, *command)) for command in commands)
            yield f"200 changes, a command each, {gpus} GPUs, peer", f"{took:.2f} s"
    finally:
        fleet.play("uninstall")


def in_turns(baseline, program, words):
    run(*program, "reset")
    return against(baseline, [(*program, *words(number)) for number in range(61)])


def probes(folder, args):
    node, times = Agent(folder), []
    try:
        address = "127.0.0.1", node.start().port
        for _ in range(7):
            idle = [socket.create_connection(address) for _ in range(64)]
            times.append(seconds(lambda: node.get("/healthz")) * 1000)
            for connection in idle:
                connection.close()
        yield (
            "/healthz, 64 idle connections",
            f"median {median(times):.0f} ms, worst {max(times):.0f} ms",
        )
    finally:
        node.close()


def kernel_log(folder, args):
    """From before the change is made until it returns, so the figure holds a whole pass."""
    node, times = Agent(folder), []
    node.write("extends: gb200")
    try:
        node.start()
        for xid in range(1, 31):
            time.sleep(0.2)
            size, start = node.kernel_log.stat().st_size, time.perf_counter()
            node.node.do(f"fail --gpu 0 --mode lost --xid {xid}")
            times.append((time.perf_counter() - start) * 1000)
            assert node.kernel_log.stat().st_size > size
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
