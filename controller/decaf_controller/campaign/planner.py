"""Plan a campaign. The same seed and hosts give the same plan, in whatever order they come."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator

from decaf_controller.campaign.fleet import Dice, Fleet
from decaf_controller.campaign.format import count_of
from decaf_controller.campaign.mixes import MIXES, Cause, Mix
from decaf_controller.campaign.plan import MAX_FAULTS, Plan, chosen_gpus, named_gpus, placed
from decaf_model.base.durations import MAX_SECONDS, parse_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.faults import entries
from decaf_model.faults.catalogue import Catalogue
from decaf_model.node.definition import Fault
from decaf_model.node.fault import LADDER, greatest

CAPPED, AWAY = "were past max_hosts", "were on hosts that did not answer"


@contextlib.contextmanager
def _at(path: str) -> Iterator[None]:
    try:
        yield
    except DecafError as error:
        raise DecafError(f"{path}: {error.cause}") from None


def plan(campaign: Tree, fleet: Fleet) -> Plan:
    """It checks all that a host would refuse, so that either every host takes its part or none."""
    carried = {fault.name: fault for fault in campaign.get("definitions", ())}
    on_hosts = fleet.definitions()
    fleet = fleet.playing(fault for name, fault in on_hosts.items() if name not in carried)
    with _at("campaign"):
        hosts = fleet.within(set(fleet.surveys), campaign)
    made = Plan(
        fleet,
        count_of(campaign.get("max_hosts", "100%"), len(hosts)),
        Catalogue(carried, on_hosts),
        list(carried.values()),
    )
    dice = Dice(str(campaign["seed"]))
    for number, step in enumerate(campaign.get("steps", ())):
        with _at(f"steps[{number}]"):
            _add_step(made, step, hosts, dice.of(number), f"step-{number}")
    if "rates" in campaign:
        with _at("rates"):
            _add_rates(made, campaign["rates"], hosts, dice.of("rates"))
    if "every_fault" in campaign:
        with _at("every_fault"):
            _add_every_fault(made, campaign["every_fault"], hosts, dice.of("every_fault"))
    _check_room(made, campaign["name"])
    made.passed_over = _passed_over(campaign, fleet)
    return made


def _passed_over(campaign: Tree, fleet: Fleet) -> set[str]:
    """Return the hosts that cannot keep their place, as only their survey would say what it is."""
    blocks = [*campaign.get("steps", ())]
    if "rates" in campaign:
        blocks.append(campaign["rates"])
    hosts = set()
    for block in blocks:
        if "cliques" in campaign or "cliques" in block or block.get("same") == "clique":
            hosts |= fleet.silent_in(campaign, block)
    if "every_fault" in campaign:
        hosts |= fleet.silent_in(campaign, campaign["every_fault"])
    return hosts


def _check_room(made: Plan, name: str) -> None:
    needed: Counter[str] = Counter()
    for start, host, change in made.faults:
        needed[host] += len(change["gpu"])
        if start > MAX_SECONDS:
            raise DecafError("a fault would start more than ten years on; shorten the times")
    for host, count in sorted(needed.items()):
        survey = made.fleet.surveys[host] or {}
        if count > survey["room"] and name not in survey["campaigns"]:
            raise DecafError(
                f"{host} would get {count:,} faults, but has room for {survey['room']}"
            )


def _one_part(fleet: Fleet, step: Tree, hosts: set[str], dice: Dice) -> set[str]:
    if step["same"] == "clique":
        cliques = set(map(fleet.clique_of, hosts)) - {None}
        if not cliques:
            raise DecafError("same: no host is in a clique; use groups and `same: group`")
        return fleet.within(hosts, {"cliques": [dice.choice(cliques)]})
    if "groups" not in step:
        raise DecafError("same: give the groups to choose from")
    return hosts & fleet.members(dice.choice(x for x in step["groups"] if hosts & fleet.members(x)))


def _check_step(fleet: Fleet, step: Tree, hosts: set[str]) -> None:
    fleet.check_fit(hosts, step.get("fault", ()))
    for host in sorted(hosts):
        if not (survey := fleet.surveys[host]):
            continue
        if count_of(step.get("gpus", 1), survey["gpus"]) > survey["gpus"]:
            raise DecafError(f"gpus: {host} has only {survey['gpus']}; ask for fewer, or a share")
        reason = survey.get("unfit_xids", {}).get(str(step.get("xid")))
        if reason:
            raise DecafError(f"on {host}, {reason}; leave such hosts out with groups")
        if "link" in step and step["link"] not in survey["links"]:
            raise DecafError(f"link: {step['link']} is not active on every GPU of {host}")


def _with_the_gpus(fleet: Fleet, words: list[str], hosts: set[str]) -> set[str]:
    """Return the hosts that have the named GPUs. All must, unless a UUID picks the host."""
    lacking = set()
    for host in hosts:
        survey = fleet.surveys[host]
        if survey and named_gpus(survey, words) is None:
            lacking.add(host)
    picks_the_host = any(word.upper().startswith("GPU-") for word in words)
    having = {host for host in hosts - lacking if fleet.surveys[host]}
    if picks_the_host and not having:
        raise DecafError(f"gpu: no host that answered has {', '.join(words)}")
    if lacking and not picks_the_host:
        raise DecafError(f"gpu: {min(lacking)} lacks one of {', '.join(words)}")
    return having if picks_the_host else hosts


def _least_cure(fault: Fault, block: Tree) -> Tree:
    """Return the option that makes a fault need at least the block's `cure`, if it takes one."""
    for step in LADDER[LADDER.index(block.get("cure", fault.cure)) :]:
        if greatest([step, fault.cure]) == fault.cure:
            break
        if not entries.why_not_cured_by(fault, step):
            return {"cure": step}
    return {}


