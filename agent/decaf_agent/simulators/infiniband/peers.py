"""Why a node of the fabric document is not on this node's fabric, for `doctor` and `site`."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Mapping
from typing import NamedTuple

from decaf_agent.core.hostroot import HostRoot
from decaf_agent.core.staging import File
from decaf_agent.simulators.infiniband.paths import PEERS
from decaf_model.base import files


class Absence(NamedTuple):
    """`may_be_down` says that a node which is merely not running would look the same."""

    cause: str
    may_be_down: bool


# Each other node that runs a relay, with None if it is on the fabric.
Peers = Mapping[str, "Absence | None"]

UNTRIED = Absence("it has not answered yet", may_be_down=False)
DISCONNECTED = Absence("it has closed the connection", may_be_down=True)
REJECTED = Absence(
    "it refuses this node; it has another secret, or its fabric document lacks this node",
    may_be_down=False,
)


def unresolved(host: str, error: Exception) -> Absence:
    """Describe a name that could not be looked up."""
    reason = error.strerror if isinstance(error, socket.gaierror) else "no usable answer"
    return Absence(f"its address {host} does not resolve here ({reason})", may_be_down=False)


def unreachable(address: str, error: Exception) -> Absence:
    """Describe a connection that could not be made, or that has broken."""
    number = getattr(error, "errno", None)
    reason = os.strerror(number) if number else "no answer"
    cause = f"{address} cannot be reached ({reason}); its agent is down, or the port is blocked"
    return Absence(cause, may_be_down=True)


def not_a_relay(address: str) -> Absence:
    """Describe a port on which something else answers."""
    return Absence(f"another program answers at {address}", may_be_down=False)


def one_way(listening_on: str) -> Absence:
    """Describe a peer that accepts this node's connection but makes none in return."""
    cause = f"it answers, but does not reach this node, which listens on {listening_on}"
    return Absence(cause, may_be_down=False)


def as_file(peers: Peers) -> File:
    """Return the file that `read` and module infiniband_check read."""
    records = {}
    for name, absence in peers.items():
        records[name] = absence._asdict() if absence else None
    return File(json.dumps({"version": 1, "peers": records}, indent=1).encode())


def read(root: HostRoot) -> Peers:
    """Return what the agent has last found. A node without a relay has no peers."""
    text = files.read_optional(root.path(PEERS))
    records = json.loads(text)["peers"] if text else {}
    peers = {}
    for name, record in records.items():
        peers[name] = Absence(record["cause"], record["may_be_down"]) if record else None
    return peers
