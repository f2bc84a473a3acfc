"""Read the output of `nvidia-smi topo -m` and of `nvidia-smi nvlink -s`."""

from __future__ import annotations

import re
from typing import NamedTuple

from decaf_ctl.capture.pasted import Line, Pasted
from decaf_model.spec.fields import MAX_LINKS

_CELL = re.compile(r"X|NV[1-9]\d?|PIX|PXB|PHB|NODE|SYS|SOC")
_CPUS = re.compile(r"\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*")
_LEGEND = re.compile(r"(NIC )?Legend:|[A-Z#]+ *= .*|NIC\d+: \S+")
_HEADING = re.compile(r"GPU (\d{1,3}): (.*?)( \(UUID: .*\))?")
_LINK = re.compile(r"Link (\d{1,2}): (?:<inactive>|(\d{1,4}(?:[.,]\d{1,9})?) GB/s)")
_NO_LINKS = re.compile(r"Device does not have or support Nvlink", re.IGNORECASE)
_ALL_DOWN = re.compile(r"NVML: Unable to retrieve NVLink .* all links are inActive", re.IGNORECASE)
_UNTOLD = re.compile(r"Nvlink queries are not supported.*", re.IGNORECASE)


class Row(NamedTuple):
    """One GPU of the matrix. `cells` has its way to each GPU."""

    line: Line
    cells: list[str]
    cpus: str | None
    numa_node: int | None

    @property
    def bonds(self) -> list[int]:
        """How many NVLinks lead to each GPU."""
        return [int(cell[2:]) if cell.startswith("NV") else 0 for cell in self.cells]


class Matrix:
    def __init__(self, text: str, source: str, count: int) -> None:
        self.pasted = pasted = Pasted(text, source, "nvidia-smi topo -m")
        head, *rest = pasted.lines
        columns, _, extras = head.text.partition("CPU Affinity")
        names = columns.split()
        gpus = [name for name in names if re.fullmatch(r"GPU\d+", name)]
        if not gpus or not head.text.partition("CPU Affinity")[1] or names[0] != "GPU0":
            raise pasted.foreign(head)
        if len(gpus) != count:
            cause = f"it has {len(gpus)} GPUs, and the capture has {count}"
            raise pasted.error(head, cause, "take both on one node")
        has_numa = "NUMA Affinity" in extras
        rows = [self._row(line, name, len(names), has_numa) for line, name in zip(rest, names)]
        # The legend shows that the last row is whole. Without it, that row must be like the first.
        if len(rows) < len(names) or (len(rest) == count and _looks_cut(rest[0], rest[-1], extras)):
            raise pasted.error(pasted.lines[-1], "the matrix is cut short here")
        for line in rest[len(names) :]:
            if not _LEGEND.fullmatch(line.text.strip()):
                raise pasted.foreign(line)
        self.rows = [row._replace(cells=row.cells[:count]) for row in rows[:count]]
        for n, row in enumerate(self.rows):
            mirrored = [other.cells[n] for other in self.rows]
            if row.cells != mirrored or [x == "X" for x in row.cells].count(True) != 1:
                raise pasted.error(row.line, f"the row of GPU{n} differs from its column")

    def _row(self, line: Line, name: str, width: int, has_numa: bool) -> Row:
        own, *words = line.text.split()
        cells, (cpus, numa) = words[:width], [*words[width:], "", ""][:2]
        if own != name or not all(map(_CELL.fullmatch, cells)):
            raise self.pasted.foreign(line)
        if len(cells) < width:
            raise self.pasted.error(line, f"the row of {name} is cut short")
        node = re.match(r"\d{1,3}", numa) if has_numa else None
        return Row(line, cells, cpus if _CPUS.fullmatch(cpus) else None, node and int(node[0]))


def _looks_cut(first: Line, last: Line, extras: str) -> bool:
    width = len(first.text.split()) if first != last else 3 + extras.count("NUMA")
    return len(last.text.split()) < width


class Status(NamedTuple):
    """One GPU's links, each as MB/s or, if it is down, 0. None if the driver would not say."""

    line: Line
    speeds: list[int] | None
    all_down: bool = False


class Statuses:
    def __init__(self, text: str, source: str, names: list[str]) -> None:
        self.pasted = pasted = Pasted(text, source, "nvidia-smi nvlink -s")
        self.gpus: list[Status] = []
        for line in pasted.lines:
            self._take(line, names)
        if len(self.gpus) < len(names):
            cause = f"it ends after {len(self.gpus)} GPUs, and the capture has {len(names)}"
            raise pasted.error(pasted.lines[-1], cause)
        for name in dict.fromkeys(names):
            alike = [gpu for gpu, own in zip(self.gpus, names) if own == name]
            self.require(max(len(gpu.speeds or ()) for gpu in alike), alike)

    def require(self, count: int, gpus: list[Status]) -> None:
        for gpu in gpus:
            if gpu.speeds is not None and not gpu.all_down and len(gpu.speeds) < count:
                cause = f"cut short: this GPU ends with {len(gpu.speeds)} of its {count} links"
                raise self.pasted.error(gpu.line, cause)

    def _take(self, line: Line, names: list[str]) -> None:
        text, number = line.text.strip(), len(self.gpus)
        if heading := _HEADING.fullmatch(text):
            if int(heading[1]) != number or names[number : number + 1] != [heading[2]]:
                cause = f"the capture has no such GPU in place {number}"
                raise self.pasted.error(line, cause, "take both on one node")
            self.gpus.append(Status(line, []))
            return
        speeds = self.gpus[-1].speeds if self.gpus and not self.gpus[-1].all_down else None
        link = _LINK.fullmatch(text)
        if link and speeds is not None and int(link[1]) == len(speeds) < MAX_LINKS:
            speed = round(float((link[2] or "0").replace(",", ".")) * 1000)
            self.gpus[-1] = Status(line, [*speeds, speed])
        elif speeds == [] and _UNTOLD.fullmatch(text):
            self.gpus[-1] = Status(line, None)
        elif speeds == [] and (_ALL_DOWN.fullmatch(text) or _NO_LINKS.fullmatch(text)):
            self.gpus[-1] = Status(line, [], all_down=True)
        else:
            raise self.pasted.foreign(line)
