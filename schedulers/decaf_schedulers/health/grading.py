"""From a node's conditions and Xids to NodeD's report."""

from __future__ import annotations

import hashlib
import json
import os
from typing import NamedTuple

from decaf_model.base import document, files
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader, Text, Version
from decaf_model.base.logs import log
from decaf_model.base.schema import Block, Field, List
from decaf_model.base.tree import Tree
from decaf_schedulers.nvml.conditions import xid_code
from decaf_schedulers.nvml.monitor import NodeState

DEFAULT_TABLE = os.path.join(os.path.dirname(__file__), "NodeDConfiguration.json")
HARMLESS = "NotHandleFault"  # Also the level of a code that the table lacks.
HEALTHY = "Healthy"
# The levels from best to worst, each with the node's status.
STATUS_OF_LEVEL = {
    HARMLESS: HEALTHY,
    "PreSeparateFault": "PreSeparate",
    "SeparateFault": "UnHealthy",
}
LEVELS = list(STATUS_OF_LEVEL)
_CODES = List(Text(16, r"(0[xX])?[0-9a-fA-F]+", "a code in hex, such as 0000004F"), 10_000)
_CODES_BY_LEVEL = Block(*[Field(f"{level}Codes", _CODES) for level in LEVELS])
_TABLE = Block(Field("version", Version(1)), Field("FaultTypeCode", _CODES_BY_LEVEL, required=True))
LevelTable = dict[int, str]  # Each fault code's level.


class FaultyGpu(NamedTuple):
    gpu_index: int
    codes: list[str]
    level: str


class NodeInfo(NamedTuple):
    """A node's health, which NodeD's report has under the same name."""

    faulty_gpus: list[FaultyGpu]
    status: str

    def to_json(self) -> Tree:
        devices = [
            {
                "DeviceType": "GPU",
                "DeviceId": gpu.gpu_index,
                "FaultCode": gpu.codes,
                "FaultLevel": gpu.level,
            }
            for gpu in self.faulty_gpus
        ]
        return {"FaultDevList": devices, "NodeStatus": self.status}

    def with_check_code(self) -> Tree:
        """Return the JSON form beside its SHA-256, which NodeD's readers check."""
        info = self.to_json()
        check_code = hashlib.sha256(compact_json(info).encode()).hexdigest()
        return {"NodeInfo": info, "CheckCode": check_code}


def load_table(path: str) -> LevelTable:
    """Read a NodeDConfiguration.json. A code under two levels is an error."""
    parsed = document.parse(files.read_bytes(path), path, log.warning)
    codes_by_level = _TABLE.read(parsed, "", Reader(path))["FaultTypeCode"]
    table: LevelTable = {}
    for level in LEVELS:
        for code in codes_by_level.get(f"{level}Codes") or []:
            first_level = table.setdefault(int(code, 16), level)
            if first_level != level:
                raise DecafError(f"{code} is under {first_level}Codes too; keep one", path)
    return table


def grade(state: NodeState, table: LevelTable) -> NodeInfo:
    """Give each GPU the level of its worst code, and the node the status of its worst GPU."""
    faulty_gpus = []
    for gpu in state.gpus:
        codes = [condition.value for condition in gpu.conditions]
        codes += [xid_code(xid) for xid in gpu.xids]
        if codes:
            levels = [table.get(int(code, 16), HARMLESS) for code in codes]
            faulty_gpus.append(FaultyGpu(gpu.index, sorted(codes), _worst(levels)))
    node_level = _worst([gpu.level for gpu in faulty_gpus])
    return NodeInfo(faulty_gpus, STATUS_OF_LEVEL[node_level])


def _worst(levels: list[str]) -> str:
    return max(levels, key=LEVELS.index, default=HARMLESS)


def compact_json(value: Tree) -> str:
    return json.dumps(value, separators=(",", ":"))
