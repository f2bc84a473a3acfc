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
    decaf_smi = native.path(native.SMI)
    real_smi = nvidia_smi(550)
    node = Node(folder)

    def milliseconds(program, line):
        return 1000 * seconds(lambda: run(program, *line.split(), env=node.environment))

    for gpus in GPU_COUNTS:
        node.load(gpus=gpus)
        for label, line in LINES.items():
            decaf_times = []
            real_times = []
            for _ in range(21):
                decaf_times.append(milliseconds(decaf_smi, line))
                real_times.append(milliseconds(real_smi, line))
            figure = f"{median(decaf_times):.1f} ms, and NVIDIA's {median(real_times):.1f} ms"
            yield f"{label}, {gpus} GPUs", figure
