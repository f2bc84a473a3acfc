"""HAMi's device config: which vendors there are, and what their resources are called."""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.base import document
from decaf_model.base.document import Item
from decaf_model.base.kinds import BOOL, Float, Int, Reader, Text
from decaf_model.base.logs import log
from decaf_model.base.schema import Block, Field, List
from decaf_model.base.tree import Tree

NVIDIA = "nvidia"
HYGON = "hygon"
DEFAULT_SPLIT_COUNT = 10
_RESOURCE = Text(253, r"([a-z0-9.-]+/\w([\w.-]*\w)?)?", "a resource such as nvidia.com/gpumem")
_FACTOR = Field("memoryFactor", Int(0, 1_000_000))
_SCALE = Float(0, 100)
_WORD = Text(40, r"[\w.-]+", "a word")
_NVIDIA_BLOCK = Block(
    Field("resourceCountName", _RESOURCE),
    Field("resourceMemoryName", _RESOURCE),
    Field("resourceMemoryPercentageName", _RESOURCE),
    Field("resourceCoreName", _RESOURCE),
    _FACTOR,
    Field("deviceSplitCount", Int(0, 1000)),
    Field("deviceMemoryScaling", _SCALE),
    Field("deviceCoreScaling", _SCALE),
)
_HYGON_BLOCK = Block(
    Field("resourceCountName", _RESOURCE),
    Field("resourceMemoryName", _RESOURCE),
    Field("resourceCoreName", _RESOURCE),
    _FACTOR,
)
_ASCEND_CHIP = Block(
    Field("chipName", _WORD),
    Field("commonWord", _WORD),
    Field("resourceName", _RESOURCE),
    Field("resourceMemoryName", _RESOURCE),
    Field("resourceCoreName", _RESOURCE),
    _FACTOR,
)
_ASCEND_BLOCK = Block(Field("hamiVnpuCore", BOOL), Field("configs", List(_ASCEND_CHIP, 64)))
_CONFIG = Block(
    Field(NVIDIA, _NVIDIA_BLOCK), Field(HYGON, _HYGON_BLOCK), Field("vnpus", _ASCEND_BLOCK)
)
# For a cluster that has no HAMi yet. These are its default names.
_DEFAULT_CONFIG = {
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
    """A vendor's block of the config. A resource that it does not name is not offered."""

    name: str  # nvidia, hygon, or an Ascend chip's word.
    annotation: str  # The node annotation that lists its cards.
    count_resource: str | None
    memory_resource: str | None
    memory_percentage_resource: str | None
    core_resource: str | None
    memory_factor: int
    split_count: int
    memory_scaling: float
    core_scaling: float

    @property
    def is_ascend(self) -> bool:
        return self.name not in (NVIDIA, HYGON)


class DeviceConfig(NamedTuple):
    vendors: list[Vendor]
    soft_mode: bool


def parse(data: bytes, source: str) -> DeviceConfig:
    """Parse a device-config.yaml. HAMi's many other keys are passed over."""
    return _read(document.parse(data, source, log.warning), source)


def default_config() -> DeviceConfig:
    return _read(document.wrap(_DEFAULT_CONFIG), "")


def _read(root: Item, source: str) -> DeviceConfig:
    reader = Reader(source, on_unknown=lambda _: None, blank_is_null=True)
    config = _CONFIG.read(_with_vnpus_as_block(root), "", reader)
    vendors = []
    if config.get(NVIDIA):
        vendors.append(_vendor(NVIDIA, "hami.io/node-nvidia-register", config[NVIDIA]))
    if config.get(HYGON):
        vendors.append(_vendor(HYGON, "hami.io/node-dcu-register", config[HYGON]))
    ascend = config.get("vnpus") or {}
    for chip in ascend.get("configs") or []:
        word = chip.get("commonWord") or f"Ascend{chip.get('chipName') or ''}"
        vendors.append(_vendor(word, f"hami.io/node-register-{word}", chip))
    return DeviceConfig(vendors, soft_mode=bool(ascend.get("hamiVnpuCore")))


def _with_vnpus_as_block(root: Item) -> Item:
    """Move a bare list of chips, as older HAMi has in `vnpus`, to `vnpus.configs`."""
    if not isinstance(root.value, dict):
        return root
    chips = root.value.get("vnpus")
    if chips is None or not isinstance(chips.value, list):
        return root
    return Item({**root.value, "vnpus": Item({"configs": chips}, chips.line)})


def _vendor(name: str, annotation: str, block: Tree) -> Vendor:
    """Build a vendor from its block, in which a number that is 0 stands for the default."""
    return Vendor(
        name=name,
        annotation=annotation,
        count_resource=block.get("resourceCountName") or block.get("resourceName"),
        memory_resource=block.get("resourceMemoryName"),
        memory_percentage_resource=block.get("resourceMemoryPercentageName"),
        core_resource=block.get("resourceCoreName"),
        memory_factor=block.get("memoryFactor") or 1,
        split_count=block.get("deviceSplitCount") or DEFAULT_SPLIT_COUNT,
        memory_scaling=block.get("deviceMemoryScaling") or 1,
        core_scaling=block.get("deviceCoreScaling") or 1,
    )
