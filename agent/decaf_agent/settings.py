"""The agent's flags. Each has one environment variable, and the flag wins."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from decaf_agent import gates
from decaf_model.durations import parse_duration
from decaf_model.errors import DecafError, quote
from decaf_model.kinds import BOOL


@dataclasses.dataclass(frozen=True)
class Flag:
    """Empty text means the default, unless `empty_is_off`."""

    variable: str
    default: str
    help: str
    parse: Callable[[str], Any] = str
    empty_is_off: bool = False


def _flag(*args: Any, **how: Any) -> Any:
    return dataclasses.field(metadata={"flag": Flag(*args, **how)})


def _choice(*names: str, **aliases: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        name = aliases.get(text.lower(), text.lower())
        if name not in names:
            raise ValueError(f"expected one of {', '.join(filter(None, names))}, got {quote(text)}")
        return name

    return parse


def _address(text: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"(?:\[(.+)\]|([^:]*)):(\d{1,5})", text, re.ASCII)
    if text and (not found or int(found[3]) > 65535):
        raise ValueError(f"expected an address such as 127.0.0.1:9090 or :9090, got {quote(text)}")
    return (found[1] or found[2], int(found[3])) if found else None


def _timeout(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise ValueError("a time limit must be more than 0")
    return seconds


def _switch(text: str) -> bool:
    try:
        return BOOL.parse(text)
    except ValueError:
        raise ValueError(f"expected true or false, got {quote(text)}") from None


@dataclasses.dataclass(frozen=True)
class Settings:
    config: str = _flag(
        "MOKKA_AGENT_CONFIG", "", "The profile: a file or a built-in name. Required."
    )
    topology: str = _flag("MOKKA_AGENT_TOPOLOGY", "", "The topology document, which may be absent.")
    ignore_unknown_keys: bool = _flag(
        "DECAF_IGNORE_UNKNOWN_KEYS",
        "false",
        "Warn about unknown keys in those two, and go on.",
        _switch,
    )
    host_root: str = _flag(
        "MOKKA_AGENT_HOST_ROOT",
        "/host",
        "Where the host's files are; / on the host itself.",
        os.path.realpath,
    )
    health_addr: tuple[str, int] | None = _flag(
        "MOKKA_AGENT_HEALTH_ADDR",
        ":9090",
        "Where the probes listen; empty for nowhere.",
        _address,
        empty_is_off=True,
    )
    shutdown_timeout: float = _flag(
        "MOKKA_AGENT_SHUTDOWN_TIMEOUT", "30s", "How long teardown may take.", _timeout
    )
    resync_interval: float = _flag(
        "MOKKA_AGENT_RESYNC_INTERVAL",
        "1m",
        "How often to check and mend every file; 0 for never.",
        parse_duration,
    )
    staging_lock_path: str = _flag(
        "MOKKA_AGENT_STAGING_LOCK_PATH", "", "A file to lock while staging or tearing down."
    )
    feature_gates: frozenset[str] = _flag(
        "MOKKA_FEATURE_GATES", "", "Name=true|false pairs, between commas.", gates.parse
    )
    log_level: str = _flag(
        "MOKKA_LOG_LEVEL",
        "info",
        "debug, info, warn or error.",
        _choice("debug", "info", "warn", "error", warning="warn"),
    )
    log_format: str = _flag("MOKKA_LOG_FORMAT", "json", "json or plain.", _choice("json", "plain"))
    kernel_log: str = _flag(
        "MOCK_NVML_KMSG",
        "/dev/kmsg",
        "An existing file to announce Xids in; empty for none.",
        empty_is_off=True,
    )
    nvidia_smi: str = _flag(
        "DECAF_NVIDIA_SMI", "", "NVIDIA's nvidia-smi, to stage in place of Decaf's."
    )


FLAGS: dict[str, Flag] = {
    field.name: field.metadata["flag"] for field in dataclasses.fields(Settings)
}


def option_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def read(given: Mapping[str, str | None], environ: Mapping[str, str]) -> Settings:
    values = {}
    for name, flag in FLAGS.items():
        text, source = given.get(name), option_name(name)
        if text is None and flag.variable in environ:
            text, source = environ[flag.variable], flag.variable
        if text is None or not (text or flag.empty_is_off):
            text = flag.default
        try:
            values[name] = flag.parse(text)
        except ValueError as error:
            raise DecafError(str(error), source) from None
    if not values["config"]:
        raise DecafError("--config is required")
    return Settings(**values)
