"""Place GPUs under PCIe root complexes, and give each of those its share of the host's CPUs."""

from __future__ import annotations

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get, merge


def resolve(profile: Tree, addresses: list[str], count: int, cpus: int) -> Tree:
    """Return the `pcie_topology` block for a host, with every GPU and CPU list filled in.

    `addresses` has every GPU that the profile knows. The first `count` exist on this host.
    """
    declared = get(profile, "pcie_topology.root_complexes") or [{"id": "pci0000:00"}]
    roots = [merge({"numa_node": 0, "devices": []}, root) for root in declared]
    for root in roots:
        root["id"] = root["id"].lower()
    _check_devices(roots, addresses)
    _place_devices(roots, addresses[:count])
    numa_nodes = 1 + max(root["numa_node"] for root in roots)
    cpus_per_node = get(profile, "pcie_topology.cores_per_numa") or max(1, cpus // numa_nodes)
    for root in roots:
        root["cpu_affinity"] = _cpu_affinity(root, cpus_per_node, cpus)
    return {"root_complexes": roots}


def _check_devices(roots: list[Tree], addresses: list[str]) -> None:
    """Raise if a root complex lists an address that is no GPU's, or that is listed already."""
    root_of_address: dict[str, str] = {}
    for root in roots:
        for address in root["devices"]:
            where = f"pcie_topology: {address}, under {root['id']},"
            if address not in addresses:
                raise DecafError(f"{where} is no GPU's pci.bus_id; correct or remove it")
            if address in root_of_address:
                raise DecafError(f"{where} is under {root_of_address[address]} too; keep one")
            root_of_address[address] = root["id"]


def _place_devices(roots: list[Tree], present: list[str]) -> None:
    """Drop the GPUs that the host lacks, and put each unlisted one under the emptiest root."""
    listed = set()
    for root in roots:
        listed.update(root["devices"])
        root["devices"] = [address for address in root["devices"] if address in present]
    for address in present:
        if address not in listed:
            emptiest = min(roots, key=lambda root: len(root["devices"]))
            emptiest["devices"].append(address)


def _cpu_affinity(root: Tree, cpus_per_node: int, host_cpus: int) -> str:
    """Return the root's own CPUs, or else its NUMA node's, less those that the host lacks."""
    first = root["numa_node"] * cpus_per_node
    cpu_list = root.get("cpu_affinity") or f"{first}-{first + cpus_per_node - 1}"
    host_mask = (1 << host_cpus) - 1
    mask = cpu_mask(cpu_list) & host_mask
    # Schedulers drop a GPU whose CPUs do not exist, so one with none left gets them all.
    return _format_cpu_list(mask or host_mask)


def cpu_mask(cpu_list: str) -> int:
    """Return a mask with a bit for each CPU of a list such as 0-15,32."""
    mask = 0
    for part in cpu_list.split(","):
        low, _, high = part.partition("-")
        first = int(low)
        last = int(high or low)
        if last < first:
            raise DecafError(f"pcie_topology: CPU range {part} runs backwards; swap its ends")
        mask |= ((1 << (last - first + 1)) - 1) << first
    return mask


def _format_cpu_list(mask: int) -> str:
    """Return a mask's CPUs as a list such as 0-15,32."""
    cpus = {cpu for cpu in range(mask.bit_length()) if (mask >> cpu) & 1}
    firsts = sorted(cpu for cpu in cpus if cpu - 1 not in cpus)
    lasts = sorted(cpu for cpu in cpus if cpu + 1 not in cpus)
    ranges = []
    for first, last in zip(firsts, lasts):
        ranges.append(f"{first}-{last}" if last > first else str(first))
    return ",".join(ranges)


def full_address(text: str) -> str:
    """Spell a PCI address as profiles do, from the way of an Xid, of lspci or of nvidia-smi."""
    address = text.strip().upper().removeprefix("PCI:")
    if address.count(":") == 1:
        address = f"0000:{address}"
    if "." not in address:
        address += ".0"
    domain, _, rest = address.partition(":")
    return f"{domain.lstrip('0').zfill(4)}:{rest}"
