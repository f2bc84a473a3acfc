"""Work out a node's NVLinks and PCIe tree, from its boards and from captures of them."""

from __future__ import annotations

import re
from itertools import combinations
from typing import NamedTuple

from decaf_ctl.capture.link_text import NvlinkStatus, TopoMatrix, TopoRow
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

Peers = list[list[int]]  # For each GPU, what each of its links leads to.
PeerByLink = dict[int, int]


class CapturedGpu(NamedTuple):
    """What the wiring depends on, of one GPU."""

    name: str
    architecture: str
    bus_id: str
    is_vgpu: bool


class SxmBoard(NamedTuple):
    """How a board's GPUs are usually wired: through switches, or in a mesh."""

    links_per_gpu: int
    switch_count: int
    mesh: dict[int, list[int]]  # Each GPU's peers, by its index.


NO_BOARD = SxmBoard(0, 0, {})


def board_of(gpus: list[CapturedGpu]) -> SxmBoard:
    """Return the board of the built-in profile that is wired like these GPUs, or NO_BOARD."""
    if any(gpu.is_vgpu for gpu in gpus):
        return NO_BOARD
    for pattern, profile_name in BOARDS:
        if all(re.search(pattern, gpu.name) for gpu in gpus):
            block = profile.load(profile_name)["nvlink"]
            mesh = {device["index"]: device["peers"] for device in block.get("device_links", [])}
            return SxmBoard(block["links_per_gpu"], len(block.get("switches", [])), mesh)
    return NO_BOARD


def nvlink_block(
    gpus: list[CapturedGpu], matrix: TopoMatrix | None, status: NvlinkStatus | None, warn: Warn
) -> Tree:
    """Return the profile's `nvlink` block, which is empty if the GPUs have no links."""
    board = board_of(gpus)
    version, max_links, usual_speed = GENERATIONS.get(
        gpus[0].architecture, GENERATIONS["blackwell"]
    )
    speeds_by_gpu: list[list[int] | None] = [None] * len(gpus)
    if status:
        status.require_links(board.links_per_gpu, status.gpus)
        speeds_by_gpu = [gpu.speeds for gpu in status.gpus]
    known_speeds = [speeds for speeds in speeds_by_gpu if speeds]
    links_per_gpu = max([board.links_per_gpu] + [len(speeds) for speeds in known_speeds])

    wiring = []
    if matrix and len(gpus) > 1:
        peers_by_gpu = _peers_from_matrix(matrix, links_per_gpu or max_links, board)
        for row, peers, speeds in zip(matrix.rows, peers_by_gpu, speeds_by_gpu):
            wiring.append(_assign_to_active_links(matrix, row, peers, speeds))
    else:
        for peers in _usual_peers(board, len(gpus), links_per_gpu):
            wiring.append(dict(enumerate(peers)))
        if board != NO_BOARD:
            warn("nvlink: wired the links as this board's usually are; --topo gives the node's own")
        elif links_per_gpu and len(gpus) != 2:
            warn("nvlink: the far ends of the links are unknown; --topo gives them")
        elif not status:
            warn("nvlink: a capture has no links; if the node has any, add --topo and --nvlink")
    links_per_gpu = max([links_per_gpu] + [len(peer_by_link) for peer_by_link in wiring])
    if not links_per_gpu:
        return {}

    fastest = max((max(speeds) for speeds in known_speeds), default=0)
    block: Tree = {
        "version": version,
        "links_per_gpu": links_per_gpu,
        "bandwidth_per_link_mbps": fastest or usual_speed,
    }
    switches = []
    if any(SWITCH in peer_by_link.values() for peer_by_link in wiring):
        switches = _switch_addresses(gpus, board.switch_count or 1)
        block["switches"] = [{"bdf": address} for address in switches]
    for index, (peer_by_link, speeds) in enumerate(zip(wiring, speeds_by_gpu)):
        links = _device_links(peer_by_link, speeds, links_per_gpu, switches)
        if links:
            block.setdefault("device_links", []).append({"index": index, **links})
    return block


def _switch_addresses(gpus: list[CapturedGpu], count: int) -> list[str]:
    free = free_addresses(after="0000:DF:00.0", taken={gpu.bus_id for gpu in gpus})
    return [next(free) for _ in range(count)]


def _usual_peers(board: SxmBoard, gpu_count: int, links_per_gpu: int) -> Peers:
    """Return the board's wiring. With no board, two GPUs are bridged, and others have no peers."""
    if board.switch_count:
        return [[SWITCH] * links_per_gpu] * gpu_count
    if not board.mesh and gpu_count == 2:
        return [[1] * links_per_gpu, [0] * links_per_gpu]
    peers_by_gpu = []
    for index in range(gpu_count):
        peers_by_gpu.append([peer for peer in board.mesh.get(index, []) if peer < gpu_count])
    return peers_by_gpu


