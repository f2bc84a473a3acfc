"""Journal the GPU resets that failed with no holder to blame, so that the score counts them."""

from __future__ import annotations

from decaf_agent.commands.base import Handler
from decaf_agent.simulators.driver_socket.malformed import NotARequestError
from decaf_model.node.fault import ALL, RESET, Target
from decaf_model.node.node import Node

MAX_CAUSE_LENGTH = 200


class FailedReset(Handler):
    """`reset-failed ID CAUSE`: add a refused step. An empty id stands for all GPUs."""

    needs_root = True
    changes_node = True

    def parse(self, arguments: list[str]) -> None:
        if len(arguments) != 2:
            raise NotARequestError("expected a GPU's id and a cause")
        self._gpu_id, self._cause = arguments
        if not self._cause or not self._cause.isprintable() or len(self._cause) > MAX_CAUSE_LENGTH:
            raise NotARequestError("the cause must be one short line")

    def deny(self, node: Node) -> None:
        """Ignore the report, as only root's attempts are steps."""

    def run(self, node: Node) -> Node:
        return self.request.journal(node, RESET, _find_gpu(node, self._gpu_id), refused=self._cause)


def _find_gpu(node: Node, gpu_id: str) -> Target:
    """Return the index of the GPU that has this id, or ALL if none has."""
    for gpu in node.profile.gpus:
        if gpu_id in (str(gpu.index), gpu.value("uuid"), gpu.value("serial")):
            return gpu.index
        # nvidia-smi takes an address with no domain, or with one of four or eight digits.
        if gpu_id.upper() in (gpu.bus_id, f"0000{gpu.bus_id}", gpu.bus_id.removeprefix("0000:")):
            return gpu.index
    return ALL
