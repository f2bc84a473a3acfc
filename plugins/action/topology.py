# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Build the fleet's topology document from its hosts' variables, or check a given one.

The InfiniBand fabric document comes from the same walk over the inventory.
"""

from __future__ import annotations

import uuid
from collections.abc import Mapping

from ansible.module_utils.parsing.convert_bool import boolean

from ..module_utils._host import TaskError
from ..plugin_utils._action import Action, Result
from ..plugin_utils._agent import failing_plainly, topology_in, topology_of

# isort: split
from decaf_model.base import document
from decaf_model.spec.infiniband import fabric

PLACEMENT = (
    "node_agent_domain",
    "node_agent_domain_uuid",
    "node_agent_clique",
    "node_agent_ib_mode",
)


class ActionModule(Action):
    _requires_connection = False
    argument_spec = {"src": {"type": "str"}}

    def act(self, args: Result, task_vars: Result) -> Result:
        self._refuse_play_variables(task_vars)
        hosts = {name: task_vars["hostvars"][name] for name in sorted(task_vars["hostvars"])}
        with failing_plainly():
            nodes = [_ib_node(*x) for x in hosts.items() if _has_infiniband(x[1])]
            members = fabric.read(document.wrap({"nodes": nodes}), "the inventory's InfiniBand")
        if args["src"]:
            text = topology_in(self.find(args["src"]), self._display.warning)
        else:
            built = document.wrap({"version": 1, "domains": _domains(hosts)})
            text = topology_of(built, "the inventory's topology")
        infiniband = document.dump({"version": 1, "nodes": list(members.values())})
        return {"changed": False, "text": text, "infiniband": infiniband}

    def _refuse_play_variables(self, task_vars: Result) -> None:
        """Fail if the play places its host elsewhere than the inventory does."""
        host = task_vars["inventory_hostname"]
        inventory = task_vars["hostvars"][host]
        defaults = dict.fromkeys(PLACEMENT, "")
        if inventory.get("node_agent_domain"):
            defaults["node_agent_node_name"] = host
        for name, default in defaults.items():
            in_play = self._templar.template(task_vars.get(name, default))
            if _as_text(in_play) != _as_text(inventory.get(name, default)):
                raise TaskError(f"{name} is set for the play alone; set it in the inventory")


def _as_text(value: object) -> str:
    """Return a value as text, which is empty for each way to say that there is none."""
    return "" if value is None or value is False or value == "off" else str(value)


def _has_infiniband(own: Result) -> bool:
    return str(own.get("node_agent_ib_mode") or "off").lower() != "off"


def _ib_node(host: str, own: Result) -> Result:
    return {
        "name": own.get("node_agent_node_name", host),
        "address": own.get("node_agent_ib_address") or own.get("ansible_host", host),
        "port": own.get("node_agent_ib_port"),
        "slot": own.get("node_agent_ib_slot") or None,
        "relay": None if _has_relay(own) else False,
    }


def _has_relay(variables: Result) -> bool:
    is_full = str(variables["node_agent_ib_mode"]).strip().lower() == "full"
    return bool(boolean(variables.get("node_agent_ib_fabric", is_full), strict=False))


def _domains(hostvars: Mapping[str, Result]) -> list[Result]:
    uuids: dict[str, str] = {}
    nodes: dict[str, dict[str, list[str]]] = {}
    for host, own in hostvars.items():
        name, clique = own.get("node_agent_domain"), own.get("node_agent_clique")
        if name in (None, ""):
            if clique not in (None, ""):
                raise TaskError(f"{host} has node_agent_clique but no node_agent_domain; set both")
            continue
        chosen = str(own.get("node_agent_domain_uuid") or uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}"))
        if uuids.setdefault(f"{name}", chosen) != chosen:
            raise TaskError(
                f"{host} gives domain {name} another node_agent_domain_uuid than others do"
            )
        members = nodes.setdefault(f"{name}", {}).setdefault(f"{clique or 0}", [])
        members.append(own.get("node_agent_node_name", host))
    return [
        {
            "name": name,
            "uuid": uuids[name],
            "cliques": [{"id": n, "nodes": x} for n, x in cliques.items()],
        }
        for name, cliques in nodes.items()
    ]
