from statistics import median

from bench.programs import seconds
from support.infiniband import Fabric
from support.tools import eventually


def measure(folder, args):
    hosts = max(args.hosts or [32])
    fabric = Fabric(folder, hosts, gpus=8)
    try:
        for number in range(hosts):
            fabric.start(number)
        eventually(lambda: len(fabric.seen_from(0)) == hosts)
        adapters = fabric.tool(0, "ibnetdiscover").count("\nCa\t")
        times = [seconds(lambda: fabric.tool(0, "ibnetdiscover")) for _ in range(7)]
        yield f"ibnetdiscover, {adapters} adapters", f"{median(times):.2f} s"
    finally:
        fabric.close()