def _peers_from_matrix(matrix: TopoMatrix, links_per_gpu: int, board: SxmBoard) -> Peers:
    """Read the matrix as direct links if they can give it, and else as links through switches.

    Through switches, a GPU reaches each of the others with all of its links.
    """
    counts = [row.link_counts for row in matrix.rows]
    widest = [max(row_counts) for row_counts in counts]
    direct_links_suffice = all(sum(row_counts) <= links_per_gpu for row_counts in counts)
    uses_switches = board.switch_count > 0 and max(widest) == links_per_gpu
    if direct_links_suffice and not uses_switches:
        return [_direct_peers(row) for row in matrix.rows]
    for one, other in combinations(range(len(counts)), 2):
        count = counts[one][other]
        if count != min(widest[one], widest[other]) or count > links_per_gpu:
            cause = (
                f"{links_per_gpu} links a GPU cannot give this row, directly or through switches"
            )
            raise matrix.pasted.error(matrix.rows[one].line, cause, "write `nvlink` by hand")
    return [[SWITCH] * count for count in widest]


def _direct_peers(row: TopoRow) -> list[int]:
    peers = []
    for peer, count in enumerate(row.link_counts):
        peers += [peer] * count
    return peers


def _active_links(speeds: list[int]) -> list[int]:
    return [link for link, speed in enumerate(speeds) if speed]


def _assign_to_active_links(
    matrix: TopoMatrix, row: TopoRow, peers: list[int], speeds: list[int] | None
) -> PeerByLink:
    """Give a GPU's peers to its links that are up or, if that is unknown, to its first links."""
    if speeds is None:
        return dict(enumerate(peers))
    active = _active_links(speeds)
    if len(active) < len(peers):
        cause = f"this row needs {len(peers)} links, and --nvlink has {len(active)} that are up"
        raise matrix.pasted.error(row.line, cause, "take both at one time")
    if SWITCH in peers:
        return dict.fromkeys(active, SWITCH)
    return dict(zip(active, peers))


def _device_links(
    peer_by_link: PeerByLink, speeds: list[int] | None, links_per_gpu: int, switches: list[str]
) -> Tree:
    """Return a GPU's keys in `device_links`, as short as can be: none if the block implies them."""
    active = list(peer_by_link) if speeds is None else _active_links(speeds)
    peers = [peer_by_link.get(number) for number in active]
    if peers == [SWITCH] * links_per_gpu or (not active and not switches):
        return {}
    has_no_gaps = active == list(range(len(active)))
    if active and has_no_gaps and None not in peers and SWITCH not in peers:
        return {"peers": peers}
    links = []
    for number in range(links_per_gpu):
        link: Tree = {"link": number, "state": "active" if number in active else "inactive"}
        peer = peer_by_link.get(number)
        if peer == SWITCH:
            link["remote_pci_bus_id"] = switches[number % len(switches)]
        elif peer is not None:
            link["remote_index"] = peer
        links.append(link)
    return {"links": links}


def root_complexes(matrix: TopoMatrix, gpus: list[CapturedGpu]) -> list[Tree]:
    """Return the profile's `root_complexes`. With no NUMA column, each set of CPUs is a node."""
    cpu_sets = list(dict.fromkeys(row.cpus for row in matrix.rows))
    roots = []
    for number, group in enumerate(_group_by_root(matrix.rows)):
        row = matrix.rows[group[0]]
        numa_node = cpu_sets.index(row.cpus) if row.numa_node is None else row.numa_node
        root: Tree = {"id": f"pci0000:{number:02x}", "numa_node": numa_node}
        if row.cpus:
            root["cpu_affinity"] = row.cpus
        root["devices"] = [gpus[index].bus_id for index in group]
        roots.append(root)
    return roots


def _group_by_root(rows: list[TopoRow]) -> list[list[int]]:
    """Group the GPUs' indexes. They share a root unless the matrix has them further apart."""
    groups: list[list[int]] = []
    for index, row in enumerate(rows):
        for group in groups:
            first = rows[group[0]]
            is_near = all(row.cells[other] not in ("NODE", "SYS", "SOC") for other in group)
            if is_near and first.cpus == row.cpus and first.numa_node == row.numa_node:
                group.append(index)
                break
        else:
            groups.append([index])
    return groups


def common_level(matrix: TopoMatrix) -> str | None:
    """Return the level if every pair is behind PCIe switches alike, which the tree cannot say."""
    pcie_cells: set[str] = set()
    for row in matrix.rows:
        pcie_cells.update(cell for cell in row.cells if cell != "X" and not cell.startswith("NV"))
    if len(pcie_cells) != 1:
        return None
    return _LEVELS.get(pcie_cells.pop())
