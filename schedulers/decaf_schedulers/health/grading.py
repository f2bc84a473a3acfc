"""From a node's conditions and Xids to NodeD's report."""

from __future__ import annotations

import hashlib
import json
import os

from decaf_model.base import document, files
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader, Text, Version
from decaf_model.base.logs import log
from decaf_model.base.schema import Block, Field, List
from decaf_model.base.tree import Tree
from decaf_schedulers.nvml.conditions import xid_code
from decaf_schedulers.nvml.monitor import State

USUAL_TABLE = os.path.join(os.path.dirname(__file__), "NodeDConfiguration.json")
# The levels from best to worst, each with the node's status.
STATUS = {
    "NotHandleFault": "Healthy",
    "PreSeparateFault": "PreSeparate",
    "SeparateFault": "UnHealthy",
}
LEVELS = list(STATUS)
_CODES = List(Text(16, r"(0[xX])?[0-9a-fA-F]+", "a code in hex, such as 0000004F"), 10_000)
_TABLE = Block(
    Field("version", Version(1)),
    Field(
        "FaultTypeCode", Block(*(Field(f"{level}Codes", _CODES) for level in LEVELS)), required=True
    ),
)
Table = dict[int, str]


def load_table(path: str) -> Table:
    """Each code's level."""
    found = _TABLE.read(document.parse(files.read_bytes(path), path, log.warning), "", Reader(path))
    table: Table = {}
    for level in LEVELS:
        for code in found["FaultTypeCode"].get(f"{level}Codes") or ():
            if table.setdefault(int(code, 16), level) != level:
                raise DecafError(f"{code} is under {table[int(code, 16)]}Codes too; keep one", path)
    return table


def grade(state: State, table: Table) -> Tree:
    """A GPU's worst code decides its level, and the worst GPU the node's status."""
    devices = []
    for gpu in state.gpus:
        if codes := sorted([*(x.value for x in gpu.conditions), *map(xid_code, gpu.xids)]):
            level = max((table.get(int(code, 16), LEVELS[0]) for code in codes), key=LEVELS.index)
            devices.append(
                {
                    "DeviceType": "GPU",
                    "DeviceId": gpu.index,
                    "FaultCode": codes,
                    "FaultLevel": level,
                }
            )
    worst = max(
        (str(device["FaultLevel"]) for device in devices), key=LEVELS.index, default=LEVELS[0]
    )
    return {"FaultDevList": devices, "NodeStatus": STATUS[worst]}


def compact(value: Tree) -> str:
    return json.dumps(value, separators=(",", ":"))


def sealed(info: Tree) -> Tree:
    return {"NodeInfo": info, "CheckCode": hashlib.sha256(compact(info).encode()).hexdigest()}
