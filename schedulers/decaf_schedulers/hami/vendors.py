"""HAMi's device config: which vendors there are, and what their resources are called."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.base import document
from decaf_model.base.document import Item
from decaf_model.base.kinds import BOOL, Float, Int, Reader, Text
from decaf_model.base.logs import log
from decaf_model.base.schema import Block, Field, List, each
from decaf_model.base.tree import Tree

NVIDIA, HYGON = "nvidia", "hygon"
_RESOURCE = Text(253, r"([a-z0-9.-]+/\w([\w.-]*\w)?)?", "a resource such as nvidia.com/gpumem")
_FACTOR = Field("memoryFactor", Int(0, 1_000_000))
_SCALE = Float(0, 100)


def _names(keys: str) -> list[Field]:
    return each("", [f"resource{key}Name" for key in keys.split(",")], _RESOURCE, "")


_CHIPS = List(
    Block(
        *each("", "chipName commonWord", Text(40, r"[\w.-]+", "a word"), ""),
        *_names(",Memory,Core"),
        _FACTOR,
    ),
    64,
)
_ASCEND = Block(Field("hamiVnpuCore", BOOL), Field("configs", _CHIPS))
_CONFIG = Block(
    Field(
        NVIDIA,
        Block(
            *_names("Count,Memory,MemoryPercentage,Core"),
            _FACTOR,
            Field("deviceSplitCount", Int(0, 1000)),
            *each("", "deviceMemoryScaling deviceCoreScaling", _SCALE, ""),
        ),
    ),
    Field(HYGON, Block(*_names("Count,Memory,Core"), _FACTOR)),
    Field("vnpus", _ASCEND),
)
# For a cluster that has no HAMi yet. These are its usual names.
USUAL = {
    NVIDIA: {
        "resourceCountName": "nvidia.com/gpu",
        "resourceMemoryName": "nvidia.com/gpumem",
        "resourceMemoryPercentageName": "nvidia.com/gpumem-percentage",
        "resourceCoreName": "nvidia.com/gpucores",
    },
    HYGON: {
        "resourceCountName": "hygon.com/dcunum",
        "resourceMemoryName": "hygon.com/dcumem",
        "resourceCoreName": "hygon.com/dcucores",
    },
    "vnpus": [
        {
            "chipName": "910B4",
            "resourceName": "huawei.com/Ascend910B4",
            "resourceMemoryName": "huawei.com/Ascend910B4-memory",
            "resourceCoreName": "huawei.com/Ascend910B4-core",
        }
    ],
}


class Vendor(NamedTuple):
    """`name` is nvidia, hygon, or an Ascend chip's word. `config` is its block."""

    name: str
    annotation: str
    config: Tree

    @property
    def is_ascend(self) -> bool:
        return self.name not in (NVIDIA, HYGON)

    @property
    def count_resource(self) -> str | None:
        return self.config.get("resourceCountName") or self.config.get("resourceName")


class Config(NamedTuple):
    vendors: list[Vendor]
    soft_mode: bool


def read(item: Item, source: str) -> Config:
    """HAMi's many other keys are passed over. `vnpus` may be the older bare list."""
    if isinstance(item.value, dict) and isinstance(
        (chips := item.value.get("vnpus", Item(None))).value, list
    ):
        item = Item({**item.value, "vnpus": Item({"configs": chips}, chips.line)})
    found = _CONFIG.read(item, "", Reader(source, on_unknown=lambda _: None, blank_is_null=True))
    vendors = [
        Vendor(name, f"hami.io/node-{word}-register", found[name])
        for name, word in ((NVIDIA, "nvidia"), (HYGON, "dcu"))
        if found.get(name)
    ]
    ascend = found.get("vnpus") or {}
    for chip in ascend.get("configs") or ():
        word = chip.get("commonWord") or f"Ascend{chip.get('chipName') or ''}"
        vendors.append(Vendor(word, f"hami.io/node-register-{word}", chip))
    return Config(vendors, bool(ascend.get("hamiVnpuCore")))


def parse(data: bytes, source: str) -> Config:
    return read(document.parse(data, source, log.warning), source)
