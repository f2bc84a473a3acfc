"""The keys of a fault's definition, each with the values that it takes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from decaf_model.base.document import Item
from decaf_model.base.durations import DURATION, LENGTH, parse_duration
from decaf_model.base.errors import nearest
from decaf_model.base.kinds import BOOL, Enum, Float, Int, Kind, Reader, Text, Version
from decaf_model.base.schema import Anything, Block, Field, List, join
from decaf_model.base.tree import Tree
from decaf_model.faults import option_format, printk, rules, templates
from decaf_model.faults.needs import NEEDS
from decaf_model.node import definition, drivers, fault_options
from decaf_model.node.gpu import top_of
from decaf_model.spec import aer, cuda_errors, enums
from decaf_model.spec.overrides import IDENTITY_PATHS, LAYER

MAX_STAGES, MAX_VARIANTS, MAX_RECORDS, MAX_FIELDS = 16, 8, 32, 64
MAX_STALL = "1h"
_LARGE = 1_000_000_000
# Device keys that are no readings, with what to write in their place.
_NOT_READINGS = {
    "failure": "use errors",
    "nvlink_error": "use errors.nvlink_errors_per_second",
    "recovery_action": "use the key recovery_action",
    "processes": "use kills",
    "mig": "a fault cannot change MIG",
    "draining": "a fault cannot drain a GPU",
}


def _enum(names: Iterable[str]) -> Enum:
    return Enum.of(" ".join(names))


def child_of(item: Item, key: str) -> Item:
    """Return the value of a key, for the line of an error, or the block itself if it has none."""
    return item.value.get(key, item) if isinstance(item.value, dict) else item


class _Keys(Block):
    """A block in which null is a mistake, as it would look as if it took something away."""

    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        keys = super().read(item, path, reader)
        for key, value in keys.items():
            if value is None:
                cause = f"no value; give {self.keys[key].kind.expects}, or delete the key"
                raise reader.error(child_of(item, key), join(path, key), cause)
        return keys


class _Template(Text):
    """One line of a kernel record. Its spaces are kept, as it is given word for word."""

    def __init__(self) -> None:
        super().__init__(templates.MAX_TEXT_BYTES)

    def read(self, item: Item, path: str, reader: Reader) -> str:
        super().read(item, path, reader)
        text = str(item.value).removesuffix("\n")  # YAML's | and > end with one.
        try:
            self.parse(text)
        except ValueError:
            raise self.mismatch(item, path, reader) from None
        if not text.strip():
            raise reader.error(item, path, "the text is empty")
        if templates.has_priority(text):
            raise reader.error(item, path, "the kernel would take that start for a priority")
        options = dict.fromkeys((reference[1:-1] for reference in reader.references), "")
        mistake = templates.mistake_in(fault_options.filled(text, options))
        if mistake:
            raise reader.error(item, path, mistake)
        return text


_TEMPLATE = _Template()


class _Drivers(Kind):
    """The versions of the driver that log something. They are kept as a list of ranges."""

    expects = "`from`, `before` or both, as in {from: 570}, or a list of such ranges"
    _version = Text(31, r"\d+(\.\d+){0,3}", "a driver version such as 570 or 580.105.08")
    _range = _Keys(Field("from", _version), Field("before", _version))
    _ranges = List(_range, 8)

    def read(self, item: Item, path: str, reader: Reader) -> list[Tree]:
        if not item.value or not isinstance(item.value, (dict, list)):
            raise self.mismatch(item, path, reader)
        if isinstance(item.value, dict):
            ranges = [self._range.read(item, path, reader)]
        else:
            ranges = self._ranges.read(item, path, reader)
        for versions in drivers.ranges_of(ranges):
            if not versions.has(versions.first or "0"):
                raise reader.error(item, path, "no version is in it; `before` must be the later")
        return ranges

    def schema(self) -> Tree:
        return {"anyOf": [self._range.schema(), self._ranges.schema()]}


_DRIVERS = Field("drivers", _Drivers(), "Only these versions of the loaded driver log it")


class _Record(Kind):
    """A kernel record: one line, or the driver's own form with several."""

    expects = "one line of text, or `lines` for one record of several lines"
    _several = _Keys(
        Field("lines", List(_TEMPLATE, 16), required=True),
        Field("level", _enum(printk.LEVELS), default=printk.DEFAULT_LEVEL),
        _DRIVERS,
    )

    def read(self, item: Item, path: str, reader: Reader) -> str | Tree:
        if isinstance(item.value, str) and "\n" not in item.value.removesuffix("\n"):
            return _TEMPLATE.read(item, path, reader)
        if not isinstance(item.value, dict):
            raise self.mismatch(item, path, reader)
        if "lines" not in item.value:
            raise reader.error(item, path, f"expected {self.expects}; quote a text that has ': '")
        record = self._several.read(item, path, reader)
        size = len("\n".join(record["lines"]).encode())
        if not 0 < size <= templates.MAX_TEXT_BYTES:
            cause = f"a record has 1 to {templates.MAX_TEXT_BYTES} bytes, and this has {size}"
            raise reader.error(item, path, cause)
        for line in record["lines"][1:]:
            # In a file, nothing else would tell such a line from a record of its own.
            if not line.startswith("NVRM: ") or "Xid" in line:
                cause = "each further line starts with 'NVRM: ' and is no Xid; or list it by itself"
                raise reader.error(item, join(path, "lines"), cause)
        return record

    def schema(self) -> Tree:
        return {"anyOf": [_TEMPLATE.schema(), self._several.schema()]}


