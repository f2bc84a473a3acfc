"""The host's nvidia-imex-ctl, which tells of an IMEX daemon that runs while the driver does."""

from __future__ import annotations

import json
import time

from decaf_agent.core.desk import Call
from decaf_agent.core.simulator import Pass
from decaf_agent.core.staging import Entries
from decaf_agent.simulators.imex.channels import is_multi_node
from decaf_agent.simulators.lifecycle.commands import Commands
from decaf_model.node.node import Node

PROGRAM = "nvidia-imex-ctl"
USAGE = f"""Usage: {PROGRAM} -q | -N [-j]
Decaf's. It reports on this node's simulated IMEX daemon.

  -q  Show the daemon's state
  -N  Show the domain's nodes
  -j  With -N, print JSON
"""


class ImexStatus(Commands):
    name = "imex-status"
    names = (PROGRAM,)
    _is_shown = False

    @property
    def is_on(self) -> bool:
        return super().is_on and "imex" not in self.settings.disable and bool(self.settings.expose)

    def staged(self, now: Pass) -> Entries:
        return super().staged(now) if is_multi_node(now) else {}

    def apply(self, now: Pass) -> None:
        if (self.owns[0] in now.staged) != self._is_shown or now.thorough:
            self.owns_outside = tuple(self.links())
            super().apply(now)
            self._is_shown = self.owns[0] in now.staged

    def applied(self, now: Pass) -> Entries:
        return self.links() if self.owns[0] in now.staged else {}

    def revoke(self) -> None:
        self.owns_outside = tuple(self.links())
        super().revoke()


def answer(call: Call, node: Node) -> Node:
    """The domain has this node alone, as it cannot know how the others are."""
    daemon, domain = ("READY", "UP") if node.modules else ("UNAVAILABLE", "DOWN")
    options = set(call.words[1:])
    if options & {"-h", "--help"}:
        call.say(USAGE)
    elif options == {"-q"}:
        call.say(f"{daemon}\n")
    elif options == {"-N"}:
        call.say(f"Nodes:\nNode #0 - {node.name} - {daemon}\n\nDomain State: {domain}\n")
    elif options == {"-N", "-j"}:
        links = {"0": {"host": node.name, "status": "CONNECTED"}} if node.modules else {}
        own = {"status": daemon, "host": node.name, "connections": links}
        nodes = {"0": {**own, "version": node.installed_version}}
        report = {"nodes": nodes, "timestamp": time.strftime("%-m/%-d/%Y %T.000"), "status": domain}
        call.say(f"{json.dumps(report)}\n")
    else:
        call.complain(f"{PROGRAM}: Decaf's takes only -q, -N and -N -j")
    return node
