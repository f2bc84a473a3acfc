"""Plan a campaign's `rates`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from decaf_controller.campaign.campaign import FaultOptions, Rates
from decaf_controller.campaign.mixes import Cause
from decaf_controller.campaign.plan import (
    CAPPED,
    MAX_FAULTS,
    Plan,
    PlannedFault,
    place,
    raised_cure,
)
from decaf_controller.campaign.rng import Rng
from decaf_model.base.errors import DecafError

GPUS_A_NODE = 8  # Of the nodes that published rates are for.
SECONDS_A_DAY = 86400


def add(plan: Plan, rates: Rates, campaign_hosts: set[str], rng: Rng) -> None:
    hosts = plan.fleet.within(campaign_hosts, rates.scope)
    plan.fleet.check_fit(hosts, rates.required)
    days = rates.period / SECONDS_A_DAY
    total = rates.mix.per_1000_node_days / 1000 * days * (rates.fleet or len(hosts))
    if total > MAX_FAULTS:
        raise DecafError(f"that is about {total:,.0f} faults, and the limit is {MAX_FAULTS:,}")
    arrivals = []
    for host in hosts:
        survey = plan.fleet.surveys[host]
        expected = total / len(hosts) * (survey.gpus if survey else GPUS_A_NODE) / GPUS_A_NODE
        for turn, share in enumerate(_poisson_arrivals(rng.of(host), expected)):
            arrivals.append((share, host, turn))

    for share, host, turn in sorted(arrivals):
        fault_rng = rng.of(host).of(turn)
        survey = plan.fleet.surveys[host]
        cause = _draw_cause(rates.mix.causes, fault_rng.random("cause"))
        supported = [name for name in cause.faults if not survey or name not in survey.unfit]
        if not supported:
            why = "their hosts cannot have" if cause.faults else "a node does not show"
            plan.left_out[f"were of a kind that {why} ({cause.name})"] += 1
        elif not plan.admits(host):
            plan.left_out[CAPPED] += 1
        elif not survey:
            plan.add_undelivered(host, 1)
        else:
            fault = plan.catalogue.require(supported[0])
            placement = place(fault, survey, fault_rng)
            options = FaultOptions(lasts=rates.lasts, cure=raised_cure(fault, rates.least_cure))
            start = share * rates.within
            plan.add(
                PlannedFault(start, host, f"rates.{turn}", fault.name, None, placement, options)
            )


def _poisson_arrivals(rng: Rng, expected: float) -> Iterator[float]:
    """Yield the times of a Poisson process, as shares of its period."""
    if not expected:
        return
    share = 0.0
    for turn in itertools.count():
        share -= math.log(1 - rng.random(turn)) / expected
        if share >= 1:
            return
        yield share


def _draw_cause(causes: tuple[Cause, ...], number: float) -> Cause:
    """Return the cause on which a number from 0 to 1 falls, by their weights."""
    bounds = list(itertools.accumulate(cause.weight for cause in causes))
    return next(cause for cause, bound in zip(causes, bounds) if number * bounds[-1] <= bound)
