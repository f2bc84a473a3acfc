"""The parameters of NVIDIA's modules, and how the kernel reads a module's options."""

from __future__ import annotations

import errno
import functools
import os
import re
from typing import NamedTuple

from decaf_model.base import files
from decaf_model.faults import printk
from decaf_model.node.lifecycle import CORE

TABLE = f"{os.path.dirname(__file__)}/module_parameters.txt"
FOR_EVERY_MODULE = ("async_probe", "dyndbg")
RANGES = {"int": range(-(2**31), 2**31), "uint": range(2**32), "ulong": range(2**64)}
MAX_TEXT_LENGTH = 1024
NO_TEXT = "(null)"
# /proc/driver/nvidia/params has one parameter under another name, and lacks some.
PROC_NAMES = {"NVreg_RestrictProfilingToAdminUsers": "RmProfilingAdminOnly"}
NOT_IN_PROC = (
    "NVreg_EnableNonblockingOpen",
    "NVreg_RegisterPlatformDeviceDriver",
    "NVreg_RmNvlinkBandwidth",
    "NvSwitchBlacklist",
    "NvSwitchRegDwords",
)


class Parameter(NamedTuple):
    """`default` is as sysfs prints it. With `mode` 0, sysfs has no file for it."""

    kind: str
    mode: int
    default: str


class LoadParameters(NamedTuple):
    """What the kernel makes of a module's options.

    values:   every parameter's, as sysfs prints it.
    warnings: its lines about unknown parameters.
    errors:   its lines about bad values. With any, the load fails with `error_number`.
    """

    values: dict[str, str]
    warnings: list[str]
    errors: list[str]
    error_number: int


@functools.cache
def parameters_of(module: str) -> dict[str, Parameter]:
    """Return a module's parameters by name."""
    parameters = {}
    for line in files.read_bytes(TABLE).decode().splitlines():
        if line.startswith(f"{module} "):
            _, name, kind, mode, default = line.split()
            parameters[name] = Parameter(kind, int(mode, 8), default)
    return parameters


def split_words(text: str) -> list[str]:
    """Split at white space outside double quotes, and keep the quotes."""
    return re.findall(r'(?:"[^"]*(?:"|$)|[^\s"])+', text, re.ASCII)


@functools.lru_cache(maxsize=16)
def read_options(module: str, options: str) -> LoadParameters:
    """Apply options in order, so that the last one of a name wins."""
    parameters = parameters_of(module)
    values = {name: parameter.default for name, parameter in parameters.items()}
    warnings, errors = [], []
    error_number = 0
    for word in split_words(options):
        spelling, text = _name_and_text(word)
        name = spelling.replace("-", "_")
        if name in parameters:
            try:
                values[name] = _value_of(parameters[name].kind, text)
            except OSError as error:
                error_number = error.errno or errno.EINVAL
                verdict = "too large" if error_number == errno.ENOSPC else "invalid"
                line = f"{module}: `{text or ''}' {verdict} for parameter `{spelling}'"
                errors.append(printk.at_level("err", line))
        elif name not in FOR_EVERY_MODULE:
            warnings.append(f"{module}: unknown parameter '{spelling}' ignored")
    return LoadParameters(values, warnings, errors, error_number)


def proc_params(options: str) -> str:
    """Return /proc/driver/nvidia/params, for a driver that was loaded with these options."""
    values = read_options(CORE, options).values
    lines = []
    for name, parameter in parameters_of(CORE).items():
        if name in NOT_IN_PROC:
            continue
        label = PROC_NAMES.get(name, name.removeprefix("NVreg_"))
        if parameter.kind == "int":
            lines.append(f"{label}: {int(values[name]) % 2**32}\n")
        else:
            text = "" if values[name] == NO_TEXT else values[name]
            lines.append(f'{label}: "{text}"\n')
    return "".join(lines)


def _name_and_text(word: str) -> tuple[str, str | None]:
    """Split NAME=TEXT. Quotes may stand around the text, or around the whole."""
    if word.startswith('"'):
        word = word[1:].removesuffix('"')
    name, equals, text = word.partition("=")
    if text.startswith('"'):
        text = text[1:].removesuffix('"')
    return name, text if equals else None


def _value_of(kind: str, text: str | None) -> str:
    """Return a value as sysfs prints it, or raise the kernel's error."""
    if kind == "bool":
        return _boolean("1" if text is None else text.lower())
    if text is None:
        raise OSError(errno.EINVAL, "no value")
    if kind != "charp":
        return str(_integer(kind, text))
    if len(text) > MAX_TEXT_LENGTH:
        raise OSError(errno.ENOSPC, "too long")
    return text


def _boolean(text: str) -> str:
    if text.startswith(("y", "t", "1", "on")):
        return "Y"
    if text.startswith(("n", "f", "0", "of")):
        return "N"
    raise OSError(errno.EINVAL, "not a boolean")


def _integer(kind: str, text: str) -> int:
    """Read a decimal, a hexadecimal after 0x, or an octal after 0."""
    match = re.fullmatch(r"([+-]?)(0x[0-9a-f]+|0[0-7]*|[1-9][0-9]{0,99})", text.lower())
    if not match or (match[1] == "-" and kind != "int"):
        raise OSError(errno.EINVAL, "not a number")
    is_octal = match[2].startswith("0") and "x" not in match[2]
    number = int(match[0], 8 if is_octal else 0)
    if number not in RANGES[kind]:
        raise OSError(errno.ERANGE, "out of range")
    return number
