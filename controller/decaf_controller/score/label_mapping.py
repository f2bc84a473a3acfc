"""Give each alert its host and its GPU, and leave out those that are not of the drill."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from decaf_controller.score import evidence, gpu_labels
from decaf_controller.score.alerts import Alert
from decaf_controller.score.gpu_labels import NO_SUCH_GPU, UUID, GpuName
from decaf_controller.score.ground_truth import GroundTruth
from decaf_controller.score.host_labels import HOST_LABELS, HostNames, owners
from decaf_controller.score.scorecard import Scorecard
from decaf_model.base.errors import DecafError, nearest, quote


class MappedAlert:
    """An alert on a host. `gpu` is None if it names none.

    `start` and `end` tell which faults it is of. `fired` and `ended` are when people were told.
    """

    __slots__ = ("end", "end_is_seen", "ended", "fired", "gpu", "host", "kind", "labels", "start")

    def __init__(self, alert: Alert, host: str, gpu: int | None, named: gpu_labels.Named) -> None:
        self.host = host
        self.gpu = gpu
        self.labels = alert.labels
        self.kind = evidence.alert_kind(
            alert.name, names_gpu=gpu is not None, xid=named.xid, hca=named.hca
        )
        self.start = alert.start
        self.end = alert.end
        self.fired = alert.start + alert.delay
        self.ended = alert.end + alert.delay
        self.end_is_seen = alert.end_is_seen


class LabelMapping:
    """`names` has every host of the inventory, with the other names and addresses that it has."""

    def __init__(
        self, truth: GroundTruth, names: Mapping[str, Collection[str]], card: Scorecard
    ) -> None:
        _check_hosts("hosts", card.hosts.values(), names)
        _check_hosts("clock_offsets", card.clock_offsets, names)
        self._host_names = HostNames(names, card.hosts)
        self._drill_hosts = truth.gpus.keys()
        self._indexes: dict[tuple[str, GpuName], int] = {}
        for host, gpus in truth.gpus.items():
            for gpu in gpus:
                for name in gpu_labels.names_of(gpu):
                    self._indexes[host, name] = gpu["index"]
        self._by_uuid = owners((name, host) for host, name in self._indexes if name.way == UUID)
        self._given_host_labels = [label.lower() for label in card.host_labels]
        self._given_gpu_labels = [label.lower() for label in card.gpu_labels]

    def place(self, alert: Alert) -> list[MappedAlert]:
        """Return the alert once for each GPU that it names, or not at all if it has no host."""
        labels = {key.lower(): value for key, value in alert.labels.items()}
        named = gpu_labels.read(labels, self._given_gpu_labels)
        host = self._host_of(labels, named)
        if not host:
            return []
        if not named.gpus:
            return [MappedAlert(alert, host, None, named)]
        # A less sure label does not overrule a GPU that the host lacks: that is another machine.
        gpus = {self._indexes.get((host, name), NO_SUCH_GPU) for name in named.gpus[0]}
        return [MappedAlert(alert, host, gpu, named) for gpu in sorted(gpus)]

    def _host_of(self, labels: dict[str, str], named: gpu_labels.Named) -> str | None:
        for label in self._given_host_labels:
            host = self._host_names.find(labels[label]) if label in labels else None
            if host:
                return host
        values = [labels[label] for label in HOST_LABELS if label in labels]
        if any(map(self._host_names.is_namesake, values)):
            return None
        hosts = [self._host_names.find(value) for value in values]
        labelled = next(filter(None, hosts), None)
        if labelled and labelled not in self._drill_hosts:
            return labelled  # Its GPUs are not known, and a profile can give two hosts one UUID.
        for names in named.gpus:
            host = self._by_uuid.get(names[0])
            if host:
                return host
        return labelled


def _check_hosts(key: str, hosts: Collection[str], inventory: Collection[str]) -> None:
    for host in sorted(hosts):
        if host not in inventory:
            hint = f"the nearest is {nearest(host, inventory)!r}"
            raise DecafError(f"{key}: the inventory has no host {quote(host)}; {hint}")


def map_alerts(
    alerts: Collection[Alert],
    truth: GroundTruth,
    names: Mapping[str, Collection[str]],
    card: Scorecard,
) -> tuple[list[MappedAlert], dict[str, int]]:
    """Return the drill's alerts by their start, and how many were left out for each reason."""
    mapping = LabelMapping(truth, names, card)
    mapped: list[MappedAlert] = []
    unmatched = []
    left_out = {"ignored": 0, "outside_the_drill": 0, "of_other_hosts": 0}
    for alert in alerts:
        if card.ignores(alert.name):
            left_out["ignored"] += 1
            continue
        if alert.end < truth.start or alert.start > truth.end:
            left_out["outside_the_drill"] += 1
            continue
        places = mapping.place(alert)
        if places and places[0].host in truth.gpus:
            mapped += places
        elif places or card.ignores_other_hosts:
            left_out["of_other_hosts"] += 1
        else:
            unmatched.append(alert)
    if unmatched:
        labels = list(unmatched[0].labels.items())[:8]
        shown = ", ".join(f"{key}={quote(value)}" for key, value in labels)
        raise DecafError(
            f"{len(unmatched):,} of {len(alerts):,} alerts match no host, such as"
            f" {quote(unmatched[0].name)} with {shown or 'no labels'}; in a scorecard, give"
            " labels.host or hosts, or else ignore_alerts or ignore_other_hosts"
        )
    mapped.sort(key=lambda alert: (alert.start, alert.host, alert.kind.name, str(alert.gpu)))
    return mapped, left_out
