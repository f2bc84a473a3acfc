"""The processes that a capture shows on a GPU."""

from __future__ import annotations

from decaf_ctl.capture import sources
from decaf_ctl.capture.element import Element, is_filled
from decaf_model.base.tree import Tree

# By the name of the XML element, or of the label in text.
KEYS = {
    "gpu_instance_id": "gpu_instance_id",
    "compute_instance_id": "compute_instance_id",
    "pid": "pid",
    "process_id": "pid",
    "type": "type",
    "process_name": "name",
    "name": "name",
    "used_memory": "used_memory_mib",
    "used_gpu_memory": "used_memory_mib",
}


def listed_on(gpu: Element) -> list[Tree]:
    """Return a GPU's processes, as a profile's `processes` has them."""
    processes = []
    for texts in _texts_by_process(gpu):
        process: Tree = {}
        for key, text in texts.items():
            if is_filled(text):
                process[key] = text if key in ("type", "name") else sources.integer(text)
        processes.append(process)
    return processes


def _texts_by_process(gpu: Element) -> list[dict[str, str]]:
    """Split the list where a key comes again, since plain text has no element for a process."""
    groups: list[dict[str, str]] = []
    for block in gpu.all("processes"):
        for path, text in block.leaves():
            key = KEYS.get(path.rpartition("/")[2])
            if key is None:
                continue
            if not groups or key in groups[-1]:
                groups.append({})
            groups[-1][key] = text
    return groups
