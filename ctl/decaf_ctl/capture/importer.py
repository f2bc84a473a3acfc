"""Make a profile from a capture, and say what had to be filled in."""

from __future__ import annotations

from typing import NamedTuple

from decaf_ctl.capture import link_text, wiring
from decaf_ctl.capture.element import Element
from decaf_ctl.capture.gpu_import import read_gpu
from decaf_ctl.capture.gpu_values import GpuValues, nested, validate
from decaf_ctl.capture.reader import FIX
from decaf_model.base.errors import DecafError, Warn
from decaf_model.base.kinds import NOT_AVAILABLE
from decaf_model.base.tree import Tree, get, put
from decaf_model.spec import formats, profile
from decaf_model.spec.fields import MAX_GPUS
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve

PER_GPU_PATHS = ("uuid", "serial", "minor_number", "pci.bus_id")
_ANY_HOST = HostFacts("capture", 1)


class SavedOutput(NamedTuple):
    """What a command printed, and the name of the file that has it."""

    text: str
    source: str


def to_profile(
    capture: Element,
    source: str,
    warn: Warn,
    *,
    identifiers: bool = False,
    topo: SavedOutput | None = None,
    nvlink: SavedOutput | None = None,
) -> Tree:
    """Return a profile of the captured node, which is known to resolve.

    `topo` and `nvlink` are the node's output of `topo -m` and of `nvlink -s`.
    """
    gpus = capture.all("gpu")
    if not 0 < len(gpus) <= MAX_GPUS:
        cause = f"it has {len(gpus)} GPUs, and a profile has 1 to {MAX_GPUS}"
        raise DecafError(f"{cause}; {FIX}", source)
    builtins = builtins_by_device_id()
    devices = []
    for gpu in gpus:
        devices.append(read_gpu(GpuValues(gpu, source, warn), builtins, identifiers=identifiers))
    _drop_repeated_identifiers(devices, warn)
    shared = _shared_values(devices)
    imported = {
        "version": "1.0",
        "system": _system(capture, warn),
        "device_defaults": nested(shared),
        "devices": [_device_entry(index, device, shared) for index, device in enumerate(devices)],
    }
    resolved = resolve(
        imported, _ANY_HOST, source
    )  # This generates the addresses that are missing.
    _add_wiring(imported, _captured_gpus(devices, resolved), topo, nvlink, warn)
    if gpus[0].value("c2c_mode") == "Enabled":
        put(imported, "nvlink.c2c_enabled", True)
    resolve(imported, _ANY_HOST, source)
    return imported


def builtins_by_device_id() -> dict[int, Tree]:
    """Return the built-in profiles, by the PCI device id of their card."""
    builtins = [profile.load(name) for name in profile.builtin_names()]
    return {get(builtin, "device_defaults.pci.device_id"): builtin for builtin in builtins}


def _drop_repeated_identifiers(devices: list[Tree], warn: Warn) -> None:
    """Remove from every GPU an identifier that should differ between them, and does not."""
    for path in PER_GPU_PATHS:
        values = [
            device[path] for device in devices if device.get(path) not in (None, NOT_AVAILABLE)
        ]
        distinct = len(set(values))
        # The GPUs of one board, as in a GB200, do have one serial number.
        needed = min(2, len(values)) if path == "serial" else len(values)
        if distinct < needed:
            warn(f"{path}: GPUs share one, as after redaction; each gets a generated one")
            for device in devices:
                device.pop(path, None)


def _shared_values(devices: list[Tree]) -> Tree:
    """Return the values that all GPUs have in common, which become `device_defaults`."""
    shared = {}
    for path, value in devices[0].items():
        if path not in PER_GPU_PATHS and all(device.get(path) == value for device in devices):
            shared[path] = value
    return shared


def _device_entry(index: int, device: Tree, shared: Tree) -> Tree:
    differing = {path: value for path, value in device.items() if path not in shared}
    return {"index": index, **nested(differing)}


def _system(capture: Element, warn: Warn) -> Tree:
    """Return the `system` block. Newer captures have other names for the two versions."""
    driver = capture.value("driver_version", "kmd_version")
    cuda = capture.value("cuda_version", "cuda_umd_version")
    return {
        "driver_version": _version("system.driver_version", driver, "550.163.01", warn),
        "cuda_version": _version("system.cuda_version", cuda, "12.4", warn),
        "num_devices": len(capture.all("gpu")),
    }


def _version(path: str, text: str | None, fallback: str, warn: Warn) -> str:
    try:
        return str(validate(formats.PROFILE, path, text or ""))
    except DecafError:
        warn(f"{path}: not in the capture; using {fallback}")
        return fallback


def _captured_gpus(devices: list[Tree], resolved: Tree) -> list[wiring.CapturedGpu]:
    return [
        wiring.CapturedGpu(
            name=device["name"],
            architecture=device["architecture"],
            bus_id=resolved_device["pci"]["bus_id"],
            is_vgpu=device.get("virtualization.mode") == "vgpu",
        )
        for device, resolved_device in zip(devices, resolved["devices"])
    ]


def _add_wiring(
    imported: Tree,
    gpus: list[wiring.CapturedGpu],
    topo: SavedOutput | None,
    nvlink: SavedOutput | None,
    warn: Warn,
) -> None:
    """Add the NVLinks to the profile and, if there is a matrix, the PCIe tree."""
    matrix = link_text.TopoMatrix(topo.text, topo.source, len(gpus)) if topo else None
    status = _nvlink_status(nvlink, gpus, warn) if nvlink else None
    links = wiring.nvlink_block(gpus, matrix, status, warn)
    if links:
        imported["nvlink"] = links
    if matrix:
        imported["pcie_topology"] = {"root_complexes": wiring.root_complexes(matrix, gpus)}
        level = wiring.common_level(matrix)
        if level:
            put(imported, "device_defaults.topology.default_level", level)


def _nvlink_status(
    nvlink: SavedOutput, gpus: list[wiring.CapturedGpu], warn: Warn
) -> link_text.NvlinkStatus | None:
    # Older versions of `nvlink -s` print nothing at all for GPUs with no links.
    if not nvlink.text.strip() and wiring.board_of(gpus) == wiring.NO_BOARD:
        warn(f"{nvlink.source}: it is empty, as for GPUs with no NVLink")
        return None
    return link_text.NvlinkStatus(nvlink.text, nvlink.source, [gpu.name for gpu in gpus])