class _ByPath(Kind):
    """Values for device fields, whose keys are dotted or nested. They are kept by dotted path."""

    def read(self, item: Item, path: str, reader: Reader) -> Tree:
        if not isinstance(item.value, dict):
            raise self.mismatch(item, path, reader)
        values: Tree = {}
        for field_path, child in self._leaves(item.value, ""):
            where = join(path, field_path)
            if field_path in values:
                raise reader.error(child, where, "given twice; keep one")
            values[field_path] = self.read_value(field_path, child, where, reader)
        if len(values) > MAX_FIELDS:
            raise reader.error(item, path, f"{len(values)} fields; the limit is {MAX_FIELDS}")
        return values

    def _leaves(self, items: dict[str, Item], prefix: str) -> Iterable[tuple[str, Item]]:
        for key, child in items.items():
            field = LAYER.find(join(prefix, key))
            is_block = field and isinstance(field.kind, Block)
            if is_block and isinstance(child.value, dict) and child.value:
                yield from self._leaves(child.value, join(prefix, key))
            else:
                yield join(prefix, key), child

    def read_value(self, field_path: str, item: Item, where: str, reader: Reader) -> Any:
        raise NotImplementedError


class _Counters(_ByPath):
    expects = "a block of counter.path: how much to add"
    _amount = Field("", Int(-_LARGE, _LARGE), required=True)

    def read_value(self, field_path: str, item: Item, where: str, reader: Reader) -> Any:
        if field_path not in rules.COUNTERS:
            hint = nearest(field_path, rules.COUNTERS)
            raise reader.error(item, where, f"not a counter of errors; the nearest is '{hint}'")
        return self._amount.read(item, where, reader)

    def schema(self) -> Tree:
        return {"type": "object", "maxProperties": MAX_FIELDS}


_SCALED = (
    Field("from", Text(100), "The field to start from. Itself if absent"),
    Field("percent", Int(0, 10_000), "So much of that, and never less than 1", default=100),
    Field("add", Int(-_LARGE, _LARGE), "And then so much more", default=0),
)
_OPTIONAL = Field("optional", BOOL, "Leave it out on a GPU that lacks it", default=False)
READING_KEYS = (*_SCALED, Field("value", Anything(), "In place of those three"), _OPTIONAL)


class _Readings(_ByPath):
    expects = "a block of field.path: value"

    def read_value(self, field_path: str, item: Item, where: str, reader: Reader) -> Any:
        field = self._field(field_path, item, where, reader)
        if not isinstance(item.value, dict):
            return field.read(item, where, reader)
        if isinstance(field.kind, Block):
            raise reader.error(item, where, "the block is empty; give its keys, or null")
        if "value" in item.value:
            value = Field("value", field.kind, reading=field.reading)
            return _Keys(value, _OPTIONAL).read(item, where, reader)
        keys = _Keys(*_SCALED, _OPTIONAL).read(item, where, reader)
        if not keys.keys() - {"optional"}:
            raise reader.error(item, where, "give value, or any of from, percent and add")
        source = LAYER.find(keys.get("from", field_path))
        if not source:
            hint = nearest(keys["from"], (row.path for row in LAYER.fields))
            raise reader.error(item, join(where, "from"), f"no such field; the nearest is '{hint}'")
        if not isinstance(field.kind, Int) or not isinstance(source.kind, Int):
            raise reader.error(item, where, "from, percent and add are for whole numbers")
        return keys

    def _field(self, field_path: str, item: Item, where: str, reader: Reader) -> Field:
        if top_of(field_path) in _NOT_READINGS:
            raise reader.error(item, where, f"not a reading; {_NOT_READINGS[top_of(field_path)]}")
        for identity in IDENTITY_PATHS:
            if f"{identity}.".startswith(f"{field_path}."):
                raise reader.error(item, where, "it identifies the GPU, so no fault can change it")
        field = LAYER.find(field_path)
        if not field:
            hint = nearest(field_path, (row.path for row in LAYER.fields))
            raise reader.error(item, where, f"unknown key; the nearest valid key is '{hint}'")
        if not field.reported:
            raise reader.error(item, where, "no NVML call reports it")
        return field

    def schema(self) -> Tree:
        return {"type": "object", "maxProperties": MAX_FIELDS}


