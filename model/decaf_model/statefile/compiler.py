"""Compile a node into the records that the library reads. A GPU that has not changed is copied.

After the NODE record come the parts that keep their places from one publish to the next: the GPUs,
their MIG tables, and the heap of what they share. Links that count something, and events, are last.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from decaf_model.base.clock import Now
from decaf_model.base.tree import Tree, get
from decaf_model.node.history import GpuCounters
from decaf_model.node.node import Node
from decaf_model.statefile import layout, partitions, reset_steps
from decaf_model.statefile.announcing import announce
from decaf_model.statefile.gpu_row import Row
from decaf_model.statefile.layout import GPU, HEAP_AT, NODE, SNAPSHOT, Heap, Own, offset_of
from decaf_model.statefile.recorder import GpuRecorder, Recorder

# NVML numbers the generations 1.0, 2.0, 2.2, 3.0, 3.1, 4.0, 5.0, 6.0 from 1.
NVLINK_VERSIONS = {1: 1, 2: 2, 3: 4, 4: 6, 5: 7, 6: 8}
DRIVER_NOT_LOADED, LIB_RM_VERSION_MISMATCH = 9, 18
SPARE_HEAP_BYTES = 4 << 10
_SPAN = struct.Struct("<Q")
_TABLES = {"mig_instances": 0, "mig_computes": 8 * partitions.PLACES}
_TABLES_SIZE = 8 * partitions.PLACES * (1 + partitions.PLACES)


class Compiled(NamedTuple):
    """A node and its records, whose heap ends at `heap_end`.

    The heap keeps what earlier publishes shared, so past `heap_limit` all is compiled anew.
    """

    node: Node
    records: bytes | memoryview
    heap_end: int
    heap_limit: int


def compile_node(node: Node, last: Compiled | None, now: Now) -> Compiled:
    """It raises the events of the fresh records, and of what differs from the node's history."""
    node.overrides.require_known_faults()
    recorder, count = Recorder(node.history, now), len(node.profile.indexes)
    for record in node.journal_state.pending:
        announce(recorder, node, record)
    if last and (last.heap_end > last.heap_limit or _basis(last.node) != _basis(node)):
        last = None
    heap_at = _tables_at(count, count * _may_have_mig(node))
    heap = Heap(bytearray(SNAPSHOT.size), heap_at)
    heap.data += (
        last.records[: last.heap_end - SNAPSHOT.size] if last else bytes(heap_at - SNAPSHOT.size)
    )
    pasts, links = {index: node.history.of(index) for index in range(count)}, {}
    for index, is_changed in enumerate(_changed(last.node, node) if last else [True] * count):
        if is_changed:
            pasts[index], links[index] = _compile_gpu(node, index, recorder, heap)
        elif (
            last
            and offset_of(span := _SPAN.unpack_from(heap.data, _links_at(index))[0])
            >= last.heap_end
        ):
            links[index] = Own.at(last.records, span - SNAPSHOT.size)
    node = node._replace(history=recorder.finished(pasts))
    top, heap_end = _top(node, heap), len(heap.data)
    for index, own in links.items():
        if own:
            _SPAN.pack_into(heap.data, _links_at(index), heap.add(own))
    top["gpus"] = layout.span_of(HEAP_AT, count, GPU.struct.size)
    top["events"] = heap.add(Own(node.history.events, layout.EVENT.struct.size))
    heap.data[SNAPSHOT.size : HEAP_AT] = NODE.pack(top)
    limit = last.heap_limit if last else heap_end + SPARE_HEAP_BYTES
    return Compiled(node, memoryview(heap.data)[SNAPSHOT.size :], heap_end, limit)


def _gpu_at(index: int) -> int:
    return HEAP_AT + index * GPU.struct.size


def _links_at(index: int) -> int:
    return _gpu_at(index) + 8 * GPU.word("links")


def _tables_at(count: int, index: int) -> int:
    return _gpu_at(count) + index * _TABLES_SIZE


