"""Wait for whoever keeps a node's sysfs, kernel log and other surfaces: the agent, or `exec`.

decaf_agent/service/sync_socket.py has the protocol.
"""

from __future__ import annotations

import os
import time

from decaf_model.base.errors import DecafError
from decaf_model.store import Store

AGENT_SECONDS = 30.0  # As long as systemd's watchdog takes to replace one that is stuck.
RETRY_SECONDS = 0.02
NOT_SHOWN = "the change is made and NVML shows it, but sysfs and the kernel log may not"


def expect_an_agent(store: Store) -> bool:
    """Before a change, return whether there is an agent. Raise if it does not answer."""
    try:
        return _ask(store, b"ping") is not None
    except TimeoutError:
        raise DecafError(
            f"node-agent has not answered for {AGENT_SECONDS:g} s, so nothing was changed;"
            " see `systemctl status node-agent`"
        ) from None


def wait_until_shown(store: Store, *, had_an_agent: bool) -> None:
    """After a change, return once every surface shows it, or raise and say that it stands."""
    try:
        answer = _ask(store, b"show")
    except TimeoutError:
        raise DecafError(
            f"{NOT_SHOWN}: node-agent has not answered for {AGENT_SECONDS:g} s"
        ) from None
    has_crashed = answer is None and _is_in_reach(store)
    if answer is None and had_an_agent and not has_crashed:
        raise DecafError("node-agent was stopped during the change, and a stop clears faults")
    if has_crashed and had_an_agent:
        raise DecafError(f"{NOT_SHOWN}: node-agent has crashed")
    if has_crashed:
        store.warn("node-agent has crashed, so only NVML shows changes until it is started again")
    elif answer and answer.startswith("e"):
        raise DecafError(f"{NOT_SHOWN}: {answer[1:]}")
    elif answer and answer != "x":
        store.warn(answer[1:])


def _is_in_reach(store: Store) -> bool:
    """Whoever may not use the socket may not change the node either, and is told so there."""
    return os.access(store.sync_socket, os.W_OK, effective_ids=True)


def _ask(store: Store, request: bytes) -> str | None:
    """Return the answer, or None if there is no agent and none is coming."""
    deadline = time.monotonic() + AGENT_SECONDS
    while _is_in_reach(store):
        seconds = deadline - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        try:
            answer = _exchange(store.sync_socket, request, seconds)
        except ConnectionRefusedError:
            if not os.path.exists(store.supervised_mark):
                return None
        except (ConnectionError, FileNotFoundError, BlockingIOError):
            pass  # It is ending or crowded. The next try tells which.
        else:
            if answer:
                return os.fsdecode(answer)
        time.sleep(RETRY_SECONDS)
    return None


def _exchange(path: str, request: bytes, seconds: float) -> bytes:
    import _socket  # Importing `socket` would take longer than the whole exchange.

    folder, name = os.path.split(path)
    place = os.open(folder or ".", os.O_PATH)  # An address has room for only 107 characters.
    agent = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        agent.settimeout(seconds)
        agent.connect(f"/proc/self/fd/{place}/{name}")
        agent.send(request)
        return agent.recv(4096)
    except _socket.timeout:
        raise TimeoutError from None
    finally:
        agent.close()
        os.close(place)
