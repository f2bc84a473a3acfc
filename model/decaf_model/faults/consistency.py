"""Check that the keys of a fault's definition go together."""

from __future__ import annotations

from decaf_model.base.document import Item
from decaf_model.base.durations import parse_duration
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader
from decaf_model.base.schema import join
from decaf_model.base.tree import Tree
from decaf_model.faults import rules
from decaf_model.faults.definition_keys import child_of
from decaf_model.node import definition
from decaf_model.node.definition import ACTION_CHANGED, Fault

_ERRORS_OF = {
    "gpu": ("pcie_acs_on",),
    "nvlink": ("nvlink_down", "nvlink_errors_per_second"),
    "infiniband": (
        "ib_port_down",
        "ib_port_flaps",
        "ib_rate_degraded",
        "ib_port_errors",
        "ib_adapter_missing",
        "ib_pcie_narrow",
        "ib_issm_missing",
    ),
    "node": (
        "fabric_manager_down",
        "fabric_manager_mismatch",
        "driver_not_loaded",
        "version_mismatch",
    ),
}
_AFFECTS_OF_PART = {definition.ADAPTER: "infiniband", definition.SWITCH: "nvlink"}


def check(fault: Fault, item: Item, path: str, reader: Reader) -> None:
    """Raise an error that names the first key that does not go with the others."""
    _Checker(fault, reader).check(item, path)


class _Checker:
    def __init__(self, fault: Fault, reader: Reader) -> None:
        self._fault = fault
        self._reader = reader

    def check(self, item: Item, path: str) -> None:
        keys = self._fault.document
        self._check_variant(keys, item, path)
        seen: set[str] = set()
        for variant, variant_item, variant_path in self._listed(keys, "variants", item, path):
            architectures = variant["architectures"]
            if not architectures or seen.intersection(architectures):
                cause = "give one or more, and none that another variant has"
                raise self._error(variant_item, variant_path, "architectures", cause)
            seen.update(architectures)
            self._check_variant(variant, variant_item, variant_path)
        if not any(
            stage._replace(seconds=0) != definition.Stage() for stage in self._fault.every_stage
        ):
            cause = (
                "nothing would show this fault; give xids, log, errors, readings, counters or work"
            )
            raise self._reader.error(item, path, cause)
        for stage in self._fault.every_stage:
            self._check_xid_of_action(stage, item, path)
            if stage.peers:
                self._check_xid_of_action(stage.peers.effects, item, path)
        if self._fault.whole_node and self._fault.part != definition.HOST:
            raise self._error(item, path, "part", "a fault of the whole node is the host's")
        needed = _AFFECTS_OF_PART.get(self._fault.part, self._fault.affects)
        if self._fault.affects != needed:
            cause = f"only a fault with `affects: {needed}` can have this"
            raise self._error(item, path, "part", cause)
        reason = rules.why_not_cured_by(self._fault, self._fault.cure)
        if reason:
            raise self._error(item, path, "cure", reason)

    def _check_xid_of_action(self, stage: definition.Stage, item: Item, path: str) -> None:
        if not stage.actions and any(xid.code == ACTION_CHANGED for xid in stage.xids):
            cause = f"Xid {ACTION_CHANGED} only comes with a new action; give recovery_action"
            raise self._error(item, path, "xids", cause)

    def _check_variant(self, keys: Tree, item: Item, path: str) -> None:
        self._check_stage(keys, item, path)
        seconds = 0.0
        for stage, stage_item, stage_path in self._listed(keys, "stages", item, path):
            if parse_duration(stage["after"]) <= seconds:
                cause = "it counts from the fault's start, so it must be later than the one before"
                raise self._error(stage_item, stage_path, "after", cause)
            seconds = parse_duration(stage["after"])
            self._check_stage(stage, stage_item, stage_path)

    def _check_stage(self, keys: Tree, item: Item, path: str) -> None:
        self._check_errors(keys, self._fault.affects, item, path)
        for key in ("counters", "aer", "peers"):
            if key in keys and self._fault.whole_node:
                raise self._error(item, path, key, "not for a fault that affects the whole node")
        if "peers" in keys:
            peers_item, peers_path = child_of(item, "peers"), join(path, "peers")
            if not keys["peers"].keys() - {"gpus", "when"}:
                raise self._reader.error(peers_item, peers_path, "say what happens to them")
            self._check_errors(keys["peers"], "nvlink", peers_item, peers_path)

    def _check_errors(self, keys: Tree, affects: str, item: Item, path: str) -> None:
        if "ib_factor" in keys.get("work", ()) and affects != "infiniband":
            cause = "only a fault with `affects: infiniband` can have this"
            raise self._error(child_of(item, "work"), join(path, "work"), "ib_factor", cause)
        for needed, names in _ERRORS_OF.items():
            for name in keys.get("errors", ()):
                if name in names and affects != needed:
                    cause = f"only a fault with `affects: {needed}` can have this"
                    raise self._error(child_of(item, "errors"), join(path, "errors"), name, cause)

    def _listed(self, keys: Tree, key: str, item: Item, path: str) -> list[tuple[Tree, Item, str]]:
        """Return each block of a list, with its item and its path."""
        items = child_of(item, key).value
        if key not in keys or not isinstance(items, list):
            return []
        paths = [f"{join(path, key)}[{number}]" for number in range(len(items))]
        return list(zip(keys[key], items, paths))

    def _error(self, item: Item, path: str, key: str, cause: str) -> DecafError:
        return self._reader.error(child_of(item, key), join(path, key), cause)
