"""What loading a module, detaching a GPU and starting a service each do to a node.

Whether a step is allowed depends on who holds the driver, which only the agent knows.
"""

from __future__ import annotations

from collections.abc import Iterable

from decaf_model.base.clock import Now
from decaf_model.base.running import Running
from decaf_model.changes import recording, recovery, settings
from decaf_model.changes.edit import Draft, Edit
from decaf_model.node.fault import MANAGER_RESTART, RELOAD, scope_of
from decaf_model.node.lifecycle import CORE, FABRIC_MANAGER, NEEDS, PERSISTENCED, REMOVED
from decaf_model.node.node import Node
from decaf_model.spec.fields import VOLATILE

PERSISTENCE = "persistence_mode"
# The modes that the InfoROM holds. A pending one goes on waiting for a reset.
_STORED = ("ecc.mode_", "dram_encryption.mode_")


def _with(node: Node, **driver_state: object) -> Node:
    return node._replace(driver_state=node.driver_state._replace(**driver_state))  # type: ignore[arg-type]


def missing_for(node: Node, module: str | None) -> list[str]:
    """The modules to load for this one, in order."""
    if module is None or module in node.modules:
        return []
    return [*missing_for(node, NEEDS[module]), module]


def dependents(node: Node, module: str) -> list[str]:
    """The newest first, as the kernel lists them."""
    return [other for other in reversed(node.modules) if NEEDS[other] == module]


def load(node: Node, module: str, now: Now) -> Node:
    if module != CORE:
        return _with(node, modules=(*node.modules, module))
    node = recovery.after_step(node, RELOAD)
    for index in node.profile.indexes:
        node = _afresh(node, index, now)
    removed = {index: how for index, how in node.driver_state.detached.items() if how == REMOVED}
    node = _with(
        node,
        modules=(CORE,),
        version=node.driver.staged,
        detached=removed,
        crashed=(),
        registered=node.driver_state.registered and (),
    )
    return recording.record_changes(
        node._replace(history=node.history.after_driver_reload), RELOAD, now
    )


def _afresh(node: Node, index: int, now: Now) -> Node:
    """A GPU loses its volatile counts, and the settings that the driver kept for it."""
    edit, gpu = Edit(Draft(node, now), index), node.overridden(index)
    for field in VOLATILE:
        if scope_of(field.path) == "volatile" and gpu.number(field.path):
            edit.restore(field.path, field.default)
    node = node.with_overrides(node.overrides.with_layer(index, edit.layer))
    stored = (*_STORED, *["mig.mode_"] * (gpu.text("architecture") == "ampere"))
    kept = {x: each for x, each in node.settings_of(index).values.items() if x.startswith(stored)}
    return _with_persistence(settings.with_settings(node, index, kept, None), [index], is_on=False)


def unload(node: Node, module: str) -> Node:
    return _with(node, modules=tuple(other for other in node.modules if other != module))


def detach(node: Node, index: int, how: str) -> Node:
    """It is no longer draining or persistent when it comes back."""
    own = node.settings_of(index)
    values = {path: value for path, value in own.values.items() if path != "draining"}
    node = settings.with_settings(node, index, values, own.layout)
    driver_state = node.driver_state.unregistered(index)._replace(
        detached={**node.driver_state.detached, index: how}
    )
    return _with_persistence(node._replace(driver_state=driver_state), [index], is_on=False)


def attach(node: Node, index: int) -> Node:
    return _with(
        node, detached={n: how for n, how in node.driver_state.detached.items() if n != index}
    )


def is_persistent(node: Node, index: int) -> bool:
    return node.as_set(index).is_enabled(PERSISTENCE) and node.is_bound(index)


def _with_persistence(node: Node, indexes: Iterable[int], *, is_on: bool) -> Node:
    for index in indexes:
        own, gpu = node.settings_of(index), node.overridden(index)
        values = {path: value for path, value in own.values.items() if path != PERSISTENCE}
        if gpu.text(PERSISTENCE) and gpu.is_enabled(PERSISTENCE) != is_on:
            values[PERSISTENCE] = int(is_on)
        node = settings.with_settings(node, index, values, own.layout)
    return node


def _without(node: Node, unit: str) -> Node:
    services = {x: each for x, each in node.driver_state.services.items() if x != unit}
    return _with(
        node, services=services, crashed=tuple(x for x in node.driver_state.crashed if x != unit)
    )


def start(node: Node, unit: str, running: Running, now: Now, *, persistent: bool) -> Node:
    node = _with(_without(node, unit), services={**node.driver_state.services, unit: running})
    if unit == PERSISTENCED:
        return _with_persistence(
            node, filter(node.is_bound, node.profile.indexes), is_on=persistent
        )
    node = recovery.after_step(node, MANAGER_RESTART)
    return recording.record_changes(_with(node, registered=None), MANAGER_RESTART, now)


def stop(node: Node, unit: str) -> Node:
    """GPUs that have joined the fabric stay in it."""
    node = _without(node, unit)
    if unit == PERSISTENCED:
        return _with_persistence(node, node.profile.indexes, is_on=False)
    return _with(
        node, registered=tuple(filter(node.driver_state.is_registered, node.profile.indexes))
    )


def is_ended_by_a_fault(node: Node, unit: str) -> bool:
    symptoms = node.symptoms
    return symptoms.no_driver or (unit == FABRIC_MANAGER and symptoms.no_fabric_manager)


def crash(node: Node, unit: str) -> Node:
    """Persistence mode stays, so that taking the fault away leaves the node as it was."""
    stopped = stop(node, unit) if unit == FABRIC_MANAGER else _without(node, unit)
    return _with(stopped, crashed=(*node.driver_state.crashed, unit))
