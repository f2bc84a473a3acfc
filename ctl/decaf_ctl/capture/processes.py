"""The processes that a capture shows on a GPU."""

from __future__ import annotations

from decaf_ctl.capture import sources
from decaf_ctl.capture.element import Element, is_filled
from decaf_model.base.tree import Tree

# By the name of the XML element, or of the label in text.
KEYS = {
    "gpu_instance_id": "gpu_instance_id",
    "compute_instance_id": "compute_instance_id",
    **dict.fromkeys(("pid", "process_id"), "pid"),
    "type": "type",
    **dict.fromkeys(("process_name", "name"), "name"),
    **dict.fromkeys(("used_memory", "used_gpu_memory"), "used_memory_mib"),
}


def listed_on(gpu: Element) -> list[Tree]:
    """Text has no element for a process, so the next starts where a label comes again."""
    found: list[dict[str, str]] = []
    for path, text in (leaf for block in gpu.all("processes") for leaf in block.leaves()):
        if key := KEYS.get(path.rpartition("/")[2]):
            if not found or key in found[-1]:
                found.append({})
            found[-1][key] = text
    return [
        {
            key: text if key in ("type", "name") else sources.whole(text)
            for key, text in each.items()
            if is_filled(text)
        }
        for each in found
    ]
