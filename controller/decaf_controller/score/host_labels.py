"""From a name or an address in an alert's label to a host of the inventory."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TypeVar

from decaf_model.base.errors import DecafError, quote

# In any letter case, and the surest first.
HOST_LABELS = ("hostname", "node", "nodename", "kubernetes_node", "host", "instance")
_ADDRESS = re.compile(r"(?:\w+://)?(?:\[(.+)\]|([^:/]+))(?::\d+)?(?:/.*)?")
_Key = TypeVar("_Key", bound=Hashable)


def owners(pairs: Iterable[tuple[_Key, str]]) -> dict[_Key, str | None]:
    """Return the host that has each key, or None for a key that several hosts have."""
    hosts: dict[_Key, str | None] = {}
    for key, host in pairs:
        hosts[key] = host if hosts.get(key, host) == host else None
    return hosts


def _bare(address: str) -> str:
    """Return it in lower case, with no scheme, port or path."""
    match = _ADDRESS.fullmatch(address.lower())
    return (match[1] or match[2]).rstrip(".") if match else address.lower()


def _short(name: str) -> str:
    return name if name.replace(".", "").isdigit() else name.partition(".")[0]


def _same_domain(name: str, other: str) -> bool:
    """gpu-1.lab is gpu-1.lab.example, but gpu-1.prod.example is not."""
    return f"{name}.".startswith(f"{other}.") or f"{other}.".startswith(f"{name}.")


class HostNames:
    def __init__(self, aliases: Mapping[str, Collection[str]], mapped: Mapping[str, str]) -> None:
        """`aliases` has every host with its other names. `mapped` is the scorecard's `hosts`."""
        own_names = [(host.lower(), host) for host in aliases]
        other_names = [(name.lower(), host) for host in aliases for name in aliases[host]]
        self._exact = {**owners(other_names), **owners(own_names)}
        self._exact.update((value.lower(), host) for value, host in mapped.items())
        self._by_short = owners((_short(name), host) for name, host in own_names + other_names)
        self._qualified: dict[str, list[tuple[str, str]]] = {}
        for name, host in self._exact.items():
            if host and _short(name) != name:
                self._qualified.setdefault(_short(name), []).append((name, host))
        self._assumed: dict[str, str] = {}  # For a host with no domain, the name that alerts use.
        self.find = functools.cache(self._find)
        self.is_namesake = functools.cache(self._is_namesake)

    def _find(self, value: str) -> str | None:
        name = _bare(value)
        for key in (value.lower(), name):
            if key in self._exact:
                return self._exact[key]
        short = _short(name)
        if short == name:
            return self._by_short.get(name)
        if short in self._qualified:
            hosts = {host for known, host in self._qualified[short] if _same_domain(name, known)}
            return hosts.pop() if len(hosts) == 1 else None
        host = self._exact.get(short)
        if host and not _same_domain(name, self._assumed.setdefault(host, name)):
            raise DecafError(
                f"alerts come from {quote(self._assumed[host])} and {quote(name)}, and either could"
                f" be {host}; in a scorecard, give `hosts` and ignore_other_hosts"
            )
        return host

    def _is_namesake(self, value: str) -> bool:
        """Return whether the value has a host's short name in another domain."""
        name = _bare(value)
        return _short(name) != name and _short(name) in self._qualified and not self.find(value)
