"""From an alert's labels to a host of the inventory, and one of its GPUs."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from decaf_model.base.errors import DecafError, nearest, quote
from decaf_model.base.tree import Tree
from decaf_model.score.alerts import Alert
from decaf_model.score.scorecard import Scorecard
from decaf_model.score.truth import Truth

# In any letter case, and the surest first. An index shifts when a GPU goes missing.
HOST_LABELS = ("hostname", "node", "nodename", "kubernetes_node", "host", "instance")
GPU_LABELS = ("uuid", "gpu_uuid", "pci_bus_id", "gpu", "index")
NO_SUCH_GPU = -1
_ADDRESS = re.compile(r"(?:\w+://)?(?:\[(.+)\]|([^:/]+))(?::\d+)?(?:/.*)?")
_BUS_ID = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


class Placed:
    """An alert on a host. `gpu` is None if it names none."""

    __slots__ = ("end", "gpu", "host", "labels", "name", "start")

    def __init__(self, alert: Alert, host: str, gpu: int | None) -> None:
        self.name, self.labels, self.start, self.end = alert
        self.host, self.gpu = host, gpu


def _bare(address: str) -> str:
    found = _ADDRESS.fullmatch(address.lower())
    return (found[1] or found[2]).rstrip(".") if found else address.lower()


def _short(name: str) -> str:
    return name if name.replace(".", "").isdigit() else name.partition(".")[0]


@functools.lru_cache(4096)
def _gpu_key(text: str) -> str:
    text = text.lower()
    if bus := _BUS_ID.fullmatch(text):
        return f"{int(bus[1] or '0', 16):x}:{bus[2]}"
    index = re.fullmatch(r"(?:nvidia|gpu ?)?0*([0-9]+)(?:\.0|:[0-9]+)?", text)
    return index[1] if index else text.removeprefix("gpu-")


def _owners(pairs: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    """None for a key that several hosts have."""
    found: dict[str, str | None] = {}
    for key, host in pairs:
        found[key] = host if found.get(key, host) == host else None
    return found


def _keys(gpus: list[Tree]) -> dict[str, int]:
    return {_gpu_key(str(x[key])): x["index"] for x in gpus for key in ("index", "uuid", "bus_id")}


class Directory:
    """`names` has every host of the inventory, with the other names and addresses that it has."""

    def __init__(self, truth: Truth, names: Mapping[str, Collection[str]], card: Scorecard) -> None:
        known = {*truth.gpus, *names}
        given = {"hosts": set(card.hosts.values()), "clock_offsets": set(card.clock_offsets)}
        for key, hosts in given.items():
            for host in sorted(hosts - known):
                hint = f"the nearest is {nearest(host, known)!r}"
                raise DecafError(f"{key}: the inventory has no host {quote(host)}; {hint}")
        aliases = [(x.lower(), host) for host, own in names.items() for x in own]
        own_names = [(host.lower(), host) for host in known]
        mapped = {value.lower(): host for value, host in card.hosts.items()}
        self._exact = {**_owners(aliases), **_owners(own_names), **mapped}
        self._by_short = _owners((_short(x), host) for x, host in (*aliases, *own_names))
        self._gpus = {host: _keys(gpus) for host, gpus in truth.gpus.items()}
        self._by_uuid = _owners(
            (_gpu_key(x["uuid"]), host) for host, gpus in truth.gpus.items() for x in gpus
        )
        self._host_labels = [x.lower() for x in (*card.host_labels, *HOST_LABELS)]
        self._gpu_labels = [x.lower() for x in (*card.gpu_labels, *GPU_LABELS)]
        self._host_named = functools.cache(self._find_host)

    def _find_host(self, value: str) -> str | None:
        for key in (value.lower(), bare := _bare(value)):
            if key in self._exact:
                return self._exact[key]
        # gpu-1.example.org is gpu-1 and the reverse, but it is not gpu-1.example.net.
        is_short = _short(bare) == bare
        return self._by_short.get(bare) if is_short else self._exact.get(_short(bare))

    def place(self, alert: Alert) -> Placed | None:
        labels = {key.lower(): value for key, value in alert.labels.items()}
        gpus = [_gpu_key(labels[x]) for x in self._gpu_labels if labels.get(x)]
        if not (host := next(filter(None, self._hosts_in(labels, gpus)), None)):
            return None
        own = self._gpus.get(host, {})
        gpu = next((own[key] for key in gpus if key in own), NO_SUCH_GPU) if gpus else None
        return Placed(alert, host, gpu)

    def _hosts_in(self, labels: dict[str, str], gpus: list[str]) -> Iterator[str | None]:
        yield from (self._host_named(labels[x]) for x in self._host_labels if x in labels)
        yield from map(self._by_uuid.get, gpus)


def place(
    alerts: Collection[Alert], truth: Truth, names: Mapping[str, Collection[str]], card: Scorecard
) -> tuple[list[Placed], dict[str, int]]:
    """The alerts of the drill by their start, and how many were left out for each reason."""
    directory, placed, strays = Directory(truth, names, card), [], []
    left_out = {"ignored": 0, "outside_the_drill": 0, "of_other_hosts": 0}
    for alert in alerts:
        if card.ignores(alert.name):
            left_out["ignored"] += 1
        elif alert.end < truth.start or alert.start > truth.end:
            left_out["outside_the_drill"] += 1
        elif (found := directory.place(alert)) and found.host in truth.gpus:
            placed.append(found)
        elif found or card.ignores_other_hosts:
            left_out["of_other_hosts"] += 1
        else:
            strays.append(alert)
    if strays:
        shown = ", ".join(f"{key}={quote(x)}" for key, x in [*strays[0].labels.items()][:8])
        raise DecafError(
            f"{len(strays):,} of {len(alerts):,} alerts match no host, such as"
            f" {quote(strays[0].name)} with {shown or 'no labels'}; in a scorecard, give"
            " labels.host or hosts, or else ignore_alerts or ignore_other_hosts"
        )
    if not placed:
        reasons = ", ".join(f"{n:,} {x.replace('_', ' ')}" for x, n in left_out.items() if n)
        raise DecafError(f"no alert is of this drill ({reasons}); check the source and its times")
    return sorted(placed, key=lambda x: (x.start, x.host, x.name, str(x.gpu))), left_out