def _add_step(made: Plan, step: Tree, everyone: set[str], dice: Dice, label: str) -> None:
    fleet = made.fleet
    hosts = fleet.within(everyone, step)
    if "gpu" in step:
        hosts = _with_the_gpus(fleet, step["gpu"], hosts)
    _check_step(fleet, step, hosts)
    if "same" in step:
        hosts = _one_part(fleet, step, hosts, dice.of("same"))
    wanted = count_of(step.get("hosts", 1), len(hosts))
    if wanted > len(hosts):
        raise DecafError(f"hosts: there are only {len(hosts)}; ask for fewer, or a share")
    admitted = filter(made.admits, dice.of("hosts").shuffled(hosts))
    chosen, repeat = list(itertools.islice(admitted, wanted)), step.get("repeat", 1)
    made.left_out[CAPPED] += (wanted - len(chosen)) * repeat
    after, stagger, spread, every = (
        parse_duration(step.get(key, "0")) for key in ("after", "stagger", "spread", "every")
    )
    rest: Tree = {
        key: step[key] for key in ("count", "for", "returns_after", "cure", "text") if key in step
    }
    for place, host in enumerate(chosen):
        if not (survey := fleet.surveys[host]):
            made.left_out[AWAY] += repeat
            made.undelivered[host] += repeat
            continue
        own, gpus = dice.of("host").of(host), count_of(step.get("gpus", 1), survey["gpus"])
        if "xid" in step:
            change = {"command": "xid", "code": step["xid"], "gpu": chosen_gpus(survey, own, gpus)}
        else:
            name = own.of("fault").choice(step["fault"])
            change = placed(made.known.require(name), survey, own, gpus, step.get("link"))
        if "gpu" in step:
            change["gpu"] = named_gpus(survey, step["gpu"])
        start = after + place * stagger + spread * own.roll("start")
        for turn in range(repeat):
            made.add(start + turn * every, host, {**change, **rest, "id": f"{label}.{turn}"})


