"""Compare what nvidia-smi prints for a simulated node with a capture of the real one."""

from __future__ import annotations

import re
from typing import NamedTuple

from decaf_ctl.capture.reader import Element, is_filled
from decaf_model.base.tree import Tree
from decaf_model.node import derived

# Older and newer schemas name some elements differently.
_RENAMED = (
    (r"clocks_throttle_reason", "clocks_event_reason"),
    (r"^power_readings/", "gpu_power_readings/"),
    (r"^platformInfo/module_id", "gpu_module_id"),
    (r"^((?:gpu|module)_power_readings)/instant_power_draw", r"\1/power_draw"),
    (r"^(gpu_memory_power_readings)/average_power_draw", r"\1/power_draw"),
)
# What is true of every card of a model, whatever it is doing and wherever it is.
_STATIC = re.compile(
    r"product_\w+|vbios_version|(board|gpu)_part_number|multigpu_board|inforom_version/\w+"
    r"|pci/pci_(device_id|sub_system_id|base_class|sub_class)|pci/atomic_caps_\w+"
    r"|pci/.*/max_(device_)?link_(gen|width)|c2c_mode|accounting_mode_buffer_size"
    r"|fb_memory_usage/(total|reserved)|bar1_memory_usage/total|temperature/\w+_threshold"
    r"|\w+_power_readings/(default|min|max)_power_limit|supported_clocks/.*"
    r"|(max_clocks|max_customer_boost_clocks|default_applications_clocks)/\w+"
    r"|remapped_rows/.*/row_remapper_histogram_max"
)


class Score(NamedTuple):
    """A field counts once for each GPU, if the capture fills it and nvidia-smi has it."""

    fields: int
    unanswered: list[str]
    facts: int
    wrong: list[str]
    unprintable: list[str]


def score(real: Element, simulated: Element, devices: list[Tree]) -> Score:
    """A fact that this nvidia-smi is too old to print is checked against `devices` instead."""
    fields, facts, unanswered, wrong, unprintable = 0, 0, [], [], []
    theirs, ours = real.all("gpu"), simulated.all("gpu")
    if len(ours) < len(theirs):
        wrong.append(f"{len(ours)} GPUs, not {len(theirs)}")
    for index, (wanted, found) in enumerate(zip(map(_fields, theirs), map(_fields, ours))):
        for path, value in wanted.items():
            if path not in found or not is_filled(value):
                continue
            fields += 1
            if not is_filled(found[path]):
                unanswered.append(f"GPU {index} {path}")
            if _STATIC.fullmatch(path):
                facts += 1
                beyond = found[path].startswith("Unknown") and _in_model(devices[index], path)
                if beyond and beyond.lower() == value.lower():
                    unprintable.append(f"GPU {index} {path}")
                elif found[path] != value:
                    wrong.append(f"GPU {index} {path}: {found[path][:60]}, not {value[:60]}")
    return Score(fields, unanswered, facts, wrong, unprintable)


def _in_model(device: Tree, path: str) -> str | None:
    """Version 550 has no name for Blackwell, and no room for GB200's 260 graphics clocks."""
    if path == "product_architecture":
        return device.get("architecture")
    if not path.endswith("/supported_graphics_clock"):
        return None
    clocks = derived.leaves(device, "").get("supported_clocks.memory_clocks", [])
    return ", ".join(f"{mhz} MHz" for clock in clocks for mhz in clock["graphics_clocks"] or ())


def _fields(gpu: Element) -> dict[str, str]:
    """A repeated element is one field, with all of its values."""
    found: dict[str, list[str]] = {}
    for path, text in gpu.leaves():
        found.setdefault(path, []).append(text)
    joined = {}
    for path, texts in found.items():
        name = path
        for pattern, newer in _RENAMED:
            name = re.sub(pattern, newer, name)
        joined[name] = ", ".join(texts)
    return joined
