"""What the relay sends: frames of JSON, each with a code that only the secret's holders can make.

A connection carries frames one way. The listener starts it with MAGIC and a random challenge. The
key is then a hash of the secret, that challenge and the listener's name, so a frame is good for one
place in one connection only. Nothing is encrypted: nothing in a frame is secret.
"""

from __future__ import annotations

import asyncio
import hmac
import json
from collections.abc import Mapping
from typing import NamedTuple

from decaf_agent.simulators.infiniband.mads import SIZE, Mad
from decaf_agent.simulators.infiniband.ports import Port
from decaf_model.base import document
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Enum, Int, Reader, Text
from decaf_model.base.schema import Block, Field, List
from decaf_model.spec import formats
from decaf_model.spec.fields import MAX_ADAPTERS
from decaf_model.spec.infiniband import adapters

MAGIC, CHALLENGE_BYTES, CODE_BYTES = b"DECAF-IB-1", 32, 32
MAX_HELLO_BYTES, MAX_FRAME_BYTES = 2048, 64 << 10
_LID = Int(0, 0xFFFF)


def _required(**kinds: Enum | Int | Text) -> Block:
    return Block(*(Field(name, kind, required=True) for name, kind in kinds.items()))


_PORT = _required(
    guid=Int(0, 2**64 - 1),
    description=Text(63),
    device_id=_LID,
    state=Int(1, len(formats.PORT_STATE.codes)),
    physical=Int(1, len(formats.PHYSICAL_STATE.codes)),
    lanes=Int(1, 4),
    gbps=Enum({str(rate): rate for rate in adapters.SPEEDS}),
)
_MESSAGE = Block(
    Field("hello", formats.NAME),
    Field("ports", List(_PORT, MAX_ADAPTERS)),
    Field(
        "mad", _required(source=_LID, target=_LID, data=Text(2 * SIZE, f"[0-9a-f]{{{2 * SIZE}}}"))
    ),
)


class RoutedMad(NamedTuple):
    """A datagram, with the LIDs of its two ends."""

    source: int
    target: int
    mad: Mad


class RelayMessage(NamedTuple):
    """The sender's name, its ports or a datagram. With none of them it is a heartbeat."""

    hello: str | None = None
    ports: list[Port] | None = None
    routed: RoutedMad | None = None

    def to_json(self) -> dict[str, object]:
        record: dict[str, object] = {}
        if self.hello is not None:
            record["hello"] = self.hello
        if self.ports is not None:
            record["ports"] = [port._asdict() for port in self.ports]
        if self.routed is not None:
            source, target, mad = self.routed
            record["mad"] = {"source": source, "target": target, "data": mad.data.hex()}
        return record


HEARTBEAT = RelayMessage()


class Stream:
    """One direction's key, and its count of frames."""

    def __init__(self, secret: bytes, challenge: bytes, listener: str) -> None:
        self._key = hmac.digest(secret, MAGIC + challenge + listener.encode(), "sha256")
        self._count = 0

    def _code(self, body: bytes) -> bytes:
        self._count += 1
        return hmac.digest(self._key, self._count.to_bytes(8, "big") + body, "sha256")

    def frame(self, message: Mapping[str, object]) -> bytes:
        body = json.dumps(message, ensure_ascii=False).encode()
        return len(body).to_bytes(4, "big") + body + self._code(body)

    async def read(self, reader: asyncio.StreamReader) -> RelayMessage:
        """Read one frame. Nothing is parsed before its code is checked."""
        size = int.from_bytes(await reader.readexactly(4), "big")
        if size > (MAX_FRAME_BYTES if self._count else MAX_HELLO_BYTES):
            raise DecafError("its frame is too large")
        body = await reader.readexactly(size)
        code = await reader.readexactly(CODE_BYTES)
        if not hmac.compare_digest(code, self._code(body)):
            raise DecafError("it has another secret, or takes this node for another")
        return parse(body)


def parse(body: bytes) -> RelayMessage:
    try:
        item = document.wrap(json.loads(body))
    except (ValueError, RecursionError):
        raise DecafError("its frame is not JSON") from None
    # Keys that a newer release has added are passed over, so that a fleet can upgrade host by host.
    message = _MESSAGE.read(item, "", Reader(on_unknown=lambda _: None))
    ports = None
    if message.get("ports") is not None:
        ports = [Port(**port)._replace(gbps=int(port["gbps"])) for port in message["ports"]]
    routed = None
    packet = message.get("mad")
    if packet:
        routed = RoutedMad(packet["source"], packet["target"], Mad(bytes.fromhex(packet["data"])))
    return RelayMessage(message.get("hello"), ports, routed)