def _add_every_fault(made: Plan, each: Tree, everyone: set[str], dice: Dice) -> None:
    """Each goes to the least busy host that supports it, those with the fewest such hosts first."""
    hosts = dice.shuffled(made.fleet.within(everyone, each))
    surveys = {host: survey for host in hosts if (survey := made.fleet.surveys[host])}
    names = set(each.get("only", made.known.names())) - set(each.get("except", ()))
    if not names or not surveys:
        raise DecafError("none of its hosts answered" if names else "it leaves out every fault")
    fit = {name: [host for host, x in surveys.items() if name not in x["unfit"]] for name in names}
    for name in sorted(names & set(each.get("only", ()))):
        if not fit[name]:
            reason = surveys[min(surveys)]["unfit"][name]
            raise DecafError(f"only: no host supports {name}; on {min(surveys)}, {reason}")
    after, every = (parse_duration(each.get(key, "0")) for key in ("after", "every"))
    turns: Counter[str] = Counter()
    for name in sorted(dice.shuffled(names), key=lambda name: len(fit[name])):
        if not (host := next(filter(made.admits, sorted(fit[name], key=turns.__getitem__)), None)):
            made.left_out[CAPPED if fit[name] else f"no host supports ({name})"] += 1
            continue
        fault = made.known.require(name)
        change = {**placed(fault, surveys[host], dice.of(name), 1), **_least_cure(fault, each)}
        made.add(after + turns[host] * every, host, {**change, "for": each["for"], "id": name})
        turns[host] += 1


def _mix_of(rates: Tree) -> Mix:
    if isinstance(rates["mix"], str):
        mix = MIXES[rates["mix"]]
    else:
        mix = Mix(0, tuple(Cause(x, weight, (x,)) for x, weight in sorted(rates["mix"].items())))
    return mix._replace(per_1000_node_days=rates.get("per_1000_node_days", mix.per_1000_node_days))


def _arrivals(dice: Dice, expected: float) -> Iterator[float]:
    """A Poisson process, as shares of the period."""
    share = 0.0
    for turn in itertools.count() if expected else ():
        share -= math.log(1 - dice.roll(turn)) / expected
        if share >= 1:
            return
        yield share


def _drawn(causes: tuple[Cause, ...], roll: float) -> Cause:
    bounds = list(itertools.accumulate(cause.weight for cause in causes))
    return next(cause for cause, bound in zip(causes, bounds) if roll * bounds[-1] <= bound)


def _add_rates(made: Plan, rates: Tree, everyone: set[str], dice: Dice) -> None:
    fleet, mix = made.fleet, _mix_of(rates)
    hosts = fleet.within(everyone, rates)
    if not isinstance(rates["mix"], str):
        fleet.check_fit(hosts, rates["mix"])
    days, within = parse_duration(rates["period"]) / 86400, parse_duration(rates["within"])
    total = mix.per_1000_node_days / 1000 * days * rates.get("fleet", len(hosts))
    if total > MAX_FAULTS:
        raise DecafError(f"that is about {total:,.0f} faults, and the limit is {MAX_FAULTS:,}")
    draws = []
    for host in hosts:
        expected = total / len(hosts) * (fleet.surveys[host] or {"gpus": 8})["gpus"] / 8
        draws += [(x, host, turn) for turn, x in enumerate(_arrivals(dice.of(host), expected))]
    for share, host, turn in sorted(draws):
        own, survey = dice.of(host).of(turn), fleet.surveys[host]
        cause = _drawn(mix.causes, own.roll("cause"))
        name = next((x for x in cause.faults if x not in (survey or {}).get("unfit", ())), None)
        if not name:
            why = "their hosts cannot have" if cause.faults else "a node does not show"
            made.left_out[f"were of a kind that {why} ({cause.name})"] += 1
        elif not made.admits(host):
            made.left_out[CAPPED] += 1
        elif not survey:
            made.left_out[AWAY] += 1
            made.undelivered[host] += 1
        else:
            rest = {"for": rates["for"]} if "for" in rates else {}
            fault = made.known.require(name)
            rest.update(_least_cure(fault, rates))
            change = {**placed(fault, survey, own, 1), **rest, "id": f"rates.{turn}"}
            made.add(share * within, host, change)
