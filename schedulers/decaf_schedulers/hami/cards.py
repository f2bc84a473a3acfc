"""The cards of a register annotation, and the resources that follow from them."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import NamedTuple

from decaf_model.base import document, files
from decaf_model.base.document import Item
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import BOOL, Int, Reader, Text, Version
from decaf_model.base.logs import log
from decaf_model.base.schema import Block, Field, List, Map
from decaf_model.base.tree import Tree
from decaf_schedulers.hami.vendors import HYGON, Vendor
from decaf_schedulers.nvml.monitor import NodeState

_WORD = Text(100, r"[^,:]+", "text with no comma or colon")
_CARD = Block(
    Field("id", _WORD, required=True),
    Field("count", Int(0, 1000), "How many jobs can share it"),
    Field("devmem", Int(0, 2**31 - 1), "MiB"),
    Field("devcore", Int(0, 10_000)),
    Field("type", _WORD),
    Field("numa", Int(-1, 1023)),
    Field("health", BOOL),
    Field("index", Int(0, 1023)),
    Field("mode", _WORD),
)
_CARDS = List(_CARD, 256, unique="id")
_DECLARED = Block(Field("version", Version(1)), Field("cards", Map(_WORD, _CARDS)))
_COLUMNS = [field.path for field in _CARD.fields]
PCI_DEVICES = "/sys/bus/pci/devices"


@dataclass(frozen=True)
class Card:
    """A card in a register annotation, with HAMi's names and in its order."""

    id: str
    count: int = 1  # How many jobs can share it.
    devmem: int = 0  # MiB.
    devcore: int = 0
    type: str = ""
    numa: int = 0
    health: bool = False
    index: int = 0
    mode: str = "hami-core"


class CardShares(NamedTuple):
    """A card's part of a count resource."""

    card_id: str
    shares: int
    is_healthy: bool


class Units(NamedTuple):
    """What a resource offers: a number of plain units or, for a count, shares of named cards."""

    total: int = 0
    cards: tuple[CardShares, ...] = ()


def _with_defaults(blocks: list[Tree], vendor_name: str, *, health: bool) -> list[Card]:
    """Build cards from parsed blocks, filling in the keys that are absent or null."""
    cards = []
    for index, block in enumerate(blocks):
        values: Tree = {"type": vendor_name, "health": health, "index": index}
        values.update({key: value for key, value in block.items() if value is not None})
        cards.append(Card(**values))
    return cards


def parse_declared(data: bytes, source: str) -> dict[str, list[Card]]:
    """Parse a cards file, and return its cards by vendor.

    Unlike in an annotation, a card is healthy unless it says otherwise.
    """
    root = document.parse(data, source, log.warning)
    if root.value is None:
        return {}
    declared = _DECLARED.read(root, "", Reader(source, skips_empty_headings=True))
    blocks_by_vendor = declared.get("cards") or {}
    return {
        name: _with_defaults(blocks or [], name, health=True)
        for name, blocks in blocks_by_vendor.items()
    }


def _numa_node(bus_id: str) -> int:
    """Return a GPU's NUMA node from sysfs, or 0 if that names none, as HAMi's own plugin does."""
    address = bus_id.lower()[-12:]  # NVML's domain has eight digits, and the kernel's four.
    text = files.read_optional(f"{PCI_DEVICES}/{address}/numa_node")
    return max(0, int(text or 0))


def of_gpus(vendor: Vendor, state: NodeState) -> list[Card]:
    """Return a card for each of the node's GPUs that has ever been read."""
    cards = []
    for gpu in state.gpus:
        if gpu.reading is None:
            continue
        device = gpu.reading.device
        card = Card(
            id=device.uuid,
            count=vendor.split_count,
            devmem=int((device.memory or 0) * vendor.memory_scaling),
            devcore=int(100 * vendor.core_scaling),
            type=device.name if device.name.startswith("NVIDIA") else f"NVIDIA-{device.name}",
            numa=_numa_node(gpu.reading.bus_id),
            health=not gpu.unhealthy_reason,
            index=gpu.index,
        )
        cards.append(card)
    return cards


def encode(vendor: Vendor, cards: list[Card]) -> str:
    """Return the text of the vendor's annotation: rows for Hygon, and JSON for the others."""
    if vendor.name == HYGON:
        return "".join(_encode_hygon_row(card) for card in cards)
    return json.dumps([asdict(card) for card in cards], separators=(",", ":"))


def _encode_hygon_row(card: Card) -> str:
    cells = asdict(card)
    cells["health"] = "true" if card.health else "false"
    return ",".join(str(cell) for cell in cells.values()) + ":"


def decode(vendor: Vendor, text: str) -> list[Card]:
    """Parse the text of the vendor's annotation. Unknown keys are passed over."""
    source = f"annotation {vendor.annotation}"
    if vendor.name == HYGON:
        root = _parse_hygon_rows(text, source)
    else:
        try:
            root = document.wrap(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise DecafError(f"not valid JSON: {error}", source) from None
    blocks = _CARDS.read(root, "", Reader(source, on_unknown=lambda _: None))
    return _with_defaults(blocks, vendor.name, health=False)


def _parse_hygon_rows(text: str, source: str) -> Item:
    """Parse rows that end in a colon, with commas between cells. Index and mode may be left out."""
    rows = []
    for row in text.strip().split(":"):
        if not row:
            continue
        cells = row.split(",")
        if len(cells) not in (7, 9):
            raise DecafError(f"expected {','.join(_COLUMNS)}: for each card", source)
        rows.append(Item({key: Item(cell or None) for key, cell in zip(_COLUMNS, cells)}))
    return Item(rows)


def _shares(vendor: Vendor, card: Card) -> CardShares:
    """Return the card's shares. A Hygon card counts as one, and no card as fewer."""
    shares = 1 if vendor.name == HYGON else max(card.count, 1)
    return CardShares(card.id, shares, card.health)


def resources(vendor: Vendor, cards: list[Card], *, soft_mode: bool) -> dict[str, Units]:
    """Return what each of the vendor's resources offers, by the resource's name."""
    healthy = [card for card in cards if card.health]
    offered = {}
    if vendor.count_resource:
        shares = tuple(_shares(vendor, card) for card in cards)
        offered[vendor.count_resource] = Units(cards=shares)
    if vendor.memory_resource:
        memory = sum(card.devmem for card in healthy)
        offered[vendor.memory_resource] = Units(memory // vendor.memory_factor)
    if vendor.memory_percentage_resource:
        offered[vendor.memory_percentage_resource] = Units(100 * len(healthy))
    if vendor.core_resource:
        if not vendor.is_ascend:
            offered[vendor.core_resource] = Units(sum(card.devcore for card in healthy))
        elif soft_mode:  # Only then has an Ascend card cores, and always 100.
            offered[vendor.core_resource] = Units(100 * len(healthy))
    return offered
