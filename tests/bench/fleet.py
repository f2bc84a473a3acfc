import os
from functools import partial
from statistics import median

from bench.programs import seconds
from decaf_lab.lab import Lab
from support.plays import Fleet, remote_tasks

PING = "- {hosts: all, gather_facts: false, become: true, tasks: [ansible.builtin.ping: {}]}"


def measure(folder, args):
    if os.geteuid():
        yield "skipped", "the lab needs root"
        return
    lab = Lab("bench")
    try:
        lab.up(args.hosts)
        fleet = Fleet.in_lab(folder, lab)
        fleet.environment["ANSIBLE_FORKS"] = "32"
        (ping := folder / "ping.yml").write_text(PING)
        fleet.play(ping)
        for state in ("fresh", "converged"):
            results = []
            took = seconds(lambda: results.extend(fleet.play("site")))  # noqa: B023
            yield (
                f"site, {state}, {args.hosts} hosts",
                f"{took:.1f} s, {len(remote_tasks(results)) / args.hosts:g} remote tasks a host",
            )
        pings, faults = [], []
        for xid in range(1, 6):
            pings.append(seconds(partial(fleet.play, ping)))
            faults.append(seconds(partial(fleet.play, "inject", decaf_gpu=0, decaf_xid=xid)))
        yield "ping", f"{median(pings):.2f} s"
        yield "inject", f"{median(faults):.2f} s, {median(faults) / median(pings):.2f} times ping"
    finally:
        lab.down()
