import os
from functools import partial
from statistics import median

from bench.programs import seconds
from decaf_lab.lab import Lab
from support.plays import Fleet

SSH_ARGS = "-C -o ControlMaster=auto -o ControlPersist=30m"
PING = "- {hosts: all, gather_facts: false, become: true, tasks: [ansible.builtin.ping: {}]}"


def measure(folder, args):
    if os.geteuid():
        yield "skipped", "the lab needs root"
        return
    warm = Fleet.in_folders(folder, one={})  # That builds the payload.
    warm.play("site")
    warm.play("uninstall")
    for count in args.hosts or (1, 8, 32, 100):
        lab = Lab("bench")
        try:
            lab.up(count)
            fleet = Fleet.in_lab(folder, lab)
            fleet.environment.update(ANSIBLE_FORKS=args.forks, ANSIBLE_SSH_ARGS=SSH_ARGS)
            yield from plays(fleet, count)
        finally:
            lab.down()


def plays(fleet, count):
    """The plays take turns, so that a drift of the machine's speed cancels out."""
    (ping := fleet.folder / "ping.yml").write_text(PING)
    fleet.play(ping)
    fresh = seconds(partial(fleet.play, "site"))
    times = {"ping": [], "inject": [], "site, converged": []}
    for xid in range(1, 4 if count > 8 else 8):
        times["ping"].append(seconds(partial(fleet.play, ping)))
        inject = partial(fleet.play, "inject", decaf_gpu=0, decaf_mode="lost", decaf_xid=xid)
        times["inject"].append(seconds(inject))
        if xid <= 3:
            times["site, converged"].append(seconds(partial(fleet.play, "site")))
    medians = {**{name: median(each) for name, each in times.items()}, "site, fresh": fresh}
    for name, took in medians.items():
        yield (
            f"{name}, {count} hosts",
            f"{took:.2f} s, {took / count:.2f} s a host, {took / medians['ping']:.2f} times ping",
        )
