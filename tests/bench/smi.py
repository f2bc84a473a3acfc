from statistics import median

from bench.programs import GPU_COUNTS, seconds
from decaf_model.base import native
from support.clients import nvidia_smi
from support.node import Node
from support.tools import run

FIELDS = (
    "index,name,uuid,serial,pci.bus_id,driver_version,pstate,pcie.link.width.current,memory.total,"
    "memory.used,utilization.gpu,utilization.memory,temperature.gpu,power.draw,power.limit,clocks.sm,"
    "clocks.mem,clocks_event_reasons.active,ecc.errors.uncorrected.volatile.total,mig.mode.current"
)
LINES = {"-q -x": "-q -x", "20 fields": f"--query-gpu={FIELDS} --format=csv"}


def measure(folder, _):
    programs = native.path(native.SMI), nvidia_smi(550)
    node = Node(folder)

    def time_of(program, line):
        return seconds(lambda: run(program, *line.split(), env=node.environment))

    for gpus in GPU_COUNTS:
        node.load(gpus=gpus)
        for label, line in LINES.items():
            turns = [[time_of(program, line) for program in programs] for _ in range(21)]
            ours, theirs = (1000 * median(times) for times in zip(*turns))
            yield f"{label}, {gpus} GPUs", f"{ours:.1f} ms, and NVIDIA's {theirs:.1f} ms"
