"""Read the plain output of `nvidia-smi -q` into the tree that its XML would give."""

from __future__ import annotations

import re
from typing import NamedTuple

from decaf_ctl.capture import labels
from decaf_ctl.capture.element import MAX_DEPTH, MAX_ELEMENTS, ROOT, Element
from decaf_ctl.capture.pasted import Line, Pasted

SIGN = re.compile(r"NVSMI LOG|Attached GPUs\s+:")
STEP = 4
_BANNER = re.compile(r"=*\s?NVSMI LOG\s?=*")
_LABEL = re.compile(r"[A-Za-z][\w .()/%+-]{0,79}")
_GPU = re.compile(r"GPU (\S+:\S+)")
# What every driver prints for every GPU, if only as N/A. The last is at the end.
_ALWAYS = (
    ("Product Name", "product_name"),
    ("GPU UUID", "uuid"),
    ("Device Id", "pci/pci_device_id"),
    ("Performance State", "performance_state"),
    ("FB Memory Usage", "fb_memory_usage/total"),
    ("BAR1 Memory Usage", "bar1_memory_usage/total"),
    ("Compute Mode", "compute_mode"),
    ("Utilization", "utilization/gpu_util"),
    ("ECC Mode", "ecc_mode/current_ecc"),
    ("ECC Errors", "ecc_errors"),
    ("Retired Pages", "retired_pages"),
    ("Temperature", "temperature/gpu_temp"),
    ("Power Readings", "gpu_power_readings|power_readings/max_power_limit"),
    ("Clocks", "clocks/graphics_clock"),
    ("Max Clocks", "max_clocks/graphics_clock"),
    ("Processes", "processes"),
)
_NEWER_END = ("Capabilities", "capabilities/egm")  # In layouts that have a recovery action.
_LISTS = ("processes", "accounted_processes", "supported_clocks")  # Their labels repeat.
_LOOSE = {*_LISTS, "power_smoothing", "clocks_event_reasons"}  # Values have lines under them.


class _Section(NamedTuple):
    indent: int
    element: Element
    heading: Line | None = None
    before: Element | None = None  # The section that its heading ended.


def parse(text: str, source: str) -> Element:
    return _Parser(Pasted(text, source, "nvidia-smi -q")).read()


class _Parser:
    def __init__(self, pasted: Pasted) -> None:
        self.pasted, self.root = pasted, Element(ROOT)
        self.open = [_Section(-1, self.root)]
        self.ends: list[Line] = []  # The last line of each GPU so far.
        self.previous: Line | None = None
        self.seen: set[tuple[Element, str]] = set()
        self.lines = pasted.lines[bool(_BANNER.fullmatch(pasted.lines[0].text.strip())) :]
        self.margin = _indent(self.lines[0]) if self.lines else 0

    def read(self) -> Element:
        if len(self.lines) > MAX_ELEMENTS:
            raise self.pasted.error(self.lines[MAX_ELEMENTS], f"past {MAX_ELEMENTS} lines")
        for line, after in zip(self.lines, [*self.lines[1:], None]):
            self._take(line, after)
            if self.ends:
                self.ends[-1] = line
        self._check_whole()
        return self.root

    def _take(self, line: Line, after: Line | None) -> None:
        indent, text = _indent(line) - self.margin, line.text.strip()
        if indent < 0 or indent % STEP or indent > MAX_DEPTH * STEP:
            raise self.pasted.foreign(line)
        ended = None
        while self.open[-1].indent >= indent:
            ended = self.open.pop().element
        section = self.open[-1].element
        if not indent and (gpu := _GPU.fullmatch(text)):
            self.ends.append(line)
            self.root.children.append(Element("gpu", gpu[1]))
            self.open.append(_Section(0, self.root.children[-1]))
            return
        label, colon, value = text.partition(" :")
        if not _LABEL.fullmatch(label.rstrip()) or (section is self.root and (indent or self.ends)):
            raise self.pasted.foreign(line)
        # A heading has something under it. With nothing after it, the capture is cut short.
        is_empty = not colon and after and _indent(after) <= _indent(line)
        if is_empty and label not in ("Processes", "Accounted Processes"):
            raise self.pasted.foreign(line)
        self._check_place(label.rstrip(), indent, line)
        self.previous = line
        element = self._add(section, label.rstrip(), line)
        element.text = " ".join(value.split())
        if not colon:
            self.open.append(_Section(indent, element, line, ended))

    def _check_place(self, label: str, indent: int, line: Line) -> None:
        """A stray line ends the section that it is in, and would take the rest of its values."""
        depth, section, heading, before = self.open[-1]
        is_read = self.ends and not {x.element.tag for x in self.open} & _LOOSE
        if is_read and indent != depth + STEP:
            raise self.pasted.foreign(self.previous or line)
        if heading and before and before.tag != section.tag:
            is_new = (before, labels.path_of(before.tag, label)) not in self.seen
            is_lost = is_new and labels.belongs_in(before.tag, label)
            if is_lost and not labels.belongs_in(section.tag, label):
                raise self.pasted.foreign(heading)

    def _add(self, section: Element, label: str, line: Line) -> Element:
        path = labels.path_of(section.tag, label)
        *between, tag = path.split("/")
        if (section, path) in self.seen and tag != "mig_device" and section.tag not in _LISTS:
            raise self.pasted.error(line, f"{label} comes twice, as if two outputs were mixed")
        self.seen.add((section, path))
        for name in between:
            if not section.all(name):
                section.children.append(Element(name))
            section = section.all(name)[0]
        section.children.append(Element(tag))
        return section.children[-1]

    def _check_whole(self) -> None:
        gpus, last = self.root.all("gpu"), self.pasted.lines[-1]
        count = self.root.value("attached_gpus") or ""
        if not (count.isdecimal() and len(count) < 9):
            where = self.lines[0] if gpus else last
            raise self.pasted.error(where, "the opening lines, to Attached GPUs, are not all here")
        for gpu, end in zip(gpus, self.ends):
            wanted = (*_ALWAYS, _NEWER_END) if gpu.all("gpu_recovery_action") else _ALWAYS
            if missing := next((label for label, path in wanted if not gpu.all(path)), None):
                raise self.pasted.error(end, f"cut short: GPU {gpu.id} ends here with no {missing}")
        is_chosen = re.search(r"\s(-i|--id)\b", self.pasted.command)
        if len(gpus) > int(count) or (len(gpus) < int(count) and not (gpus and is_chosen)):
            cause = f"it ends after {len(gpus)} GPUs, and Attached GPUs says {count}"
            fix = "give the whole output or, if -i chose them, correct that number"
            raise self.pasted.error(last, cause, fix)


def _indent(line: Line) -> int:
    return len(line.text) - len(line.text.lstrip(" "))
