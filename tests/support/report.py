"""A large report, and a real browser to open it in."""

import contextlib
from pathlib import Path

from playwright.sync_api import sync_playwright

from decaf_controller.campaign import format, planner
from decaf_controller.report import fleet_report, score_files
from decaf_model.base import document
from decaf_model.base.durations import format_instant
from support.campaigns import fleet_of
from support.tools import need

START = 1_780_000_000


def journals(count, period="365d"):
    """Return what `history_info` would for hosts that have played the Llama 3 mix."""
    campaign = {"rates": {"mix": "llama3", "period": period, "within": "10m"}}
    fleet = fleet_of(count)
    plan = planner.plan(format.read(document.wrap(campaign), ""), fleet)
    gpus = [{"index": n, "uuid": f"GPU-{n}", "name": "NVIDIA H100", "bus_id": ""} for n in range(8)]
    hosts = {name: {"complete": True, "gpus": gpus, "faults": []} for name in fleet.surveys}
    for fault in plan.faults:
        end = format_instant(START + fault.start + 40) if fault.start < 560 else None
        record = {"gpu": fault.placement.gpus[0], "fault": fault.name}
        record.update(start=format_instant(START + fault.start), end=end, ended_by=end and "timer")
        hosts[fault.host]["faults"].append(record)
    return hosts


def write(path, hosts, title="Decaf report"):
    report = {**fleet_report.gathered(hosts, title), "made": format_instant(START + 600)}
    path.write_text(fleet_report.as_page(report))
    return report


def write_scored(folder, hosts, score):
    """Write a score's files, and return the page's path."""
    texts = score_files.texts(hosts, score, "Drill", "alerts.csv")
    return Path(fleet_report.write(folder, texts, dry_run=False)[-1])


@contextlib.contextmanager
def browser_page():
    """Yield a page that is offline, with no name lookups, so that the browser reaches nothing."""
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=need("chromium"), args=flags)
        yield browser.new_context(offline=True, viewport={"width": 1280, "height": 900}).new_page()
