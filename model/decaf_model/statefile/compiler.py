"""Compile a resolved profile and its overrides into the records that the library reads."""

from __future__ import annotations

from typing import Any, NamedTuple

from decaf_model.base.tree import Tree, get
from decaf_model.changes import settings
from decaf_model.faults import entries
from decaf_model.statefile import gpu_row, layout
from decaf_model.statefile.history import History

# NVML numbers the generations 1.0, 2.0, 2.2, 3.0, 3.1, 4.0, 5.0, 6.0 from 1.
NVLINK_VERSIONS = {1: 1, 2: 2, 3: 4, 4: 6, 5: 7, 6: 8}
INIT_RESULTS = {"driver-not-loaded": 9, "version-mismatch": 18}
SPARE_HEAP_BYTES = 16 << 10


class _Gpu(NamedTuple):
    """A compiled GPU, which holds for as long as its `inputs` and its part of the history do."""

    inputs: tuple[Any, ...]
    kept: Tree
    packed: bytes
    own: dict[str, layout.Own]


class Compiler:
    """One that is used again compiles only the GPUs that have changed."""

    def __init__(self) -> None:
        self._start(None)

    def _start(self, basis: object) -> None:
        self._basis, self._heap, self._heap_limit = basis, layout.Heap(), 0
        self._gpus: dict[int, _Gpu] = {}

    def run(self, node: Tree, past: History) -> bytes:
        """`node` is what store.py keeps: its name, profile, overrides and flags."""
        profile, document = node["profile"], node["overrides"]
        basis = node["name"], profile, node.get("fabric_ready"), _device_ids(node)
        # The heap keeps what earlier runs shared, so it is made anew once that has piled up.
        if basis != self._basis or len(self._heap.data) > self._heap_limit:
            self._start(basis)
        rows, recalled = gpu_row.Rows(node, past, self._heap, basis[-1]), past.recall_by_gpu()
        kept = {}
        for index in range(len(profile["devices"])):
            inputs = (
                *(get(document, x) for x in ("all", f"devices.{index}", f"damage.{index}")),
                entries.in_force(document, index),
                settings.of(node, index),
            )
            known = self._gpus.get(index)
            if not known or (known.inputs, known.kept) != (inputs, recalled.get(index)):
                past.kept = {}
                row = rows.of(index)
                own = {x: row.pop(x) for x in layout.EDITABLE if type(row.get(x)) is layout.Own}
                self._gpus[index] = _Gpu(inputs, past.kept, layout.GPU.pack(row), own)
            kept.update(self._gpus[index].kept)
        past.kept = kept
        self._heap_limit = self._heap_limit or len(self._heap.data) + SPARE_HEAP_BYTES
        return self._assemble(node, past)

    def _assemble(self, node: Tree, past: History) -> bytes:
        heap, gpus = layout.Heap(self._heap.data), bytearray()
        for gpu in self._gpus.values():
            packed = bytearray(gpu.packed)
            for path, own in gpu.own.items():
                layout.GPU.put_span(packed, path, heap.add(own))
            gpus += packed
        system, links = node["profile"]["system"], node["profile"].get("nvlink", {})
        refusals = (code for x, code in INIT_RESULTS.items() if entries.has(node["overrides"], x))
        top = {
            "gpus": heap.add(layout.Own(bytes(gpus), layout.GPU.struct.size)),
            "events": heap.add(layout.Own(past.events, layout.EVENT.struct.size)),
            "driver_version": heap.text(system["driver_version"].encode()),
            "nvml_version": heap.text(system["nvml_version"].encode()),
            "cuda_version": system["cuda_version_major"] * 1000 + system["cuda_version_minor"] * 10,
            "loaded": node["loaded"],
            "init_result": next(refusals, 0),
            "follow_dev": node["follow_dev"],
            "origin": past.origin,
            "origin_wall_us": past.origin_wall_us,
            "last_event": past.last_id,
            "last_dropped_event": past.last_dropped,
            "nvlink_version": NVLINK_VERSIONS.get(links.get("version"), layout.ABSENT),
            "nvlink_speed": links.get("bandwidth_per_link_mbps", layout.ABSENT),
            "c2c_enabled": links.get("c2c_enabled") or layout.ABSENT,
        }
        return layout.NODE.pack(top) + heap.data


def _device_ids(node: Tree) -> Tree:
    """By address, as a link reports the id of the GPU at its far end."""
    profile, buckets, found = node["profile"], node["overrides"], {}
    for index, device in enumerate(profile["devices"]):
        layers = get(buckets, f"devices.{index}"), buckets.get("all"), device
        ids = (get(x, "pci.device_id") for x in (*layers, profile["device_defaults"]))
        found[device["pci"]["bus_id"]] = next((x for x in ids if x is not None), None)
    return found
