"""Work out a node's NVLinks and PCIe tree, from its boards and from captures of them."""

from __future__ import annotations

import re
from itertools import combinations

from decaf_ctl.capture.link_text import Matrix, Row, Statuses
from decaf_model.base.errors import Warn
from decaf_model.base.tree import Tree
from decaf_model.spec import profile
from decaf_model.spec.resolve import free_addresses

# Product names of SXM boards, and the built-in profile that is wired like each.
BOARDS = (
    (r"V100-SXM2", "v100"),
    (r"A100-SXM4", "a100"),
    (r"\bH[12]00( \d+GB.*| SXM.*)?$", "h100"),
    (r"\bB[23]00\b(?!-)", "b200"),
    (r"\bGB[23]00\b(?!-)", "gb200"),
)
# By architecture: the NVLink generation, the most links that a GPU has, and each one's MB/s.
GENERATIONS = {
    "pascal": (1, 4, 20000),
    "volta": (2, 6, 25781),
    "turing": (2, 2, 25781),
    "ampere": (3, 12, 25000),
    "hopper": (4, 18, 26562),
    "blackwell": (5, 18, 53125),
}
SWITCH = -1  # In a list of peers, where the others are indexes of GPUs.
_LEVELS = {"PIX": "single", "PXB": "multiple"}

Peers = list[list[int]]


def nvlink(gpus: list[Tree], matrix: Matrix | None, statuses: Statuses | None, warn: Warn) -> Tree:
    """The profile's block. `gpus` have their values by path, with every address."""
    board = board_of(gpus)
    version, most, speed = GENERATIONS.get(gpus[0]["architecture"], GENERATIONS["blackwell"])
    if statuses:
        statuses.require(board.get("links_per_gpu", 0), statuses.gpus)
    told = [gpu.speeds for gpu in statuses.gpus] if statuses else [None] * len(gpus)
    width = max(board.get("links_per_gpu", 0), *(len(speeds or ()) for speeds in told))
    if matrix and len(gpus) > 1:
        peers = _from_matrix(matrix, width or most, has_switches="switches" in board)
        wired = [_onto_active(matrix, *each) for each in zip(matrix.rows, peers, told)]
    else:
        wired = [dict(enumerate(own)) for own in _usual(board, len(gpus), width)]
        if board:
            warn("nvlink: wired the links as this board's usually are; --topo gives the node's own")
        elif width and len(gpus) != 2:
            warn("nvlink: the far ends of the links are unknown; --topo gives them")
        elif not statuses:
            warn("nvlink: a capture has no links; if the node has any, add --topo and --nvlink")
    width = max(width, *map(len, wired))
    if not width:
        return {}
    block = {
        "version": version,
        "links_per_gpu": width,
        "bandwidth_per_link_mbps": max((x for own in told for x in own or ()), default=0) or speed,
    }
    switches = []
    if any(SWITCH in own.values() for own in wired):
        taken = {gpu["pci.bus_id"] for gpu in gpus}
        free = free_addresses(after="0000:DF:00.0", taken=taken)
        switches = [next(free) for _ in board.get("switches", [SWITCH])]
        block["switches"] = [{"bdf": address} for address in switches]
    entries = [_entry(n, *each, width, switches) for n, each in enumerate(zip(wired, told))]
    return {**block, "device_links": own} if (own := [x for x in entries if x]) else block


def board_of(gpus: list[Tree]) -> Tree:
    """The `nvlink` block of the built-in profile that is wired like these, if they are SXM."""
    if any(gpu.get("virtualization.mode") == "vgpu" for gpu in gpus):
        return {}
    for pattern, name in BOARDS:
        if all(re.search(pattern, gpu["name"]) for gpu in gpus):
            return dict(profile.load(name)["nvlink"])
    return {}


def _usual(board: Tree, count: int, width: int) -> Peers:
    if "switches" in board:
        return [[SWITCH] * width] * count
    if mesh := {entry["index"]: entry["peers"] for entry in board.get("device_links", ())}:
        return [[peer for peer in mesh.get(n, ()) if peer < count] for n in range(count)]
    return [[1 - n] * width for n in range(count)] if count == 2 else [[]] * count


def _from_matrix(matrix: Matrix, width: int, *, has_switches: bool) -> Peers:
    """Through switches, a GPU reaches each of the others with all of its links."""
    bonds = [row.bonds for row in matrix.rows]
    widest = [max(own) for own in bonds]
    fits = all(sum(own) <= width for own in bonds)
    if fits and not (has_switches and max(widest) == width):
        return [[peer for peer, n in enumerate(own) for _ in range(n)] for own in bonds]
    for one, other in combinations(range(len(bonds)), 2):
        if not bonds[one][other] == min(widest[one], widest[other]) <= width:
            cause = f"{width} links a GPU cannot give this row, directly or through switches"
            raise matrix.pasted.error(matrix.rows[one].line, cause, "write `nvlink` by hand")
    return [[SWITCH] * n for n in widest]


def _onto_active(
    matrix: Matrix, row: Row, peers: list[int], speeds: list[int] | None
) -> dict[int, int]:
    if speeds is None:
        return dict(enumerate(peers))
    active = [number for number, speed in enumerate(speeds) if speed]
    if len(active) < len(peers):
        cause = f"this row needs {len(peers)} links, and --nvlink has {len(active)} that are up"
        raise matrix.pasted.error(row.line, cause, "take both at one time")
    return dict.fromkeys(active, SWITCH) if SWITCH in peers else dict(zip(active, peers))


def _entry(
    index: int, peers: dict[int, int], speeds: list[int] | None, width: int, switches: list[str]
) -> Tree:
    """One of `device_links`, as short as it can be. It is empty if the block implies it."""
    up = list(peers) if speeds is None else [n for n, speed in enumerate(speeds) if speed]
    ends = [peers.get(number) for number in up]
    if ends == [SWITCH] * width or not (up or switches):
        return {}
    if up and up == list(range(len(up))) and not {None, SWITCH} & set(ends):
        return {"index": index, "peers": ends}
    links = []
    for number in range(width):
        link: Tree = {"link": number, "state": "active" if number in up else "inactive"}
        if peers.get(number) == SWITCH:
            link["remote_pci_bus_id"] = switches[number % len(switches)]
        elif number in peers:
            link["remote_index"] = peers[number]
        links.append(link)
    return {"index": index, "links": links}


def root_complexes(matrix: Matrix, addresses: list[str]) -> list[Tree]:
    """GPUs share one unless the matrix says that they are further apart."""
    rows = matrix.rows
    affinities = list(dict.fromkeys(row.cpus for row in rows))
    groups: list[list[int]] = []
    for n, row in enumerate(rows):
        for group in groups:
            first = rows[group[0]]
            is_near = all(row.cells[other] not in ("NODE", "SYS", "SOC") for other in group)
            if is_near and (first.cpus, first.numa_node) == (row.cpus, row.numa_node):
                group.append(n)
                break
        else:
            groups.append([n])
    roots = []
    for number, group in enumerate(groups):
        _, _, cpus, node = rows[group[0]]
        roots.append(
            {
                "id": f"pci0000:{number:02x}",
                "numa_node": affinities.index(cpus) if node is None else node,
                **({"cpu_affinity": cpus} if cpus else {}),
                "devices": [addresses[n] for n in group],
            }
        )
    return roots


def common_level(matrix: Matrix) -> str | None:
    """Where every pair is behind PCIe switches alike, which the tree has no place for."""
    cells = {x for row in matrix.rows for x in row.cells if x != "X" and not x.startswith("NV")}
    return _LEVELS.get(cells.pop()) if len(cells) == 1 else None
