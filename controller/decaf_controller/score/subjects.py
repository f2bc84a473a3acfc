"""What a name says that an alert or a fault is about. docs/scoring.md lists the words."""

from __future__ import annotations

import functools
import re

ACCESS = "access"
DRIVER = "driver"
XID = "xid"
PCIE = "pcie"
NVLINK = "nvlink"
INFINIBAND = "infiniband"
CLOCKS = "clocks"
HEAT = "heat"
POWER = "power"
LOAD = "load"
HOST = "host"  # Parts of a machine that no GPU fault touches.

_WORDS = {
    "memory": "ecc|dbe|sbe|(un)?correct(able|ed)|(un)?contained|[sd]ram|hbm|remap.*?|rows?"
    "|retire.*?|bit errors?|mem(ory)? (errors?|faults?|fail.*?)",
    HEAT: "hot|heat|overheat.*?|temp|temperature|thermal|cooling",
    POWER: "power|braked?",
    CLOCKS: "clocks?|throttl.*?|slowdown",
    "fan": "fans?",
    "inforom": "info ?rom",
    PCIE: "pci ?e?|pc ie|aer",
    NVLINK: "nv ?links?|nv ?switch(es)?|s ?xids?|fabric|fabricmanager|imex",
    INFINIBAND: "ib|infini ?band|rdma|hca|mlx|mellanox",
    XID: "xids?",
    DRIVER: "driver|gsp|firmware|mismatch|modules?|persistenced",
    ACCESS: "fallen|fell|bus|lost|missing|absent|unreadable|unreachable|unresponsive|hang|hung"
    "|stall.*?|stuck|timeout|exporter|scrape|(instance|target|host|node) down",
    LOAD: "util|utili[sz]ation|underutili[sz]ed|usage|used|idle|busy|full",
    HOST: "disks?|filesystem|inodes?|cpus?|swap|ntp|certs?|certificates?|dns|backups?",
}
_PATTERNS = {subject: re.compile(rf"\b(?:{words})\b") for subject, words in _WORDS.items()}
_OF_GPUS = re.compile(
    r"\b(?:gpu.*?|nvidia|dcgm.*?|nvml|cuda|s? ?xids?|nv ?links?|nv ?switch(es)?|fabric ?manager"
    r"|imex|gsp)\b"
)
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
EVERY_GPU_SUBJECT = frozenset(_WORDS) - {LOAD, HOST, INFINIBAND}


@functools.lru_cache(4096)
def _words_in(name: str) -> str:
    """Return `GPUTooHot` or `gpu_too_hot` as "gpu too hot"."""
    return " ".join(_WORD.findall(name)).lower()


def named_by(name: str) -> frozenset[str]:
    """Return the subjects that a name has words for. `GpuUnhealthy` has none."""
    words = _words_in(name)
    return frozenset(subject for subject, pattern in _PATTERNS.items() if pattern.search(words))


def speaks_of_gpus(name: str) -> bool:
    return bool(_OF_GPUS.search(_words_in(name)))


def xid_in(name: str) -> int | None:
    """Return the code in a name such as `GpuXid79`, if it has exactly one."""
    match = re.search(r"(?<!\bs )\bxid ([0-9]{1,3})\b(?!.*[0-9])", _words_in(name))
    return int(match[1]) if match else None
