"""A MIG layout as the state file has it: two tables of numbers, which the library edits in place.

instances   by first memory slice: 0, or 1 plus the place of the profile in the GPU's list
computes    by that slice and then by id: 0, or the size times 8 plus the first slice
"""

from __future__ import annotations

from collections.abc import Sequence

from decaf_model.base.tree import Tree
from decaf_model.spec import mig
from decaf_model.statefile import layout

PLACES = mig.MEMORY_SLICES


def encode(heap: layout.Heap, profiles: Sequence[mig.MigProfile], instances: mig.Layout) -> Tree:
    kinds, computes = [0] * PLACES, [0] * PLACES**2
    for instance in instances:
        kinds[instance.start] = 1 + profiles.index(mig.find(profiles, instance.profile))
        for compute in instance.compute:
            place = instance.start * PLACES + compute.id
            computes[place] = compute.slices * PLACES + compute.start
    return {
        "mig_profiles": heap.once(tuple(profiles), lambda: _store_profiles(heap, profiles)),
        "mig_instances": layout.PackedList.numbers(kinds),
        "mig_computes": layout.PackedList.numbers(computes),
    }


def _store_profiles(heap: layout.Heap, profiles: Sequence[mig.MigProfile]) -> int:
    rows = []
    for profile in profiles:
        name = heap.text(profile.name.encode())
        starts = sum(1 << start for start in profile.starts)
        rows.append({**profile._asdict(), "name": name, "starts": starts})
    return heap.records(layout.MIG_PROFILE, rows)


def decode(
    profiles: Sequence[mig.MigProfile], kinds: Sequence[int], computes: Sequence[int]
) -> mig.Layout:
    instances = []
    for start, kind in enumerate(kinds):
        if kind:
            codes = computes[start * PLACES : (start + 1) * PLACES]
            instances.append(
                mig.Instance(profiles[kind - 1].name, start, _compute_instances(codes))
            )
    return tuple(instances)


def _compute_instances(codes: Sequence[int]) -> tuple[mig.ComputeInstance, ...]:
    instances = []
    for instance_id, code in enumerate(codes):
        if code:
            slices, start = divmod(code, PLACES)
            instances.append(mig.ComputeInstance(instance_id, slices, start))
    return tuple(instances)
