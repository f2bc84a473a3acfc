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
    text = f"# HELP decaf_{name} {about}\n# TYPE decaf_{name} {kind}\n"
    for labels, value in samples.items():
        pairs = ",".join(f'{key}="{str(label).translate(_ESCAPES)}"' for key, label in labels)
        text += f"decaf_{name}{{{pairs}}} {value}\n" if pairs else f"decaf_{name} {value}\n"
    return text


def _active_faults(node: Node) -> Counter[Labels]:
    """Count the faults. One of the whole node is on each GPU, to join with an exporter's series."""
    counts: Counter[Labels] = Counter()
    for fault in node.journal_state.in_force:
        gpus = node.profile.gpus
        for gpu in gpus if fault.gpu == ALL else gpus[fault.gpu : fault.gpu + 1]:
            labels = {
                "gpu": gpu.index,
                "uuid": gpu.uuid,
                "fault": fault.fault,
                "xid": fault.xid or "",
                "campaign": fault.campaign or "",
            }
            counts[tuple(labels.items())] += 1
    return counts


def render(node: Node | None, *, ready: bool, passes: int) -> str:
    """Return the page. There is no node before the first pass."""
    gpu_count = len(node.profile.gpus) if node else 0
    scheduled = sum(fault.is_waiting for fault in node.overrides.faults) if node else 0
    return (
        _metric("ready", "Whether every simulator is ready.", {(): int(ready)})
        + _metric("gpus", "The GPUs of the profile, missing ones included.", {(): gpu_count})
        + _metric("fault_active", "Faults in force.", _active_faults(node) if node else {})
        + _metric("faults_scheduled", "Faults that have yet to start.", {(): scheduled})
        + _metric("reconciles_total", "The passes of this run of the agent.", {(): passes})
    )
