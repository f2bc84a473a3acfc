"""Plan a campaign's `every_fault`."""

from __future__ import annotations

from collections import Counter

from decaf_controller.campaign.campaign import EveryFault, FaultOptions
from decaf_controller.campaign.plan import CAPPED, Plan, PlannedFault, place, raised_cure
from decaf_controller.campaign.rng import Rng
from decaf_model.base.errors import DecafError


def add(plan: Plan, block: EveryFault, campaign_hosts: set[str], rng: Rng) -> None:
    """Give each fault to the least busy host that supports it, the hardest to place first."""
    surveys = plan.fleet.answering(rng.shuffled(plan.fleet.within(campaign_hosts, block.scope)))
    names = set(plan.catalogue.names() if block.only is None else block.only) - set(block.excepted)
    if not names:
        raise DecafError("it leaves out every fault")
    if not surveys:
        raise DecafError("none of its hosts answered")
    fit_hosts = {}
    for name in sorted(names):
        fit_hosts[name] = [host for host, survey in surveys.items() if name not in survey.unfit]
        if block.only and not fit_hosts[name]:
            reason = surveys[min(surveys)].unfit[name]
            raise DecafError(f"only: no host supports {name}; on {min(surveys)}, {reason}")

    turns: Counter[str] = Counter()
    for name in sorted(rng.shuffled(names), key=lambda name: len(fit_hosts[name])):
        least_busy_first = sorted(fit_hosts[name], key=turns.__getitem__)
        host = next(filter(plan.admits, least_busy_first), None)
        if not host:
            plan.left_out[CAPPED if fit_hosts[name] else f"no host supports ({name})"] += 1
            continue
        fault = plan.catalogue.require(name)
        placement = place(fault, surveys[host], rng.of(name))
        options = FaultOptions(lasts=block.lasts, cure=raised_cure(fault, block.least_cure))
        start = block.after + turns[host] * block.every
        plan.add(PlannedFault(start, host, name, name, None, placement, options))
        turns[host] += 1
