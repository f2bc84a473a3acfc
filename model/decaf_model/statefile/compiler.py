"""Compile a node into the records that the library reads. A GPU that has not changed is copied."""

from __future__ import annotations

import struct
from typing import NamedTuple

from decaf_model.base.tree import Tree, get
from decaf_model.node.history import GpuPast
from decaf_model.node.node import Node
from decaf_model.node.records import INJECTED, SENT
from decaf_model.statefile import layout, reset_steps
from decaf_model.statefile.gpu_row import Row
from decaf_model.statefile.layout import GPU, HEAP_AT, NODE, SNAPSHOT, Heap, Own
from decaf_model.statefile.recorder import GpuRecorder, Recorder

# NVML numbers the generations 1.0, 2.0, 2.2, 3.0, 3.1, 4.0, 5.0, 6.0 from 1.
NVLINK_VERSIONS = {1: 1, 2: 2, 3: 4, 4: 6, 5: 7, 6: 8}
DRIVER_NOT_LOADED, LIB_RM_VERSION_MISMATCH = 9, 18
SPARE_HEAP_BYTES = 4 << 10
_SPAN = struct.Struct("<Q")
_EDITABLE = [8 * GPU.word(path) for path in layout.EDITABLE]
_Packed = tuple[bytearray, dict[int, Own]]  # A GPU, and its own lists by the places of their spans.


class Compiled(NamedTuple):
    """A node and its records. Their heap starts with `shared` bytes of what GPUs have in common.

    Those keep what earlier publishes shared, so past `limit` all is compiled anew.
    """

    node: Node
    records: bytes
    shared: int
    limit: int


def compile_node(node: Node, last: Compiled | None) -> Compiled:
    """It raises the events of the fresh records, and of what differs from the node's history."""
    recorder = Recorder(node.history)
    for record in node.ledger.fresh:
        if record.event in (INJECTED, SENT) and record.what and ":" not in record.what.fault:
            recorder.announce(record.what)
    if last and (last.shared > last.limit or _basis(last.node) != _basis(node)):
        last = None
    buffer = bytes(SNAPSHOT.size) + last.records if last else b""
    heap = Heap(buffer[HEAP_AT : HEAP_AT + last.shared] if last else b"")
    unchanged = _unchanged(last, node, buffer) if last else {}
    gpus, pasts = [], {}
    for index in node.profile.indexes:
        if index in unchanged:
            gpu, pasts[index] = unchanged[index], node.history.of(index)
        else:
            gpu, pasts[index] = _compile_gpu(node, index, recorder, heap)
        gpus.append(gpu)
    node = node._replace(history=recorder.finished(pasts))
    top, shared = _top(node, heap), len(heap.data)
    for packed, lists in gpus:
        for place, own in lists.items():
            _SPAN.pack_into(packed, place, heap.add(own))
    top["gpus"] = heap.add(Own(b"".join(packed for packed, _ in gpus), GPU.struct.size))
    top["events"] = heap.add(Own(node.history.events, layout.EVENT.struct.size))
    limit = last.limit if last else shared + SPARE_HEAP_BYTES
    return Compiled(node, NODE.pack(top) + heap.data, shared, limit)


def _basis(node: Node) -> object:
    """What bears on every GPU. A link reports the PCI id of the GPU at its far end."""
    ids = {index: own["pci"] for index, own in node.overrides.devices.items() if "pci" in own}
    shared = node.overrides.all, node.overrides.in_force(-1), node.driver.fabric_ready
    return node.name, node.profile, node.history.origin, ids, shared


def _inputs(node: Node) -> list[object]:
    faults: dict[object, list[object]] = {}
    for entry in node.overrides.in_force():
        faults.setdefault(entry.gpu, []).append(entry)
    parts = node.overrides.devices, node.overrides.damage, node.settings, node.history.gpus, faults
    return [[part.get(index) for part in parts] for index in node.profile.indexes]


def _unchanged(last: Compiled, node: Node, buffer: bytes) -> dict[int, _Packed]:
    gpus, size = Own.at(buffer, NODE.unpack(last.records[: NODE.struct.size])["gpus"])
    found = {}
    for index, (before, now) in enumerate(zip(_inputs(last.node), _inputs(node))):
        if before == now:
            packed = bytearray(gpus[index * size : (index + 1) * size])
            spans = {place: _SPAN.unpack_from(packed, place)[0] for place in _EDITABLE}
            own = (x for x in spans if layout.offset_of(spans[x]) >= HEAP_AT + last.shared)
            found[index] = packed, {place: Own.at(buffer, spans[place]) for place in own}
    return found


def _compile_gpu(node: Node, index: int, recorder: Recorder, heap: Heap) -> tuple[_Packed, GpuPast]:
    past = GpuRecorder(recorder, index, node.history.of(index))
    row = Row(node, index, past, heap)

    def trial(other: Node) -> Row:
        return Row(other, index, GpuRecorder(Recorder(node.history), index, past.past), Heap())

    slots = {**row.slots, **reset_steps.compiled(node, row, heap, trial)}
    links = Own.records(layout.LINK, row.links)
    counting = any(
        link.keys() & {"errors", "injected_errors", "held_down"} or any(link["traffic_kib"])
        for link in row.links
    )
    slots["links"] = links if counting else heap.share(links)
    own = [path for path in layout.EDITABLE if isinstance(slots.get(path), Own)]
    lists = {8 * GPU.word(path): slots.pop(path) for path in own}
    return (bytearray(GPU.pack(slots)), lists), past.past


def _top(node: Node, heap: Heap) -> Tree:
    profile, history, symptoms = node.profile.document, node.history, node.symptoms
    system, refusal = profile["system"], LIB_RM_VERSION_MISMATCH * symptoms.version_mismatch
    return {
        "driver_version": heap.text(node.profile.driver_version.encode()),
        "nvml_version": heap.text(system["nvml_version"].encode()),
        "cuda_version": system["cuda_version_major"] * 1000 + system["cuda_version_minor"] * 10,
        "loaded": node.driver.loaded,
        "init_result": DRIVER_NOT_LOADED if symptoms.no_driver else refusal,
        "follow_dev": node.driver.follow_dev,
        "origin": history.origin,
        "origin_wall_us": history.origin_wall_us,
        "last_event": history.last_id,
        "last_dropped_event": history.last_dropped,
        "nvlink_version": NVLINK_VERSIONS.get(get(profile, "nvlink.version"), layout.ABSENT),
        "nvlink_speed": get(profile, "nvlink.bandwidth_per_link_mbps", layout.ABSENT),
        "c2c_enabled": get(profile, "nvlink.c2c_enabled") or layout.ABSENT,
    }
