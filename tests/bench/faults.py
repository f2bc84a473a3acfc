import time
from functools import partial
from statistics import median

from bench.programs import seconds
from decaf_controller.campaign import format as campaigns
from decaf_controller.campaign import planner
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
        times_ms = []
        for turn in range(300):
            times_ms.append(1000 * seconds(partial(node.add_fault, "fallen-off-bus", turn % 8)))
            node.remove_fault()
        percentile_99 = sorted(times_ms)[296]
        yield "an injection", f"median {median(times_ms):.1f} ms, 99% within {percentile_99:.1f} ms"
        delays_ms = []
        for _ in range(20):
            due = time.time() + 0.3
            node.add_fault("overheat", 0, after=0.3, duration=0.1)
            time.sleep(0.5)
            started = node.history()[-1].start.timestamp()
            delays_ms.append(1000 * (started - due))
        figure = f"median {median(delays_ms):.0f} ms, worst {max(delays_ms):.0f} ms"
        yield "a timed fault is late by", figure


def campaign(folder, args):
    fleet = fleet_of(10_000)
    everything = campaigns.read(document.wrap(EVERYTHING), "")

    def plan_and_list():
        """Plan the campaign, with each host's schedule. Return its table, which has a header."""
        plan = planner.plan(everything, fleet)
        plan.schedules()
        return plan.lines()

    fault_count = len(plan_and_list()) - 1
    yield f"plan {fault_count:,} faults on 10,000 hosts", f"{seconds(plan_and_list):.2f} s"
    page_file = folder / "report.html"
    report = write(page_file, journals(1000, "3650d"))
    with browser_page() as page:

        def seconds_until_painted(action, *arguments):
            start = time.perf_counter()
            action(*arguments)
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            return time.perf_counter() - start

        took = seconds_until_painted(page.goto, page_file.as_uri())
        yield f"open {len(report['faults']):,} faults on 1,000 hosts", f"{took:.2f} s"
        took = seconds_until_painted(page.select_option, "#kind", "hang")
        yield "filter them", f"{took:.2f} s"
