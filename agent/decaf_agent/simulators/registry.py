"""Find the simulators, and put them in the order in which they stage and apply.

A simulator is a file of this folder, or a folder with a `simulator.py`, which alone is imported.
"""

from __future__ import annotations

from collections.abc import Collection

from decaf_agent import simulators
from decaf_agent.core import discovery
from decaf_agent.core.context import AgentContext
from decaf_agent.core.simulator import REGISTERED, Simulator
from decaf_model.base.errors import DecafError, quote


def in_order() -> list[type[Simulator]]:
    """Return every simulator, each after those that it names and otherwise by name."""
    discovery.import_all(simulators, in_folders="simulator")
    ordered: dict[str, type[Simulator]] = {}
    while len(ordered) < len(REGISTERED):
        unplaced = sorted(REGISTERED.keys() - ordered.keys())
        for name in unplaced:
            if ordered.keys() >= set(REGISTERED[name].after):
                ordered[name] = REGISTERED[name]
                break
        else:
            raise TypeError(f"`after` has an unknown name or a cycle, in {', '.join(unplaced)}")
    return list(ordered.values())


def switches() -> list[str]:
    """Return the names that --disable takes."""
    names: set[str] = set()
    for simulator in in_order():
        names.update(simulator.switches)
        if simulator.can_be_disabled:
            names.add(simulator.name)
    return sorted(names)


def check_disabled(disabled: Collection[str]) -> None:
    """Raise if --disable has a name that nothing declares."""
    known = switches()
    for name in sorted(disabled):
        if name not in known:
            raise DecafError(f"expected one of {', '.join(known)}, got {quote(name)}", "--disable")


def build(agent: AgentContext) -> list[Simulator]:
    return [simulator(agent) for simulator in in_order()]