class _Stall(Kind):
    expects = f"a duration up to {MAX_STALL}, such as 6s"

    def parse(self, text: str) -> str:
        duration = DURATION.parse(text)
        if parse_duration(duration) > parse_duration(MAX_STALL):
            raise ValueError
        return duration


class _CudaError(Int):
    """The code of a CUDA error, or 0 for none."""

    def __init__(self) -> None:
        super().__init__(0, max(cuda_errors.ERRORS))
        self.expects = f"0, or one of the CUDA errors {', '.join(map(str, cuda_errors.ERRORS))}"

    def parse(self, text: str) -> int:
        code = super().parse(text)
        if code and code not in cuda_errors.ERRORS:
            raise ValueError
        return code


_CUDA_ERROR = _CudaError()
_FACTOR = Float(0.001, 1)
_WORK = _Keys(
    Field("at_start", _CUDA_ERROR, "What new work gets while the fault lasts"),
    Field("in_run", _CUDA_ERROR, "What running work gets. With `kills`, 719 if absent"),
    Field("for_peers", _CUDA_ERROR, "What ranks get that reach that work over NVLink"),
    Field("hangs", BOOL, "Work on the GPU stands still while the fault lasts"),
    Field("wrong_values_per_second", Float(0, _LARGE), "Results are wrong, with no error"),
    Field("compute_factor", _FACTOR, "The share of its compute and memory rates that is left"),
    Field("nvlink_factor", _FACTOR, "The same for its NVLinks"),
    Field("ib_factor", _FACTOR, "The same for the adapter. For `affects: infiniband`"),
)
_XID = _Keys(
    Field("code", rules.CODE, required=True),
    Field("text", _TEMPLATE, "What follows `NVRM: Xid (PCI:ADDRESS): CODE, `", required=True),
    Field("names_process", BOOL, "`pid=PID, name=NAME, ` comes first if a process runs"),
    Field("only_with_process", BOOL, "It is left out if none runs"),
    _DRIVERS,
)
_ERRORS = _Keys(
    Field("gpu_lost", BOOL, "Calls give GPU_IS_LOST, and lspci shows (rev ff)"),
    Field("gpu_missing", BOOL, "It is lost, NVML does not list it, and it has no driver"),
    Field("gpu_init_fails", BOOL, "NVML does not list it, but it keeps its driver"),
    Field("calls_hang", BOOL, "Calls on it block"),
    Field("stall", _Stall(), "Each live reading takes this long"),
    Field("reset_required", BOOL, "Live readings give RESET_REQUIRED"),
    Field("no_new_processes", BOOL, "No process starts on it"),
    Field("fan_unreadable", BOOL, "The fan speed gives UNKNOWN"),
    Field("power_unreadable", BOOL, "The power draw gives UNKNOWN"),
    Field("pcie_replays_per_second", Int(0, _LARGE), "The replay counter climbs"),
    Field("pcie_acs_on", BOOL, "ACS is on in the bridges above it and its adapters"),
    Field("nvlink_down", BOOL, "The link is inactive. For `affects: nvlink`, and for peers"),
    Field("nvlink_errors_per_second", Int(0, _LARGE), "The link's errors climb. Likewise"),
    Field("ib_port_down", BOOL, "The port is down. For `affects: infiniband`"),
    Field("ib_port_flaps", BOOL, "It is down for 3 s of every 8. Likewise"),
    Field("ib_rate_degraded", BOOL, "It runs on one lane of its four. Likewise"),
    Field("ib_port_errors", BOOL, "100 symbol and 10 receive errors a second. Likewise"),
    Field("ib_adapter_missing", BOOL, "The adapter is gone from the PCI bus. Likewise"),
    Field("ib_pcie_narrow", BOOL, "It has 8 PCIe lanes of its 16. Likewise"),
    Field("ib_issm_missing", BOOL, "It has no `issm` device. Likewise"),
    Field("fabric_manager_down", BOOL, "The fabric manager ends. For `affects: node`"),
    Field("fabric_manager_mismatch", BOOL, "It ends, and is of another version. Likewise"),
    Field("driver_not_loaded", BOOL, "Init gives DRIVER_NOT_LOADED, and the modules go. Likewise"),
    Field("version_mismatch", BOOL, "Init gives LIB_RM_VERSION_MISMATCH. Likewise"),
)
_AER_ERROR = _Keys(
    Field(
        "error",
        Text(20, "|".join([*aer.CORRECTABLE, *aer.UNCORRECTABLE]), "a name such as BadTLP or SDES"),
        "As the kernel's `aer_dev_*` files name it",
        required=True,
    ),
    Field("times", Int(1, _LARGE), "How much its counter rises", default=1),
    Field("at", _enum((aer.AT_GPU, aer.AT_BRIDGE)), "Which of them reports it", default=aer.AT_GPU),
)
_RECORDS = List(_Record(), MAX_RECORDS)
_KILLS = _enum((definition.NOBODY, definition.CULPRIT, definition.EVERYONE))
# What can happen to the GPU that has the fault, and also to its peers.
EFFECTS = (
    Field("xids", List(_XID, 16), "Logged in this order, each with its event"),
    Field("log", _RECORDS, "Other kernel records, word for word. They follow the first Xid"),
    Field("events", List(_enum(definition.EVENTS), 8, loose=True), "Further NVML events"),
    Field("kills", _KILLS, "Whose real processes end", default=definition.NOBODY),
    Field(
        "recovery_action",
        List(enums.RECOVERY_ACTION, 4, loose=True),
        "What the driver asks for. It goes through a list in order, and the last holds",
    ),
    Field("errors", _ERRORS, "What calls meet, and what goes on going wrong"),
    Field("readings", _Readings(), "Device keys, as `set` takes them, or scaled ones"),
    Field("work", _WORK, "What Decaf's tests and jobs meet on the GPU"),
)
PEERS = _Keys(
    Field(
        "gpus",
        _enum(("others", "nvlink", "all")),
        "The node's other GPUs, those that share an NVLink or its switch, or all with this one",
        required=True,
    ),
    Field("when", _enum(("always", "under_load")), "Or once the GPU computes", default="always"),
    *EFFECTS,
)
OWN_EFFECTS = (
    Field("counters", _Counters(), "Added to the GPU's own. All but volatile ones outlast a cure"),
    Field("aer", List(_AER_ERROR, 16), "PCIe errors, counted in sysfs while the fault lasts"),
    Field("log_on_init", _RECORDS, "Logged for each new NVML client"),
    Field("peers", PEERS, "What it does to other GPUs"),
)
STAGE = _Keys(
    Field("after", LENGTH, "From the fault's start", required=True), *EFFECTS, *OWN_EFFECTS
)
STAGES = Field("stages", List(STAGE, MAX_STAGES), "What happens later")
VARIANT = _Keys(
    Field("architectures", List(enums.ARCHITECTURE, 16, loose=True), required=True),
    Field(
        "refuse",
        Text(500, r".+", "one line of text, up to 500 bytes"),
        "Why such a GPU cannot have the fault",
    ),
    *EFFECTS,
    *OWN_EFFECTS,
    STAGES,
)
_FAIL_MODES = _enum(mode for mode in enums.FAILURE_MODE.codes if mode != "healthy")
DEFINITION = _Keys(
    Field("version", Version(1), default=1),
    Field("name", rules.NAME, "As `fault add` takes it", required=True),
    Field("description", Text(500), "For `fault list`"),
    Field(
        "affects",
        _enum(definition.PLACES_OF),
        "With `nvlink` it takes `--link`, with `infiniband` `--hca`, and with `process` a MIG"
        " instance. With `node` it needs no `--gpu`",
        default="gpu",
    ),
    Field(
        "part",
        _enum(definition.PARTS),
        "Whose replacement ends it. If absent, `adapter` for `affects: infiniband`, `host` for"
        " `affects: node`, and else `gpu`",
    ),
    Field("needs", List(_enum(NEEDS), 16, loose=True), "A GPU without these cannot have it"),
    Field("cure", rules.CURE, "The least step that ends it", required=True),
    Field("survives_reload", BOOL, "A reload does not stand in for `gpu-reset`", default=False),
    Field("fail_modes", List(_FAIL_MODES, 3, loose=True), "The modes of `fail` that stand for it"),
    option_format.OPTIONS,
    *EFFECTS,
    *OWN_EFFECTS,
    STAGES,
    Field("variants", List(VARIANT, MAX_VARIANTS), "Keys that replace these on some GPUs"),
)
