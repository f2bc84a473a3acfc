"""Journal the GPU resets that failed with no holder to blame, so that the score counts them."""

from __future__ import annotations

from decaf_agent.core.desk import Call
from decaf_model.node.fault import ALL, RESET, Target
from decaf_model.node.node import Node

REQUEST = "reset-failed"
MAX_CAUSE_LENGTH = 200


def record(call: Call, node: Node) -> Node:
    """Add a refused step. The request has the GPU's id, empty for all GPUs, and the cause."""
    _, gpu_id, cause = call.words
    if not call.may_change:
        return node
    if not cause or not cause.isprintable() or len(cause) > MAX_CAUSE_LENGTH:
        raise ValueError("the cause must be one short line")
    return call.note(node, RESET, _find_gpu(node, gpu_id), refused=cause)


def _find_gpu(node: Node, gpu_id: str) -> Target:
    """Return the index of the GPU that has this id, or ALL if none has."""
    for gpu in node.profile.gpus:
        if gpu_id in (str(gpu.index), gpu.value("uuid"), gpu.value("serial")):
            return gpu.index
        # nvidia-smi takes an address with no domain, or with one of four or eight digits.
        if gpu_id.upper() in (gpu.bus_id, f"0000{gpu.bus_id}", gpu.bus_id.removeprefix("0000:")):
            return gpu.index
    return ALL
