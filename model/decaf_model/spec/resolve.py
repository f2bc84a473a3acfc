"""Make a profile concrete for one host: count its GPUs and fill in what it leaves open.

The result is itself a profile, and resolving it again changes nothing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, clone, drop, get, merge, put
from decaf_model.spec import mig, nvlink, pcie
from decaf_model.spec.host import Host
from decaf_model.spec.infiniband import adapters

DEFAULT_COUNT = 8


def resolve(profile: Tree, host: Host, source: str, fabric: Tree | None = None) -> Tree:
    """`fabric` is this node's place in the topology document, if it has one."""
    try:
        return _resolve(profile, host, fabric)
    except DecafError as error:
        raise DecafError(error.cause, source) from None


def _resolve(profile: Tree, host: Host, fabric: Tree | None) -> Tree:
    listed = {device["index"]: clone(device) for device in profile.get("devices", [])}
    count = host.gpu_count or get(profile, "system.num_devices")
    if not count:
        count = len(listed) or DEFAULT_COUNT
        if max(listed, default=0) >= count:
            raise DecafError(
                f"devices: index {max(listed)} is past the {count} listed;"
                " set system.num_devices to say how many GPUs there are"
            )
    resolved = {"version": "1.0", **clone(profile), "system": _system(profile, host, count)}
    defaults = resolved.setdefault("device_defaults", {})
    # GPUs past the count get addresses too, so that the rest of the profile may mention them.
    extent = max(count, get(profile, "system.num_devices", 0), max(listed, default=0) + 1)
    devices = [listed.get(index, {"index": index}) for index in range(extent)]
    switches = {switch["bdf"] for switch in get(profile, "nvlink.switches") or ()}
    _assign_addresses(devices, defaults, switches)
    _assign_minors(devices)
    for device in devices[:count]:
        _complete(
            device, defaults, host.name, generated=bool(listed) and device["index"] not in listed
        )
        if fabric:
            device["fabric"] = merge(device.get("fabric") or {}, fabric, keep_nulls=True)
    _require_unique("uuid", [device["uuid"].lower() for device in devices[:count]])
    addresses = [device["pci"]["bus_id"] for device in devices]
    resolved["devices"] = devices[:count]
    resolved["pcie_topology"] = pcie.resolve(profile, addresses, count, host.cpus)
    if "nvlink" in profile:
        resolved["nvlink"] = nvlink.resolve(profile["nvlink"], addresses, count)
    for device in devices[:count]:
        mig.check_layout(merge(defaults, device))
    adapters.check(resolved)
    return resolved


def _system(profile: Tree, host: Host, count: int) -> Tree:
    system = {**profile.get("system", {}), "num_devices": count}
    if host.driver_version:
        system["driver_version"] = host.driver_version
    if "driver_version" not in system:
        raise DecafError("system.driver_version: missing; set it, or extend a built-in profile")
    major, minor = system.get("cuda_version", "12.4").split(".")[:2]
    system.setdefault("cuda_version_major", min(int(major), 99))
    system.setdefault("cuda_version_minor", min(int(minor), 99))
    system.setdefault("nvml_version", f"{system['cuda_version_major']}.{system['driver_version']}")
    return system


def _complete(device: Tree, defaults: Tree, node: str, *, generated: bool) -> None:
    index = device["index"]
    digest = hashlib.sha256(f"{node}\0{index}".encode()).hexdigest()
    if not device.get("uuid"):
        groups = (digest[:8], digest[8:12], digest[12:16], digest[16:20], digest[20:32])
        device["uuid"] = "-".join(("GPU", *groups))
    if "serial" not in device and (generated or "serial" not in defaults):
        device["serial"] = f"1{int(digest[32:], 16) % 10**12:012}"
    merged = merge(defaults, device)
    if not merged.get("name"):
        raise DecafError(f"GPU {index} has no name; set device_defaults.name")
    if get(merged, "platform.module_id") is None and device.get("platform", {}) is not None:
        put(device, "platform.module_id", index + 1)
    for block in ("memory", "bar1_memory"):
        sizes = {key: size for key, size in merged.get(block, {}).items() if isinstance(size, int)}
        if "total_bytes" in sizes and "free_bytes" not in merged[block]:
            taken = sizes.get("reserved_bytes", 0) + sizes.get("used_bytes", 0)
            put(device, f"{block}.free_bytes", max(0, sizes["total_bytes"] - taken))


def _assign_addresses(devices: list[Tree], defaults: Tree, switches: set[str]) -> None:
    """Generated addresses follow the highest given one, so that index order stays bus order."""
    first = get(defaults, "pci.bus_id")
    drop(defaults, "pci.bus_id")
    if first and not get(devices[0], "pci.bus_id"):
        put(devices[0], "pci.bus_id", first)
    given = [get(device, "pci.bus_id") for device in devices]
    _require_unique("pci.bus_id", given)
    free = addresses_after(max(filter(None, given), default="0000:3F:00.0"))
    for device, address in zip(devices, given):
        put(device, "pci.bus_id", address or next(a for a in free if a not in (*given, *switches)))


def addresses_after(address: str) -> Iterator[str]:
    number = int(address[:4] + address[5:7], 16)
    while True:
        number = (number + 1) % 0x1000000
        yield f"{number >> 8:04X}:{number & 0xFF:02X}:00.0"


def _assign_minors(devices: list[Tree]) -> None:
    taken = [device.get("minor_number") for device in devices]
    _require_unique("minor_number", taken)
    for device in devices:
        if device.get("minor_number") is None:
            minor = next(n for n in (device["index"], *range(255)) if n not in taken)
            device["minor_number"] = taken[device["index"]] = minor


def _require_unique(key: str, values: list[object]) -> None:
    for index, value in enumerate(values):
        if value is not None and (first := values.index(value)) != index:
            raise DecafError(f"devices: GPUs {first} and {index} share {key} {value}; change one")
