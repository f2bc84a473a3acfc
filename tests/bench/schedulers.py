import asyncio
import ctypes
import os
import time
from statistics import median

from decaf_model.base import native
from decaf_model.base.logs import Problems
from decaf_schedulers.nvml.monitor import Monitor
from support.node import Node


async def detection_delays(node, fault):
    """Inject and clear a fault five times, and return the seconds until the monitor saw each."""
    monitor = Monitor(Problems())
    monitoring = asyncio.ensure_future(monitor.run())
    await monitor.state.get()
    delays = []
    for turn in range(10):
        is_faulty = turn % 2 == 0
        start = time.perf_counter()
        node.do(f"fault add --gpu 0 {fault}" if is_faulty else "reset")
        while bool(monitor.state.value.gpus[0].unhealthy_reason) != is_faulty:
            await asyncio.sleep(0.005)
        if is_faulty:
            delays.append(time.perf_counter() - start)
        await asyncio.sleep(0.037 * turn)  # So that the turns do not keep step with the ticks.
    monitoring.cancel()
    return delays


def measure(folder, args):
    node = Node(folder).load()
    os.environ.update(node.environment)
    ctypes.CDLL(native.path(native.LIBRARY))
    for fault in ("fallen-off-bus", "hang"):
        delays = asyncio.run(detection_delays(node, fault))
        result = f"median {median(delays):.2f} s, worst {max(delays):.2f} s"
        yield f"{fault} is unhealthy after", result
