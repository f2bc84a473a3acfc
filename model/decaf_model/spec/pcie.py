"""Place GPUs under PCIe root complexes, and give each of those its share of the host's CPUs."""

from __future__ import annotations

from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get, merge


def resolve(profile: Tree, addresses: list[str], count: int, cpus: int) -> Tree:
    """`addresses` has every GPU that the profile knows. The first `count` exist on this host."""
    declared = get(profile, "pcie_topology.root_complexes") or [{"id": "pci0000:00"}]
    roots = [merge({"numa_node": 0, "devices": []}, root) for root in declared]
    placed: dict[str, str] = {}
    for root in roots:
        root["id"] = root["id"].lower()
        for address in root["devices"]:
            where = f"pcie_topology: {address}, under {root['id']},"
            if address not in addresses:
                raise DecafError(f"{where} is no GPU's pci.bus_id; correct or remove it")
            if address in placed:
                raise DecafError(f"{where} is under {placed[address]} too; keep one")
            placed[address] = root["id"]
        root["devices"] = [address for address in root["devices"] if address in addresses[:count]]
    for address in addresses[:count]:
        if address not in placed:
            min(roots, key=lambda root: len(root["devices"]))["devices"].append(address)
    nodes = 1 + max(root["numa_node"] for root in roots)
    share = get(profile, "pcie_topology.cores_per_numa") or max(1, cpus // nodes)
    for root in roots:
        start = root["numa_node"] * share
        wanted = cpu_mask(root.get("cpu_affinity") or f"{start}-{start + share - 1}")
        # Schedulers drop a GPU whose CPUs do not exist, so one with none left gets them all.
        every = (1 << cpus) - 1
        root["cpu_affinity"] = _cpu_list(wanted & every or every)
    return {"root_complexes": roots}


def cpu_mask(cpu_list: str) -> int:
    mask = 0
    for part in cpu_list.split(","):
        low, _, high = part.partition("-")
        if int(high or low) < int(low):
            raise DecafError(f"pcie_topology: CPU range {part} runs backwards; swap its ends")
        mask |= (2 << int(high or low)) - (1 << int(low))
    return mask


def _cpu_list(mask: int) -> str:
    cpus = range(mask.bit_length())
    starts = [cpu for cpu in cpus if (mask & ~(mask << 1)) >> cpu & 1]
    ends = [cpu for cpu in cpus if (mask & ~(mask >> 1)) >> cpu & 1]
    return ",".join(f"{a}-{b}" if b > a else str(a) for a, b in zip(starts, ends))
