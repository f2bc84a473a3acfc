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
    rows = [
        {
            **profile._asdict(),
            "name": heap.text(profile.name.encode()),
            "starts": sum(1 << start for start in profile.starts),
        }
        for profile in profiles
    ]
    return {
        "mig_profiles": heap.records(layout.MIG_PROFILE, rows),
        "mig_instances": layout.Own.numbers(kinds),
        "mig_computes": layout.Own.numbers(computes),
    }


def decode(
    profiles: Sequence[mig.MigProfile], kinds: Sequence[int], computes: Sequence[int]
) -> mig.Layout:
    def within(start: int) -> tuple[mig.ComputeInstance, ...]:
        codes = enumerate(computes[start * PLACES : (start + 1) * PLACES])
        return tuple(mig.ComputeInstance(n, *divmod(code, PLACES)) for n, code in codes if code)

    used = ((start, kind) for start, kind in enumerate(kinds) if kind)
    return tuple(
        mig.Instance(profiles[kind - 1].name, start, within(start)) for start, kind in used
    )
