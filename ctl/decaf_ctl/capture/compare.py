"""Compare what nvidia-smi prints for a simulated node with a capture of the real one."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from decaf_ctl.capture.element import Element, is_filled
from decaf_model.base.tree import Tree, get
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


@dataclass
class Comparison:
    """A field counts once for each GPU, if the capture fills it and nvidia-smi has it."""

    fields: int = 0
    unanswered: list[str] = field(default_factory=list)
    facts: int = 0  # Those of the fields that are static.
    wrong: list[str] = field(default_factory=list)
    unprintable: list[str] = field(default_factory=list)

    @property
    def answered(self) -> int:
        return self.fields - len(self.unanswered)

    @property
    def equal(self) -> int:
        return self.facts - len(self.wrong)

    def add(self, other: Comparison) -> None:
        self.fields += other.fields
        self.unanswered += other.unanswered
        self.facts += other.facts
        self.wrong += other.wrong
        self.unprintable += other.unprintable


def compare(real: Element, simulated: Element, devices: list[Tree]) -> Comparison:
    """Compare two captures, GPU by GPU.

    A fact that the simulation's nvidia-smi is too old to print is checked against `devices`.
    """
    comparison = Comparison()
    real_gpus = real.all("gpu")
    simulated_gpus = simulated.all("gpu")
    if len(simulated_gpus) < len(real_gpus):
        comparison.wrong.append(f"{len(simulated_gpus)} GPUs, not {len(real_gpus)}")
    for index, (real_gpu, simulated_gpu) in enumerate(zip(real_gpus, simulated_gpus)):
        comparison.add(_compare_gpu(index, real_gpu, simulated_gpu, devices[index]))
    return comparison


def _compare_gpu(index: int, real: Element, simulated: Element, device: Tree) -> Comparison:
    comparison = Comparison()
    simulated_fields = _fields(simulated)
    for path, expected in _fields(real).items():
        if path not in simulated_fields or not is_filled(expected):
            continue
        printed = simulated_fields[path]
        name = f"GPU {index} {path}"
        comparison.fields += 1
        if not is_filled(printed):
            comparison.unanswered.append(name)
        if not _STATIC.fullmatch(path):
            continue
        comparison.facts += 1
        if printed.startswith("Unknown") and _in_model(device, path).lower() == expected.lower():
            comparison.unprintable.append(name)
        elif printed != expected:
            comparison.wrong.append(f"{name}: {printed[:60]}, not {expected[:60]}")
    return comparison


def _in_model(device: Tree, path: str) -> str:
    """Return the model's value for a fact that nvidia-smi may be unable to print, or "".

    Version 550 has no name for Blackwell, and no room for GB200's 260 graphics clocks.
    """
    if path == "product_architecture":
        return str(device.get("architecture", ""))
    if not path.endswith("/supported_graphics_clock"):
        return ""
    graphics_clocks: list[int] = []
    for memory_clock in get(device, "supported_clocks.memory_clocks", []):
        graphics_clocks += derived.with_graphics_clocks(memory_clock)["graphics_clocks"] or []
    return ", ".join(f"{mhz} MHz" for mhz in graphics_clocks)


def _fields(gpu: Element) -> dict[str, str]:
    """Return a GPU's texts by path. A repeated element is one field, with all of its values."""
    texts_by_path: dict[str, list[str]] = {}
    for path, text in gpu.leaves():
        texts_by_path.setdefault(path, []).append(text)
    return {_common_path(path): ", ".join(texts) for path, texts in texts_by_path.items()}


def _common_path(path: str) -> str:
    for pattern, replacement in _RENAMED:
        path = re.sub(pattern, replacement, path)
    return path
