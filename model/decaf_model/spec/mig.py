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
MEMORY_SLICES = 8
COMPUTE_SLICES = 7
# For each size of compute instance, the slices at which it may start.
COMPUTE_STARTS = {1: (0, 1, 2, 3, 4, 5, 6), 2: (0, 2, 4), 3: (0, 4), 4: (0,), 7: (0,)}
NO_PROFILES = "this card has no MIG profiles; the A100, H100, H200, B200, GB200 and GB300 do"
# By the size of a GPU instance, the id of one that starts at the first memory slice.
_FIRST_ID = {8: 0, 4: 1, 2: 3, 1: 7}
_MASK = 2**64 - 1


class MigProfile(NamedTuple):
    name: str
    kind: int  # NVML_GPU_INSTANCE_PROFILE_*
    id: int
    slices: int  # Compute slices.
    size: int  # Memory slices.
    most: int  # How many of them a GPU has room for.
    starts: tuple[int, ...]  # The memory slices at which one may start.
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


class MigDevice(NamedTuple):
    name: str
    uuid: str
    gpu_instance_id: int
    compute_instance_id: int
    memory_mib: int


Layout = tuple[Instance, ...]

# The shapes that every card has: a suffix for the name, and MigProfile's fields `kind` to `starts`.
_SHAPES = (
    ("", 0, 19, 1, 1, 7, (0, 1, 2, 3, 4, 5, 6)),
    ("+me", 7, 20, 1, 1, 1, (0, 1, 2, 3, 4, 5, 6)),
    ("", 9, 15, 1, 2, 4, (0, 2, 4, 6)),
    ("", 1, 14, 2, 2, 3, (0, 2, 4)),
    ("", 2, 9, 3, 4, 2, (0, 4)),
    ("", 3, 5, 4, 4, 1, (0,)),
    ("", 4, 0, 7, 8, 1, (0,)),
)
# By architecture and the card's MiB, for each shape: MigProfile's fields from `memory_mib` on.
_CARDS = {
    ("ampere", 40960): [
        (4864, 14, 1, 0, 0, 0),
        (4864, 14, 1, 1, 1, 1),
        (9856, 14, 1, 1, 0, 0),
        (9856, 28, 2, 1, 0, 0),
        (19968, 42, 3, 2, 0, 0),
        (19968, 56, 4, 2, 0, 0),
        (40192, 98, 7, 5, 1, 1),
    ],
    ("hopper", 81559): [
        (9984, 16, 1, 1, 1, 0),
        (9984, 16, 1, 1, 1, 1),
        (20096, 26, 1, 1, 1, 0),
        (20096, 32, 2, 2, 2, 0),
        (40448, 60, 3, 3, 3, 0),
        (40448, 64, 4, 4, 4, 0),
        (81152, 132, 8, 7, 7, 1),
    ],
    ("blackwell", 183359): [
        (20992, 18, 2, 1, 1, 0),
        (20992, 18, 2, 1, 1, 1),
        (45312, 30, 2, 1, 1, 0),
        (45312, 36, 4, 2, 2, 0),
        (91648, 72, 6, 3, 3, 0),
        (91648, 72, 8, 4, 4, 0),
        (182784, 148, 16, 7, 7, 1),
    ],
    ("blackwell", 189471): [
        (22528, 18, 2, 1, 1, 0),
        (22528, 18, 2, 1, 1, 1),
        (46592, 32, 2, 1, 1, 0),
        (46592, 38, 4, 2, 2, 0),
        (93696, 72, 6, 3, 3, 0),
        (93696, 76, 8, 4, 4, 1),
        (188416, 152, 16, 7, 7, 2),
    ],
}


def profiles_of(device: Tree) -> list[MigProfile]:
    """Return a card's MIG profiles, if it has seven slices.

    A card that is not in the table gets the nearest of its architecture, scaled by memory.
    """
    total_bytes = get(device, "memory.total_bytes")
    if not isinstance(total_bytes, int) or get(device, "mig.max_gpu_instances") != COMPUTE_SLICES:
        return []
    architecture = device.get("architecture", "")
    known_sizes = [mib for card_architecture, mib in _CARDS if card_architecture == architecture]
    if not known_sizes:
        return []
    nearest_mib = min(known_sizes, key=lambda mib: abs(mib - (total_bytes >> 20)))
    return _scaled_profiles(architecture, nearest_mib, total_bytes)


