"""Make a profile concrete for one host: count its GPUs and fill in what it leaves open.

The result is itself a profile, and resolving it again changes nothing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, clone, drop, get, merge, put
from decaf_model.spec import mig, nvlink, pcie
from decaf_model.spec.host import HostFacts
from decaf_model.spec.infiniband import adapters

DEFAULT_COUNT = 8


def resolve(profile: Tree, host: HostFacts, source: str, fabric: Tree | None = None) -> Tree:
    """Return the profile as it is on that host. An error names `source`.

    `fabric` is this node's place in the topology document, if it has one.
    """
    try:
        return _resolve(profile, host, fabric)
    except DecafError as error:
        raise DecafError(error.cause, source) from None


def _resolve(profile: Tree, host: HostFacts, fabric: Tree | None) -> Tree:
    listed = {device["index"]: clone(device) for device in profile.get("devices", [])}
    count = _gpu_count(profile, host, list(listed))
    resolved = {"version": "1.0", **clone(profile), "system": _system(profile, host, count)}
    defaults = resolved.setdefault("device_defaults", {})

    # GPUs past the count get addresses too, so that the rest of the profile may mention them.
    known_count = max(count, get(profile, "system.num_devices", 0), max(listed, default=0) + 1)
    known_devices = [listed.get(index, {"index": index}) for index in range(known_count)]
    switches = {switch["bdf"] for switch in get(profile, "nvlink.switches") or []}
    _assign_addresses(known_devices, defaults, switches)
    _assign_minors(known_devices)
    addresses = [device["pci"]["bus_id"] for device in known_devices]

    devices = known_devices[:count]
    for device in devices:
        is_extra = bool(listed) and device["index"] not in listed
        _assign_identifiers(device, defaults, host.name, is_extra=is_extra)
        _fill_in_device(device, defaults)
        if fabric:
            device["fabric"] = merge(device.get("fabric") or {}, fabric, keep_nulls=True)
    _require_unique("uuid", [device["uuid"].lower() for device in devices])

    resolved["devices"] = devices
    resolved["pcie_topology"] = pcie.resolve(profile, addresses, count, host.cpus)
    if "nvlink" in profile:
        resolved["nvlink"] = nvlink.resolve(profile["nvlink"], addresses, count)
    for device in devices:
        mig.check_layout(merge(defaults, device))
    adapters.check(resolved)
    return resolved


def _gpu_count(profile: Tree, host: HostFacts, listed_indexes: list[int]) -> int:
    """Return the host's count, or else the profile's, or else the length of its `devices`."""
    stated = host.gpu_count or get(profile, "system.num_devices")
    if stated:
        return int(stated)
    if not listed_indexes:
        return DEFAULT_COUNT
    if max(listed_indexes) >= len(listed_indexes):
        raise DecafError(
            f"devices: index {max(listed_indexes)} is past the {len(listed_indexes)} listed;"
            " set system.num_devices to say how many GPUs there are"
        )
    return len(listed_indexes)


def _system(profile: Tree, host: HostFacts, count: int) -> Tree:
    """Return the `system` block, with the versions that follow from others filled in."""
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


def _assign_identifiers(device: Tree, defaults: Tree, node_name: str, *, is_extra: bool) -> None:
    """Give a GPU the UUID and serial that it lacks, which follow from its node and its index.

    An extra GPU, which is one that `devices` leaves out, does not inherit the default serial.
    """
    digest = hashlib.sha256(f"{node_name}\0{device['index']}".encode()).hexdigest()
    if not device.get("uuid"):
        groups = [digest[:8], digest[8:12], digest[12:16], digest[16:20], digest[20:32]]
        device["uuid"] = "GPU-" + "-".join(groups)
    if "serial" not in device and (is_extra or "serial" not in defaults):
        device["serial"] = f"1{int(digest[32:], 16) % 10**12:012}"


def _fill_in_device(device: Tree, defaults: Tree) -> None:
    """Check that a GPU has a name, and give it a module id and free memory if it lacks them."""
    index = device["index"]
    merged = merge(defaults, device)
    if not merged.get("name"):
        raise DecafError(f"GPU {index} has no name; set device_defaults.name")
    platform_is_removed = "platform" in device and device["platform"] is None
    if get(merged, "platform.module_id") is None and not platform_is_removed:
        put(device, "platform.module_id", index + 1)
    for name in ("memory", "bar1_memory"):
        block = merged.get(name, {})
        sizes = {key: size for key, size in block.items() if isinstance(size, int)}  # Not N/A.
        if "total_bytes" in sizes and "free_bytes" not in block:
            taken = sizes.get("reserved_bytes", 0) + sizes.get("used_bytes", 0)
            put(device, f"{name}.free_bytes", max(0, sizes["total_bytes"] - taken))


def _assign_addresses(devices: list[Tree], defaults: Tree, switches: set[str]) -> None:
    """Give each GPU a PCI address. One in the defaults is moved to the first GPU.

    Generated addresses follow the highest explicit one, so that index order stays bus order.
    """
    default_address = get(defaults, "pci.bus_id")
    drop(defaults, "pci.bus_id")
    if default_address and not get(devices[0], "pci.bus_id"):
        put(devices[0], "pci.bus_id", default_address)
    addresses = [get(device, "pci.bus_id") for device in devices]
    _require_unique("pci.bus_id", addresses)
    explicit = {address for address in addresses if address}
    free = free_addresses(after=max(explicit, default="0000:3F:00.0"), taken=explicit | switches)
    for device, address in zip(devices, addresses):
        if not address:
            put(device, "pci.bus_id", next(free))


def free_addresses(*, after: str, taken: set[str]) -> Iterator[str]:
    """Yield the first address on each following bus, unless it is taken, without end."""
    domain, bus, _device = after.split(":")
    number = int(domain + bus, 16)
    while True:
        number = (number + 1) % 0x1000000
        address = f"{number >> 8:04X}:{number & 0xFF:02X}:00.0"
        if address not in taken:
            yield address


def _assign_minors(devices: list[Tree]) -> None:
    """Give each GPU that lacks a minor number its index, or the lowest free one."""
    minors = [device.get("minor_number") for device in devices]
    _require_unique("minor_number", minors)
    taken = set(minors)
    for device in devices:
        if device.get("minor_number") is None:
            minor = device["index"]
            if minor in taken:
                minor = min(set(range(255)) - taken)
            device["minor_number"] = minor
            taken.add(minor)


def _require_unique(key: str, values: list[object]) -> None:
    """Raise if two GPUs have the same value. `values` has one for each GPU, or None."""
    for index, value in enumerate(values):
        if value is None:
            continue
        first_index = values.index(value)
        if first_index != index:
            cause = f"GPUs {first_index} and {index} share {key} {value}"
            raise DecafError(f"devices: {cause}; change one")
