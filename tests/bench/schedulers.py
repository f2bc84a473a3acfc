import asyncio
import ctypes
import os
import time
from statistics import median

from decaf_model.base import native
from decaf_model.base.logs import Problems
from decaf_schedulers.nvml.monitor import Monitor
from support.node import Node


async def delays(node, fault):
    monitor, found = Monitor(Problems()), []
    running = asyncio.ensure_future(monitor.run())
    await monitor.state.first()
    for turn in range(10):
        start, is_faulty = time.perf_counter(), turn % 2 == 0
        node.do(f"fault add --gpu 0 {fault}" if is_faulty else "reset")
        while bool(monitor.state.value.gpus[0].trouble) != is_faulty:
            await asyncio.sleep(0.005)
        found += [time.perf_counter() - start] * is_faulty
        await asyncio.sleep(0.037 * turn)
    running.cancel()
    return found


def measure(folder, args):
    os.environ.update((node := Node(folder).load()).environment)
    ctypes.CDLL(native.path(native.LIBRARY))
    for fault in ("fallen-off-bus", "hang"):
        found = asyncio.run(delays(node, fault))
        yield (
            f"{fault} is unhealthy after",
            f"median {median(found):.2f} s, worst {max(found):.2f} s",
        )
