"""/metrics: the faults in force, in Prometheus's text format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from decaf_model.node.fault import ALL
from decaf_model.node.node import Node

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
Labels = tuple[tuple[str, object], ...]


def _metric(name: str, about: str, samples: Mapping[Labels, int]) -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"# HELP decaf_{name} {about}", f"# TYPE decaf_{name} {kind}"]
    for labels, value in samples.items():
        pairs = ",".join(f'{key}="{str(text).translate(_ESCAPES)}"' for key, text in labels)
        lines.append(f"decaf_{name}{{{pairs}}} {value}" if pairs else f"decaf_{name} {value}")
    return "\n".join(lines) + "\n"


def render(node: Node | None, *, ready: bool, passes: int) -> str:
    """A fault of the whole node has a series for each GPU, so that it joins with an exporter's."""
    devices = node.profile.gpus if node else []
    active: Counter[Labels] = Counter(
        (
            ("gpu", gpu.index),
            ("uuid", gpu.uuid),
            ("fault", each.fault),
            ("xid", each.xid or ""),
            ("campaign", each.campaign or ""),
        )
        for each in (node.journal_state.in_force if node else ())
        for gpu in (devices if each.gpu == ALL else devices[each.gpu : each.gpu + 1])
    )
    waiting = sum(entry.is_waiting for entry in node.overrides.faults) if node else 0
    return (
        _metric("ready", "Whether every simulator is ready.", {(): int(ready)})
        + _metric("gpus", "The GPUs of the profile, missing ones included.", {(): len(devices)})
        + _metric("fault_active", "Faults in force.", active)
        + _metric("faults_scheduled", "Faults that have yet to start.", {(): waiting})
        + _metric("reconciles_total", "The passes of this run of the agent.", {(): passes})
    )
