"""Read the plain output of `nvidia-smi -q` into the tree that its XML would give."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

from decaf_ctl.capture import labels
from decaf_ctl.capture.element import MAX_DEPTH, MAX_ELEMENTS, ROOT, Element
from decaf_ctl.capture.pasted import Pasted, PastedLine

SIGN = re.compile(r"NVSMI LOG|Attached GPUs\s+:")
INDENT_STEP = 4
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
    heading: PastedLine | None = None
    predecessor: Element | None = None  # The section that its heading ended.


def parse(text: str, source: str) -> Element:
    """Return the capture's tree. Raise, naming a line, if it is cut short or has other text."""
    return _Parser(Pasted(text, source, "nvidia-smi -q")).read()


class _Parser:
    def __init__(self, pasted: Pasted) -> None:
        self._pasted = pasted
        self._lines = pasted.lines
        if _BANNER.fullmatch(self._lines[0].text.strip()):
            self._lines = self._lines[1:]
        self._margin = _indent(self._lines[0]) if self._lines else 0
        self._root = Element(ROOT)
        self._stack = [_Section(-1, self._root)]
        self._last_line_of_gpus: list[PastedLine] = []
        self._last_label_line: PastedLine | None = None
        self._seen_paths: set[tuple[Element, str]] = set()  # Each with the section that had it.

    @property
    def _is_in_gpu(self) -> bool:
        return bool(self._last_line_of_gpus)

    def read(self) -> Element:
        if len(self._lines) > MAX_ELEMENTS:
            raise self._pasted.error(self._lines[MAX_ELEMENTS], f"past {MAX_ELEMENTS} lines")
        for line, next_line in itertools.zip_longest(self._lines, self._lines[1:]):
            self._read_line(line, next_line)
            if self._is_in_gpu:
                self._last_line_of_gpus[-1] = line
        self._check_complete()
        return self._root

    def _read_line(self, line: PastedLine, next_line: PastedLine | None) -> None:
        """Add a line to the tree: a GPU's heading, a section's heading, or a label and value."""
        text = line.text.strip()
        indent = _indent(line) - self._margin
        if indent < 0 or indent % INDENT_STEP or indent > MAX_DEPTH * INDENT_STEP:
            raise self._pasted.unexpected(line)
        closed = self._close_sections(indent)
        gpu_heading = _GPU.fullmatch(text)
        if gpu_heading and indent == 0:
            self._start_gpu(gpu_heading[1], line)
            return

        label, colon, value = text.partition(" :")
        label = label.rstrip()
        is_heading = not colon
        if not _LABEL.fullmatch(label):
            raise self._pasted.unexpected(line)
        section = self._stack[-1].element
        if section is self._root and (indent > 0 or self._is_in_gpu):
            raise self._pasted.unexpected(line)
        # A heading has something under it. With nothing after it, the capture is cut short.
        is_empty = is_heading and next_line and _indent(next_line) <= _indent(line)
        if is_empty and label not in ("Processes", "Accounted Processes"):
            raise self._pasted.unexpected(line)
        self._check_indent(indent, line)
        self._check_heading(label)

        self._last_label_line = line
        element = self._add_element(section, label, line)
        element.text = " ".join(value.split())
        if is_heading:
            self._stack.append(_Section(indent, element, line, closed))

    def _close_sections(self, indent: int) -> Element | None:
        """Close the sections that a line with that indent is outside. Return the outermost."""
        closed = None
        while self._stack[-1].indent >= indent:
            closed = self._stack.pop().element
        return closed

    def _start_gpu(self, address: str, line: PastedLine) -> None:
        gpu = Element("gpu", address)
        self._root.children.append(gpu)
        self._stack.append(_Section(0, gpu))
        self._last_line_of_gpus.append(line)

    def _check_indent(self, indent: int, line: PastedLine) -> None:
        """Raise if a line is too deep, as when the one before it is foreign and ended a section."""
        if not self._is_in_gpu or any(section.element.tag in _LOOSE for section in self._stack):
            return
        if indent != self._stack[-1].indent + INDENT_STEP:
            raise self._pasted.unexpected(self._last_label_line or line)

    def _check_heading(self, label: str) -> None:
        """Raise if the label shows that the current heading is a foreign line.

        Such a line ends the section that it is in, and would take the rest of its values.
        """
        section = self._stack[-1]
        predecessor = section.predecessor
        if not section.heading or not predecessor or predecessor.tag == section.element.tag:
            return
        if (predecessor, labels.path_of(predecessor.tag, label)) in self._seen_paths:
            return
        belongs_here = labels.belongs_in(section.element.tag, label)
        if labels.belongs_in(predecessor.tag, label) and not belongs_here:
            raise self._pasted.unexpected(section.heading)

    def _add_element(self, section: Element, label: str, line: PastedLine) -> Element:
        """Add a label's element under a section, with any that XML has between the two."""
        path = labels.path_of(section.tag, label)
        *parent_tags, tag = path.split("/")
        may_repeat = tag == "mig_device" or section.tag in _LISTS
        if (section, path) in self._seen_paths and not may_repeat:
            raise self._pasted.error(line, f"{label} comes twice, as if two outputs were mixed")
        self._seen_paths.add((section, path))
        parent = section
        for parent_tag in parent_tags:
            if not parent.all(parent_tag):
                parent.children.append(Element(parent_tag))
            parent = parent.all(parent_tag)[0]
        element = Element(tag)
        parent.children.append(element)
        return element

    def _check_complete(self) -> None:
        """Raise unless the opening lines and every GPU are there, and each GPU is whole."""
        gpus = self._root.all("gpu")
        last_line = self._pasted.lines[-1]
        attached = self._root.value("attached_gpus") or ""
        if not (attached.isdecimal() and len(attached) < 9):
            line = self._lines[0] if gpus else last_line
            raise self._pasted.error(line, "the opening lines, to Attached GPUs, are not all here")
        for gpu, line in zip(gpus, self._last_line_of_gpus):
            self._check_gpu_complete(gpu, line)
        some_were_chosen = gpus and re.search(r"\s(-i|--id)\b", self._pasted.command)
        if len(gpus) > int(attached) or (len(gpus) < int(attached) and not some_were_chosen):
            cause = f"it ends after {len(gpus)} GPUs, and Attached GPUs says {attached}"
            fix = "give the whole output or, if -i chose them, correct that number"
            raise self._pasted.error(last_line, cause, fix)

    def _check_gpu_complete(self, gpu: Element, last_line: PastedLine) -> None:
        required = list(_ALWAYS)
        if gpu.all("gpu_recovery_action"):
            required.append(_NEWER_END)
        for label, path in required:
            if not gpu.all(path):
                cause = f"cut short: GPU {gpu.id} ends here with no {label}"
                raise self._pasted.error(last_line, cause)


def _indent(line: PastedLine) -> int:
    return len(line.text) - len(line.text.lstrip(" "))
