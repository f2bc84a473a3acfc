"""Read the output of `nvidia-smi topo -m` and of `nvidia-smi nvlink -s`."""

from __future__ import annotations

import re
from typing import NamedTuple

from decaf_ctl.capture.pasted import Pasted, PastedLine
from decaf_model.spec.fields import MAX_LINKS

_CELL = re.compile(r"X|NV[1-9]\d?|PIX|PXB|PHB|NODE|SYS|SOC")
_CPUS = re.compile(r"\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*")
_LEGEND = re.compile(r"(NIC )?Legend:|[A-Z#]+ *= .*|NIC\d+: \S+")
_HEADING = re.compile(r"GPU (\d{1,3}): (.*?)( \(UUID: .*\))?")
_LINK = re.compile(r"Link (\d{1,2}): (?:<inactive>|(\d{1,4}(?:[.,]\d{1,9})?) GB/s)")
_NO_LINKS = re.compile(r"Device does not have or support Nvlink", re.IGNORECASE)
_ALL_DOWN = re.compile(r"NVML: Unable to retrieve NVLink .* all links are inActive", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"Nvlink queries are not supported.*", re.IGNORECASE)


class TopoRow(NamedTuple):
    """One GPU of the matrix. `cells` has its way to each GPU."""

    line: PastedLine
    cells: list[str]
    cpus: str | None
    numa_node: int | None

    @property
    def link_counts(self) -> list[int]:
        """Return how many NVLinks lead to each GPU."""
        return [int(cell.removeprefix("NV")) if cell.startswith("NV") else 0 for cell in self.cells]


class TopoMatrix:
    """The GPUs' part of `topo -m`, without the rows and columns of network adapters."""

    def __init__(self, text: str, source: str, gpu_count: int) -> None:
        self.pasted = Pasted(text, source, "nvidia-smi topo -m")
        header, *body = self.pasted.lines
        device_columns, affinity_column, later_columns = header.text.partition("CPU Affinity")
        names = device_columns.split()
        if not names or names[0] != "GPU0" or not affinity_column:
            raise self.pasted.unexpected(header)
        gpu_names = [name for name in names if re.fullmatch(r"GPU\d+", name)]
        if len(gpu_names) != gpu_count:
            cause = f"it has {len(gpu_names)} GPUs, and the capture has {gpu_count}"
            raise self.pasted.error(header, cause, "take both on one node")

        has_numa = "NUMA Affinity" in later_columns
        rows = [self._read_row(line, name, len(names), has_numa) for line, name in zip(body, names)]
        # The legend shows that the last row is whole. Without it, that row must be like the first.
        ends_with_a_gpu = len(body) == gpu_count
        if len(rows) < len(names) or (ends_with_a_gpu and _last_row_is_cut(body, later_columns)):
            raise self.pasted.error(self.pasted.lines[-1], "the matrix is cut short here")
        for line in body[len(names) :]:
            if not _LEGEND.fullmatch(line.text.strip()):
                raise self.pasted.unexpected(line)
        self.rows = [row._replace(cells=row.cells[:gpu_count]) for row in rows[:gpu_count]]
        self._check_symmetry()

    def _read_row(self, line: PastedLine, name: str, width: int, has_numa: bool) -> TopoRow:
        row_name, *words = line.text.split()
        cells = words[:width]
        if row_name != name or not all(_CELL.fullmatch(cell) for cell in cells):
            raise self.pasted.unexpected(line)
        if len(cells) < width:
            raise self.pasted.error(line, f"the row of {name} is cut short")
        affinities = words[width:]
        cpus = None
        if affinities and _CPUS.fullmatch(affinities[0]):
            cpus = affinities[0]
        numa_node = None
        if has_numa and len(affinities) > 1:
            digits = re.match(r"\d{1,3}", affinities[1])
            numa_node = int(digits[0]) if digits else None
        return TopoRow(line, cells, cpus, numa_node)

    def _check_symmetry(self) -> None:
        for index, row in enumerate(self.rows):
            column = [other.cells[index] for other in self.rows]
            if row.cells != column or row.cells.count("X") != 1:
                raise self.pasted.error(row.line, f"the row of GPU{index} differs from its column")


def _last_row_is_cut(rows: list[PastedLine], later_columns: str) -> bool:
    """Return whether the last row has fewer words than the first or, if alone, than the header."""
    last_width = len(rows[-1].text.split())
    if len(rows) > 1:
        return last_width < len(rows[0].text.split())
    return last_width < 3 + later_columns.count("NUMA")  # Its name, X and its CPUs come first.


class GpuLinks(NamedTuple):
    """One GPU's links, each as MB/s or, if it is down, 0. None if the driver would not say."""

    last_line: PastedLine
    speeds: list[int] | None
    all_down: bool = False


class NvlinkStatus:
    """The output of `nvlink -s`, for GPUs with those product names."""

    def __init__(self, text: str, source: str, names: list[str]) -> None:
        self._pasted = Pasted(text, source, "nvidia-smi nvlink -s")
        self.gpus: list[GpuLinks] = []
        for line in self._pasted.lines:
            heading = _HEADING.fullmatch(line.text.strip())
            if heading:
                self._start_gpu(line, int(heading[1]), heading[2], names)
            else:
                self._read_link_line(line)
        if len(self.gpus) < len(names):
            cause = f"it ends after {len(self.gpus)} GPUs, and the capture has {len(names)}"
            raise self._pasted.error(self._pasted.lines[-1], cause)
        gpus_by_name: dict[str, list[GpuLinks]] = {}
        for name, gpu in zip(names, self.gpus):
            gpus_by_name.setdefault(name, []).append(gpu)
        for alike in gpus_by_name.values():
            self.require_links(max(len(gpu.speeds or []) for gpu in alike), alike)

    def require_links(self, count: int, gpus: list[GpuLinks]) -> None:
        """Raise if one of the GPUs lists its links, and has fewer than `count`."""
        for gpu in gpus:
            if gpu.speeds is not None and not gpu.all_down and len(gpu.speeds) < count:
                cause = f"cut short: this GPU ends with {len(gpu.speeds)} of its {count} links"
                raise self._pasted.error(gpu.last_line, cause)

    def _start_gpu(self, line: PastedLine, index: int, name: str, names: list[str]) -> None:
        expected_index = len(self.gpus)
        if index != expected_index or index >= len(names) or name != names[index]:
            cause = f"the capture has no such GPU in place {expected_index}"
            raise self._pasted.error(line, cause, "take both on one node")
        self.gpus.append(GpuLinks(line, []))

    def _read_link_line(self, line: PastedLine) -> None:
        """Give the current GPU its next link, or note why it lists none."""
        gpu = self.gpus[-1] if self.gpus else None
        if gpu is None or gpu.speeds is None or gpu.all_down:
            raise self._pasted.unexpected(line)
        text = line.text.strip()
        link = _LINK.fullmatch(text)
        next_link = len(gpu.speeds)
        if link and int(link[1]) == next_link and next_link < MAX_LINKS:
            gbps = float(link[2].replace(",", ".")) if link[2] else 0
            self.gpus[-1] = GpuLinks(line, [*gpu.speeds, round(gbps * 1000)])
        elif next_link == 0 and _UNSUPPORTED.fullmatch(text):
            self.gpus[-1] = GpuLinks(line, None)
        elif next_link == 0 and (_ALL_DOWN.fullmatch(text) or _NO_LINKS.fullmatch(text)):
            self.gpus[-1] = GpuLinks(line, [], all_down=True)
        else:
            raise self._pasted.unexpected(line)
