"""MIG: each card's profiles, where instances may sit, and what they are called.

native/nvml/core/mig_tables.c numbers instances by the same rules.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from decaf_model.base.errors import DecafError, quote
from decaf_model.base.tree import Tree, get

LAYOUT = "mig.gpu_instances"
MEMORY_SLICES, COMPUTE_SLICES = 8, 7
# For each size of compute instance, the slices at which it may start.
COMPUTE_STARTS = {1: (0, 1, 2, 3, 4, 5, 6), 2: (0, 2, 4), 3: (0, 4), 4: (0,), 7: (0,)}
NO_PROFILES = "this card has no MIG profiles; the A100, H100, H200, B200, GB200 and GB300 do"
_FIRST_ID = {8: 0, 4: 1, 2: 3, 1: 7}
_MASK = 2**64 - 1


class Profile(NamedTuple):
    name: str
    kind: int  # NVML_GPU_INSTANCE_PROFILE_*
    id: int
    slices: int
    size: int
    most: int
    starts: tuple[int, ...]
    memory_mib: int
    multiprocessors: int
    copy_engines: int
    decoders: int
    jpegs: int
    ofas: int


class ComputeInstance(NamedTuple):
    id: int
    slices: int
    start: int


class Instance(NamedTuple):
    """A GPU instance. `start` is its first memory slice."""

    profile: str
    start: int
    compute: tuple[ComputeInstance, ...]


class Device(NamedTuple):
    name: str
    uuid: str
    gpu_instance_id: int
    compute_instance_id: int
    memory_mib: int


Layout = tuple[Instance, ...]

# Suffix, kind, id, compute slices, memory slices, most instances, starts.
_SHAPES = (
    ("", 0, 19, 1, 1, 7, (0, 1, 2, 3, 4, 5, 6)),
    ("+me", 7, 20, 1, 1, 1, (0, 1, 2, 3, 4, 5, 6)),
    ("", 9, 15, 1, 2, 4, (0, 2, 4, 6)),
    ("", 1, 14, 2, 2, 3, (0, 2, 4)),
    ("", 2, 9, 3, 4, 2, (0, 4)),
    ("", 3, 5, 4, 4, 1, (0,)),
    ("", 4, 0, 7, 8, 1, (0,)),
)
# By architecture and the card's MiB. For each shape: MiB, SMs, copy engines, decoders, JPEG, OFA.
_CARDS = {
    ("ampere", 40960): "4864 14 1 0 0 0, 4864 14 1 1 1 1, 9856 14 1 1 0 0, 9856 28 2 1 0 0,"
    "19968 42 3 2 0 0, 19968 56 4 2 0 0, 40192 98 7 5 1 1",
    ("hopper", 81559): "9984 16 1 1 1 0, 9984 16 1 1 1 1, 20096 26 1 1 1 0, 20096 32 2 2 2 0,"
    "40448 60 3 3 3 0, 40448 64 4 4 4 0, 81152 132 8 7 7 1",
    ("blackwell", 183359): "20992 18 2 1 1 0, 20992 18 2 1 1 1, 45312 30 2 1 1 0, 45312 36 4 2 2 0,"
    "91648 72 6 3 3 0, 91648 72 8 4 4 0, 182784 148 16 7 7 1",
    ("blackwell", 189471): "22528 18 2 1 1 0, 22528 18 2 1 1 1, 46592 32 2 1 1 0, 46592 38 4 2 2 0,"
    "93696 72 6 3 3 0, 93696 76 8 4 4 1, 188416 152 16 7 7 2",
}


def profiles_of(device: Tree) -> list[Profile]:
    """A card that is not in the table gets the nearest of its architecture, scaled by memory."""
    total = get(device, "memory.total_bytes")
    cards = [card for card in _CARDS if card[0] == device.get("architecture")]
    if not (cards and isinstance(total, int) and get(device, "mig.max_gpu_instances") == 7):
        return []
    return _scaled(min(cards, key=lambda card: abs(card[1] - (total >> 20))), total)


@functools.cache
def _scaled(card: tuple[str, int], total: int) -> list[Profile]:
    gigabytes, profiles = -(-total >> 30), []
    for (suffix, kind, number, slices, size, most, starts), row in zip(
        _SHAPES, _CARDS[card].split(",")
    ):
        memory, *engines = map(int, row.split())
        memory = memory * (total >> 20) // card[1] // 128 * 128
        name = f"{slices}g.{(gigabytes * size + 4) // 8}gb{suffix}"
        profiles.append(Profile(name, kind, number, slices, size, most, starts, memory, *engines))
    return profiles


def find(profiles: Sequence[Profile], word: object) -> Profile:
    text = str(word).strip().lower().removeprefix("mig ")
    for profile in profiles:
        if text in (profile.name, str(profile.id)):
            return profile
    if not profiles:
        raise DecafError(NO_PROFILES)
    names = ", ".join(profile.name for profile in profiles)
    raise DecafError(f"no MIG profile {quote(str(word))} on this card; give one of {names}")


def instance_id(profile: Profile, start: int) -> int:
    return _FIRST_ID[profile.size] + start // profile.size


def declared(device: Tree) -> Layout:
    """The layout that a device's `mig.gpu_instances` asks for."""
    entries = get(device, LAYOUT)
    return arrange(profiles_of(device), entries) if entries else ()


