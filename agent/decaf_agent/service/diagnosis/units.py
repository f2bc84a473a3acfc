"""The check of the driver's units, and of those that Decaf's roles add."""

from __future__ import annotations

from collections.abc import Iterator

from decaf_agent.commands import registry
from decaf_agent.service.diagnosis.base import FAIL, OK, SKIPPED, WARN, Patient, Verdict
from decaf_agent.simulators import services
from decaf_model.node.node import Node

ROLES_UNITS = "decaf-*.service"
PROPERTIES = "Id,LoadState,ActiveState,SubState,Result"


def units(patient: Patient) -> Iterator[Verdict]:
    """A unit that has failed is a broken install, unless an injected fault explains it."""
    node = patient.store.published()
    if not patient.has_systemd or not patient.agent or not node:
        yield Verdict(SKIPPED, "no agent is running under systemd")
        return
    names = [] if patient.why_not("services") else services.units_of(node.profile)
    verdicts, running = [], []
    for state in _states(patient, [*(f"{name}.service" for name in names), ROLES_UNITS]):
        unit = state["Id"].removesuffix(".service")
        if state["ActiveState"] == "active":
            running.append(unit)
        elif state["LoadState"] != "not-found":
            verdicts.append(_not_running(node, unit, state))
    well = Verdict(OK, f"running: {', '.join(running)}")
    yield from verdicts or [well if running else Verdict(SKIPPED, "this node has none")]


def _states(patient: Patient, patterns: list[str]) -> list[dict[str, str]]:
    shown = patient.commands.run("systemctl", "show", f"--property={PROPERTIES}", *patterns)
    states = []
    for block in filter(None, shown.strip().split("\n\n")):
        states.append(dict(line.split("=", 1) for line in block.splitlines()))
    return states


def _not_running(node: Node, unit: str, state: dict[str, str]) -> Verdict:
    if unit in registry.daemons() and not services.can_start(node, unit):
        text = f"{unit} is down, as a fault or a staged upgrade keeps it from running"
        return Verdict(WARN, text, "`nvml-mock-ctl reset` heals the node")
    fix = f"run `systemctl restart {unit}`; `journalctl -u {unit}` says why it ended"
    if state["ActiveState"] == "failed" or state["SubState"] == "auto-restart":
        return Verdict(FAIL, f"{unit} has failed ({state['Result']}), for no injected fault", fix)
    return Verdict(WARN, f"{unit} is {state['ActiveState']}", fix)
