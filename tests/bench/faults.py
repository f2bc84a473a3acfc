import time
from statistics import median

from bench.programs import seconds
from decaf_controller.campaign import format, planner
from decaf_ctl.api import GpuNode
from decaf_model.base import document
from support.campaigns import fleet_of
from support.report import browser_page, journals, write

EVERYTHING = {
    "steps": [
        {"fault": "overheat", "hosts": "all", "gpus": "50%", "spread": "1m", "for": "1m"},
        {"fault": "nvlink-down", "hosts": "10%", "for": "5s", "repeat": 10, "every": "20s"},
    ],
    "rates": {"mix": "llama3", "period": "30d", "within": "10m"},
}


def api(folder, args):
    with GpuNode.throwaway("h100") as node:
        times = []
        for turn in range(300):
            times.append(1000 * seconds(lambda: node.add_fault("fallen-off-bus", turn % 8)))  # noqa: B023
            node.remove_fault()
        yield (
            "an injection",
            f"median {median(times):.1f} ms, 99% within {sorted(times)[296]:.1f} ms",
        )
        late = []
        for _ in range(20):
            asked = time.time()
            node.add_fault("overheat", 0, after=0.3, duration=0.1)
            time.sleep(0.5)
            late.append(1000 * (node.history()[-1].start.timestamp() - asked - 0.3))
        yield "a timed fault is late by", f"median {median(late):.0f} ms, worst {max(late):.0f} ms"


def campaign(folder, args):
    fleet, read = fleet_of(10_000), format.read(document.wrap(EVERYTHING), "")

    def plan():
        made = planner.plan(read, fleet)
        return made.schedules(), made.lines()

    yield f"plan {len(plan()[1]) - 1:,} faults on 10,000 hosts", f"{seconds(plan):.2f} s"
    report = write(page_file := folder / "report.html", journals(1000, "3650d"))
    with browser_page() as page:
        painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
        took = seconds(lambda: (page.goto(page_file.as_uri()), page.evaluate(painted)))
        yield f"open {len(report['faults']):,} faults on 1,000 hosts", f"{took:.2f} s"
        took = seconds(lambda: (page.select_option("#kind", "hang"), page.evaluate(painted)))
        yield "filter them", f"{took:.2f} s"