def check_layout(device: Tree) -> None:
    try:
        declared(device)
    except DecafError as error:
        raise DecafError(f"{LAYOUT} of GPU {device['index']}: {error.cause}") from None


def arrange(profiles: Sequence[Profile], entries: Sequence[Tree]) -> Layout:
    """Place entries of `gpu_instances`. Their order makes no difference."""
    wanted: list[tuple[Profile, tuple[ComputeInstance, ...], tuple[int, ...]]] = []
    for entry in entries:
        word = entry.get("profile") or entry.get("profile_id")
        if word is None:
            raise DecafError("a MIG instance has no profile; give `profile` or `profile_id`")
        profile, count = find(profiles, word), entry.get("count")
        compute = _compute(profile, entry.get("compute_instances"))
        places = tuple(x for x in profile.starts[::-1] if entry.get("start") in (None, x))
        if not places:
            choices = ", ".join(map(str, profile.starts))
            raise DecafError(f"{profile.name} cannot start there; give one of {choices}")
        wanted += [(profile, compute, places)] * (1 if count is None else min(count, MEMORY_SLICES))
        if sum(other == profile for other, *_ in wanted) > profile.most:
            raise DecafError(f"a GPU has room for {profile.most} of {profile.name}; ask for fewer")
    wanted.sort(key=lambda each: (-each[0].size, -each[0].slices, each[0].id, each[1:]))
    starts = _fit([(profile.size, places) for profile, _, places in wanted], MEMORY_SLICES)
    if starts is None:
        names = ", ".join(profile.name for profile, *_ in wanted)
        raise DecafError(f"{names} do not fit on one GPU; leave one out")
    layout = (Instance(x.name, start, compute) for (x, compute, _), start in zip(wanted, starts))
    return tuple(sorted(layout, key=lambda instance: instance.start))


def _compute(profile: Profile, entries: Any) -> tuple[ComputeInstance, ...]:
    """Each entry is a size such as 2c, or a block with `profile` and `count`."""
    sizes: list[int] = []
    if entries is None:
        entries = [profile.slices]
    for entry in entries if isinstance(entries, list) else [entries]:
        block = entry if isinstance(entry, dict) else {"profile": entry}
        size = re.fullmatch(r"([12347])([cg].*)?", str(block.get("profile")).strip().lower())
        count = str(block.get("count") or 1)
        if not size or not re.fullmatch("[0-7]", count) or set(block) - {"profile", "count"}:
            raise DecafError(
                f"compute_instances: expected a size such as 1c, or a block with profile and count,"
                f" got {quote(str(entry))}"
            )
        sizes += [int(size[1])] * int(count)
    sizes.sort(reverse=True)
    starts = _fit([(size, COMPUTE_STARTS[size]) for size in sizes], profile.slices)
    if starts is None:
        asked = ", ".join(f"{size}c" for size in sizes)
        raise DecafError(f"compute instances {asked} do not fit in {profile.name}; leave one out")
    return tuple(ComputeInstance(n, sizes[n], start) for n, start in enumerate(starts))


def _fit(items: Sequence[tuple[int, Sequence[int]]], room: int, used: int = 0) -> list[int] | None:
    if not items:
        return []
    if sum(size for size, _ in items) > room:
        return None
    size, starts = items[0]
    for start in starts:
        taken = (1 << size) - 1 << start
        if start + size <= room and not taken & used:
            rest = _fit(items[1:], room, used | taken)
            if rest is not None:
                return [start, *rest]
    return None


def shape(layout: Layout) -> list[tuple[str, list[int]]]:
    """What a layout offers, wherever its instances sit."""
    return sorted((x.profile, sorted(compute.slices for compute in x.compute)) for x in layout)


def devices(profiles: Sequence[Profile], layout: Layout, gpu_uuid: str) -> list[Device]:
    """The MIG devices, in the order of their indexes."""
    found = []
    for instance in layout:
        profile = find(profiles, instance.profile)
        number = instance_id(profile, instance.start)
        for compute in instance.compute:
            part = "" if compute.slices == profile.slices else f"{compute.slices}c."
            salt = number << 24 | compute.id << 16 | profile.id << 8 | compute.slices
            uuid = _uuid(key_of(gpu_uuid), salt)
            found.append(Device(part + profile.name, uuid, number, compute.id, profile.memory_mib))
    return sorted(found, key=lambda x: (x.gpu_instance_id, x.compute_instance_id))


def key_of(gpu_uuid: str) -> int:
    """63 bits that follow from the GPU's UUID."""
    key = 0
    for byte in gpu_uuid.encode():
        key = (key * 0x100000001B3 + byte) & _MASK
    return _mix(key) >> 1


def _mix(bits: int) -> int:
    for _ in range(2):
        bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93 & _MASK
    return bits ^ bits >> 32


def _uuid(key: int, salt: int) -> str:
    high = _mix(key ^ salt)
    text = f"{high:016x}{_mix(high ^ key):016x}"
    return "-".join(("MIG", text[:8], text[8:12], text[12:16], text[16:20], text[20:]))