@functools.cache
def _scaled_profiles(architecture: str, card_mib: int, total_bytes: int) -> list[MigProfile]:
    """Return the profiles of a card in the table, as they would be with another size of memory."""
    total_gib = (total_bytes + (1 << 30) - 1) >> 30  # Rounded up.
    profiles = []
    for shape_row, card_row in zip(_SHAPES, _CARDS[architecture, card_mib]):
        suffix, kind, profile_id, slices, size, most, starts = shape_row
        memory_mib, *engines = card_row
        memory_mib = memory_mib * (total_bytes >> 20) // card_mib
        memory_mib -= memory_mib % 128
        gib = (total_gib * size + MEMORY_SLICES // 2) // MEMORY_SLICES  # Rounded to the nearest.
        name = f"{slices}g.{gib}gb{suffix}"
        profiles.append(
            MigProfile(name, kind, profile_id, slices, size, most, starts, memory_mib, *engines)
        )
    return profiles


def find(profiles: Sequence[MigProfile], name_or_id: object) -> MigProfile:
    """Return the profile with that name or id, or raise with the names that there are."""
    text = str(name_or_id).strip().lower().removeprefix("mig ")
    for profile in profiles:
        if text in (profile.name, str(profile.id)):
            return profile
    if not profiles:
        raise DecafError(NO_PROFILES)
    names = ", ".join(profile.name for profile in profiles)
    raise DecafError(f"no MIG profile {quote(str(name_or_id))} on this card; give one of {names}")


def instance_id(profile: MigProfile, start: int) -> int:
    """Return the id of a GPU instance that starts at that memory slice."""
    return _FIRST_ID[profile.size] + start // profile.size


def declared(device: Tree) -> Layout:
    """Return the layout that a device's `mig.gpu_instances` asks for."""
    entries = get(device, LAYOUT)
    return arrange(profiles_of(device), entries) if entries else ()


def check_layout(device: Tree) -> None:
    """Raise, naming the GPU, if its `mig.gpu_instances` cannot be placed."""
    try:
        declared(device)
    except DecafError as error:
        raise DecafError(f"{LAYOUT} of GPU {device['index']}: {error.cause}") from None


class _Unplaced:
    """A GPU instance that was asked for, with the starts to try for it, the best first."""

    def __init__(self, profiles: Sequence[MigProfile], entry: Tree) -> None:
        name_or_id = entry.get("profile") or entry.get("profile_id")
        if name_or_id is None:
            raise DecafError("a MIG instance has no profile; give `profile` or `profile_id`")
        self.profile = find(profiles, name_or_id)
        self.compute = _arrange_compute(self.profile, entry.get("compute_instances"))
        start = entry.get("start")
        if start is None:
            self.starts = sorted(self.profile.starts, reverse=True)
        elif start in self.profile.starts:
            self.starts = [start]
        else:
            choices = ", ".join(map(str, self.profile.starts))
            raise DecafError(f"{self.profile.name} cannot start there; give one of {choices}")

    def order(self) -> tuple[object, ...]:
        """Return a sort key that puts the largest first, and leaves no tie that matters."""
        return -self.profile.size, -self.profile.slices, self.profile.id, self.compute, self.starts


def arrange(profiles: Sequence[MigProfile], entries: Sequence[Tree]) -> Layout:
    """Place entries of `gpu_instances`. Their order makes no difference."""
    requests: list[_Unplaced] = []
    for entry in entries:
        request = _Unplaced(profiles, entry)
        count = 1 if entry.get("count") is None else min(entry["count"], MEMORY_SLICES)
        requests += [request] * count
        profile = request.profile
        alike = [other for other in requests if other.profile == profile]
        if len(alike) > profile.most:
            raise DecafError(f"a GPU has room for {profile.most} of {profile.name}; ask for fewer")
    requests.sort(key=_Unplaced.order)
    starts = _fit([(request.profile.size, request.starts) for request in requests], MEMORY_SLICES)
    if starts is None:
        names = ", ".join(request.profile.name for request in requests)
        raise DecafError(f"{names} do not fit on one GPU; leave one out")
    instances = []
    for request, start in zip(requests, starts):
        instances.append(Instance(request.profile.name, start, request.compute))
    return tuple(sorted(instances, key=lambda instance: instance.start))


def _arrange_compute(profile: MigProfile, entries: Any) -> tuple[ComputeInstance, ...]:
    """Place `compute_instances` in a GPU instance, the largest first. By default one fills it."""
    if entries is None:
        entries = [profile.slices]
    elif not isinstance(entries, list):
        entries = [entries]
    sizes = []
    for entry in entries:
        sizes += _compute_sizes(entry)
    sizes.sort(reverse=True)
    starts = _fit([(size, COMPUTE_STARTS[size]) for size in sizes], profile.slices)
    if starts is None:
        asked = ", ".join(f"{size}c" for size in sizes)
        raise DecafError(f"compute instances {asked} do not fit in {profile.name}; leave one out")
    return tuple(
        ComputeInstance(number, sizes[number], start) for number, start in enumerate(starts)
    )


def _compute_sizes(entry: object) -> list[int]:
    """Return the slices of each instance in an entry: 2c, say, or a `profile` and a `count`."""
    block = entry if isinstance(entry, dict) else {"profile": entry}
    size = re.fullmatch(r"([12347])([cg].*)?", str(block.get("profile")).strip().lower())
    count = str(block.get("count") or 1)
    unknown_keys = block.keys() - {"profile", "count"}
    if not size or not re.fullmatch("[0-7]", count) or unknown_keys:
        raise DecafError(
            f"compute_instances: expected a size such as 1c, or a block with profile and count,"
            f" got {quote(str(entry))}"
        )
    return [int(size[1])] * int(count)


def _fit(
    instances: Sequence[tuple[int, Sequence[int]]], slices: int, used_mask: int = 0
) -> list[int] | None:
    """Choose a start for each instance, by backtracking. Return None if they cannot all fit.

    Each instance is a size and its possible starts. `used_mask` has a bit for each taken slice.
    """
    if not instances:
        return []
    if sum(size for size, _ in instances) > slices:
        return None
    size, starts = instances[0]
    for start in starts:
        mask = ((1 << size) - 1) << start
        if start + size <= slices and not mask & used_mask:
            other_starts = _fit(instances[1:], slices, used_mask | mask)
            if other_starts is not None:
                return [start, *other_starts]
    return None


def shape(layout: Layout) -> list[tuple[str, list[int]]]:
    """Return what a layout offers, wherever its instances sit: profiles, with compute sizes."""
    offered = []
    for instance in layout:
        compute_sizes = sorted(compute.slices for compute in instance.compute)
        offered.append((instance.profile, compute_sizes))
    return sorted(offered)


def devices(profiles: Sequence[MigProfile], layout: Layout, gpu_uuid: str) -> list[MigDevice]:
    """Return the MIG devices, in the order of their indexes."""
    key = key_of(gpu_uuid)
    mig_devices = []
    for instance in layout:
        profile = find(profiles, instance.profile)
        gpu_instance_id = instance_id(profile, instance.start)
        for compute in instance.compute:
            name = profile.name
            if compute.slices != profile.slices:
                name = f"{compute.slices}c.{name}"
            salt = gpu_instance_id << 24 | compute.id << 16 | profile.id << 8 | compute.slices
            uuid = _uuid(key, salt)
            device = MigDevice(name, uuid, gpu_instance_id, compute.id, profile.memory_mib)
            mig_devices.append(device)
    mig_devices.sort(key=lambda device: (device.gpu_instance_id, device.compute_instance_id))
    return mig_devices


def key_of(gpu_uuid: str) -> int:
    """Hash a GPU's UUID to the 63 bits that its MIG devices' UUIDs are made from."""
    key = 0
    for byte in gpu_uuid.encode():
        key = (key * 0x100000001B3 + byte) & _MASK
    return _mix(key) >> 1


def _mix(bits: int) -> int:
    """Scramble 64 bits, so that close inputs give unlike outputs."""
    for _ in range(2):
        bits ^= bits >> 32
        bits = (bits * 0xD6E8FEB86659FD93) & _MASK
    return bits ^ (bits >> 32)


def _uuid(key: int, salt: int) -> str:
    high = _mix(key ^ salt)
    low = _mix(high ^ key)
    text = f"{high:016x}{low:016x}"
    return f"MIG-{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"
