"""The cards of a register annotation, and the resources that follow from them."""

from __future__ import annotations

import json
from typing import NamedTuple

from decaf_model.base import document, files
from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import BOOL, Int, Reader, Text, Version
from decaf_model.base.logs import log
from decaf_model.base.schema import Block, Field, List, Map, each
from decaf_model.base.tree import Tree
from decaf_schedulers.hami.vendors import HYGON, NVIDIA, Vendor
from decaf_schedulers.nvml.monitor import State

_WORD = Text(100, r"[^,:]+", "text with no comma or colon")
CARD = Block(
    Field("id", _WORD, required=True),
    Field("count", Int(0, 1000), "How many jobs can share it"),
    Field("devmem", Int(0, 2**31 - 1), "MiB"),
    Field("devcore", Int(0, 10_000)),
    Field("type", _WORD),
    Field("numa", Int(-1, 1023)),
    Field("health", BOOL),
    Field("index", Int(0, 1023)),
    *each("", "mode", _WORD, ""),
)
_CARDS = List(CARD, 256, unique="id")
_DECLARED = Block(Field("version", Version(1)), Field("cards", Map(_WORD, _CARDS)))
_COLUMNS = [field.path for field in CARD.fields]
USUAL_SPLIT = 10
PCI_DEVICES = "/sys/bus/pci/devices"


class Units(NamedTuple):
    """A resource's devices. Those of a count resource name their cards, and may be unhealthy."""

    total: int = 0
    shares: tuple[tuple[str, int, bool], ...] = ()


def _complete(cards: list[Tree], kind: str, *, health: bool) -> list[Tree]:
    usual = {"count": 1, "devmem": 0, "devcore": 0, "type": kind, "numa": 0, "health": health}
    return [
        {
            **usual,
            "index": n,
            "mode": "hami-core",
            **{k: x for k, x in card.items() if x is not None},
        }
        for n, card in enumerate(cards)
    ]


def declared(data: bytes, source: str) -> dict[str, list[Tree]]:
    """By vendor. Unlike in an annotation, a card is healthy unless it says otherwise."""
    item = document.parse(data, source, log.warning)
    reader = Reader(source, skips_empty_headings=True)
    found = {} if item.value is None else _DECLARED.read(item, "", reader).get("cards")
    return {
        name: _complete(cards or [], name, health=True) for name, cards in (found or {}).items()
    }


def _numa_node(bus_id: str) -> int:
    """As HAMi's own plugin has it: from sysfs, and 0 where that names none."""
    text = files.read_optional(f"{PCI_DEVICES}/{bus_id.lower()[-12:]}/numa_node")
    return max(0, int(text or 0))


def of_gpus(vendor: Vendor, state: State) -> list[Tree]:
    config, cards = vendor.config, []
    for gpu in state.gpus:
        if reading := gpu.reading:
            model = reading.device.name
            card = {
                "id": reading.device.uuid,
                "index": gpu.index,
                "count": config.get("deviceSplitCount") or USUAL_SPLIT,
                "devmem": int(
                    (reading.device.memory or 0) * (config.get("deviceMemoryScaling") or 1)
                ),
                "devcore": int(100 * (config.get("deviceCoreScaling") or 1)),
                "type": model if model.startswith("NVIDIA") else f"NVIDIA-{model}",
                "numa": _numa_node(reading.bus_id),
                "health": not gpu.trouble,
            }
            cards.append(card)
    return _complete(cards, NVIDIA, health=True)


def encode(vendor: Vendor, cards: list[Tree]) -> str:
    if vendor.name != HYGON:
        return json.dumps(
            [{key: card[key] for key in _COLUMNS} for card in cards], separators=(",", ":")
        )
    rows = (
        [str(card[key]).lower() if key == "health" else str(card[key]) for key in _COLUMNS]
        for card in cards
    )
    return "".join(f"{','.join(row)}:" for row in rows)


def decode(vendor: Vendor, text: str) -> list[Tree]:
    source = f"annotation {vendor.annotation}"
    if vendor.name == HYGON:
        rows = [row.split(",") for row in text.strip().split(":") if row]
        if any(len(row) not in (7, 9) for row in rows):
            raise DecafError(f"expected {','.join(_COLUMNS)}: for each card", source)
        item = Item([Item({k: Item(x or None) for k, x in zip(_COLUMNS, row)}) for row in rows])
    else:
        try:
            item = document.wrap(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise DecafError(f"not valid JSON: {error}", source) from None
    return _complete(
        _CARDS.read(item, "", Reader(source, lambda _: None)), vendor.name, health=False
    )


def memory_of(cards: list[Tree]) -> int:
    return sum(card["devmem"] for card in cards if card["health"])


def resources(vendor: Vendor, cards: list[Tree], *, soft_mode: bool) -> dict[str, Units]:
    """By name. An Ascend card is 100 cores, and only in soft mode. A Hygon card counts as one."""
    config, healthy = vendor.config, [card for card in cards if card["health"]]
    cores = 100 * len(healthy) if vendor.is_ascend else sum(card["devcore"] for card in healthy)
    shares = tuple(
        (x["id"], 1 if vendor.name == HYGON else x["count"] or 1, x["health"]) for x in cards
    )
    found = {
        vendor.count_resource: Units(shares=shares),
        config.get("resourceMemoryName"): Units(
            memory_of(cards) // (config.get("memoryFactor") or 1)
        ),
        config.get("resourceMemoryPercentageName"): Units(100 * len(healthy)),
        config.get("resourceCoreName") if soft_mode or not vendor.is_ascend else None: Units(cores),
    }
    return {name: units for name, units in found.items() if name}