def _may_have_mig(node: Node) -> bool:
    profile, overrides = node.profile.document, node.overrides
    layers = (
        profile["device_defaults"],
        overrides.all,
        *profile["devices"],
        *overrides.devices.values(),
    )
    return any("mig" in layer for layer in layers)


def _basis(node: Node) -> object:
    """What bears on every GPU. A link reports the PCI id of the GPU at its far end."""
    ids = {index: own["pci"] for index, own in node.overrides.devices.items() if "pci" in own}
    driver = (
        node.driver_version,
        node.driver_state.registered,
        node.overrides.spreading(node.profile),
    )
    shared = node.overrides.all, node.overrides.in_force(-1), node.driver.fabric_ready, driver
    return node.name, node.profile, node.history.origin, _may_have_mig(node), ids, shared


def _changed(before: Node, after: Node) -> list[bool]:
    def inputs(node: Node) -> list[Mapping[Any, object]]:
        faults: dict[object, list[object]] = {}
        for entry in node.overrides.in_force():
            faults.setdefault(entry.gpu, []).append(entry)
        return [
            node.overrides.devices,
            node.overrides.damage,
            node.settings,
            node.history.gpus,
            faults,
            node.driver_state.detached,
            {
                index: node.driver_state.processes_on(index)
                for job in node.driver_state.jobs
                for index in job.gpus
            },
        ]

    pairs = [(old, new) for old, new in zip(inputs(before), inputs(after)) if old != new]
    return [any(old.get(n) != new.get(n) for old, new in pairs) for n in after.profile.indexes]


def _compile_gpu(
    node: Node, index: int, recorder: Recorder, heap: Heap
) -> tuple[GpuCounters, Own | None]:
    """Write it in its place. Links that count are its own, and are left to the caller."""
    past = GpuRecorder(recorder, index, node.history.of(index))
    row = Row(node, index, past, heap)

    def trial(other: Node) -> Row:
        return Row(
            other,
            index,
            GpuRecorder(Recorder(node.history, recorder.now), index, past.past),
            Heap(bytearray(), 0),
        )

    slots = {**row.slots, **reset_steps.compiled(node, row, heap, trial, recorder.now)}
    links = Own.records(layout.LINK, row.links)
    counting = any(
        link.keys() & {"errors", "injected_errors", "held_down"} or any(link["traffic_kib"])
        for link in row.links
    )
    slots["links"] = 0 if counting else heap.share(links)
    for path in _TABLES.keys() & slots.keys():
        place = _tables_at(len(node.profile.indexes), index) + _TABLES[path]
        slots[path] = heap.put(place, slots[path])
    heap.put(_gpu_at(index), Own(GPU.pack(slots), GPU.struct.size))
    return past.past, links if counting else None


def _top(node: Node, heap: Heap) -> Tree:
    profile, history = node.profile.document, node.history
    system, loaded, installed = profile["system"], node.driver_version, node.installed_version
    refusal = LIB_RM_VERSION_MISMATCH * (loaded != installed) if node.modules else DRIVER_NOT_LOADED
    is_logged = any(entry.stage(node.profile).log_on_init for entry in node.overrides.in_force())

    def nvml_version(driver: str) -> int:
        return heap.text(system["nvml_version"].replace(system["driver_version"], driver).encode())

    return {
        "driver_version": heap.text(loaded.encode()),
        "nvml_version": nvml_version(loaded),
        "installed_nvml_version": nvml_version(installed),
        "tell_of_init": bool(refusal or is_logged),
        "cuda_version": system["cuda_version_major"] * 1000 + system["cuda_version_minor"] * 10,
        "loaded": node.driver.loaded,
        "init_result": refusal,
        "follow_dev": node.driver.follow_dev,
        "origin": history.origin,
        "origin_wall_us": history.origin_wall_us,
        "last_event": history.last_id,
        "last_dropped_event": history.last_dropped,
        "nvlink_version": NVLINK_VERSIONS.get(get(profile, "nvlink.version"), layout.ABSENT),
        "nvlink_speed": get(profile, "nvlink.bandwidth_per_link_mbps", layout.ABSENT),
        "c2c_enabled": get(profile, "nvlink.c2c_enabled") or layout.ABSENT,
    }
