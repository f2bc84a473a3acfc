"""One resource, as kubelet's device plugin API v1beta1 has it."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hashlib
import itertools
import os
import string
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

from grpclib.server import Server

from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems
from decaf_model.base.tree import Tree
from decaf_schedulers import rpc
from decaf_schedulers.hami.cards import Units
from decaf_schedulers.latest import Latest
from decaf_schedulers.rpc import RpcMethod
from decaf_schedulers.service import Backoff

MAX_MESSAGE_BYTES = 4 << 20  # kubelet's limit. It shows a longer list as no devices at all.
MESSAGES = rpc.Messages(os.path.dirname(__file__))
PLUGIN = "/v1beta1.DevicePlugin"
REGISTER = "/v1beta1.Registration/Register"
_LETTERS = string.digits + string.ascii_letters


class _IdBatch(NamedTuple):
    """The ids of one length in the longest list of plain units that kubelet takes."""

    id_length: int
    ids: int
    bytes_per_id: int


def _bytes_around_id(length: int) -> tuple[bytes, bytes]:
    """Return what comes before and after an id of that length, in a list of healthy devices."""
    placeholder = "?" * length
    message = MESSAGES.make("Devices", {"devices": [{"id": placeholder, "health": "Healthy"}]})
    before, _, after = message.SerializeToString().partition(placeholder.encode())
    return before, after


def _plan_id_batches() -> list[_IdBatch]:
    """Fill the largest message with as many ids as fit, the shortest first."""
    batches = []
    free_bytes = MAX_MESSAGE_BYTES
    for length in itertools.count(1):
        before, after = _bytes_around_id(length)
        bytes_per_id = len(before) + length + len(after)
        count = min(len(_LETTERS) ** length, free_bytes // bytes_per_id)
        if count == 0:
            break
        batches.append(_IdBatch(length, count, bytes_per_id))
        free_bytes -= count * bytes_per_id
    return batches


_ID_BATCHES = _plan_id_batches()
MAX_UNITS = sum(batch.ids for batch in _ID_BATCHES)


@functools.lru_cache(16)
def _encode_batch(batch: _IdBatch) -> bytes:
    before, after = _bytes_around_id(batch.id_length)
    spellings = itertools.product(_LETTERS.encode(), repeat=batch.id_length)
    ids = map(bytes, itertools.islice(spellings, batch.ids))
    return before + (after + before).join(ids) + after


def _encode_plain_units(total: int) -> bytes:
    """Splice together a list of that many devices, as building it would take seconds."""
    parts = []
    remaining = total
    for batch in _ID_BATCHES:
        if remaining <= 0:
            break
        parts.append(_encode_batch(batch)[: remaining * batch.bytes_per_id])
        remaining -= batch.ids
    return b"".join(parts)


def device_list(units: Units) -> Tree | bytes:
    """Return the Devices message that offers those units, or the first MAX_UNITS plain ones."""
    if not units.cards:
        return _encode_plain_units(units.total)
    devices = []
    for card in units.cards:
        health = "Healthy" if card.is_healthy else "Unhealthy"
        for number in range(card.shares):
            devices.append({"id": f"{card.card_id}::{number}", "health": health})
    return {"devices": devices}


def _card_of(device_id: str) -> str:
    """Return the id of the card that a share is of, or "" for a plain unit."""
    return device_id.rpartition("::")[0]


def _spread_over_cards(required: list[str], available: list[str], size: int) -> list[str]:
    """Choose `size` shares, of different cards where possible, the least used card first."""
    chosen = list(required)
    free = sorted(set(available) - set(required))
    chosen_per_card = Counter(_card_of(share) for share in chosen)
    free_per_card = Counter(_card_of(share) for share in free)

    def rank(share: str) -> tuple[int, int]:
        card = _card_of(share)
        return chosen_per_card[card], -free_per_card[card]

    while len(chosen) < size and free:
        best = min(free, key=rank)
        free.remove(best)
        chosen.append(best)
        chosen_per_card[_card_of(best)] += 1
    return chosen


class Resource:
    """`allocate` gets the ids of a container's cards, and returns what that container is given."""

    def __init__(
        self,
        name: str,
        folder: str,
        problems: Problems,
        allocate: Callable[[list[str]], Awaitable[Tree]],
    ) -> None:
        self.units: Latest[Units] = Latest()
        self._name = name
        self._allocate_cards = allocate
        self._kubelet_socket = f"{folder}/kubelet.sock"
        self._socket = f"{folder}/decaf-{hashlib.sha256(name.encode()).hexdigest()[:10]}.sock"
        self._backoff = Backoff(problems, "kubelet")
        self._server: Server | None = None
        self._registered_with: tuple[int, int] | None = None

    async def keep_registered(self) -> None:
        """Register, unless we are registered with the kubelet that runs now.

        A kubelet that restarts makes a new socket, and deletes every plugin's.
        """
        kubelet = self._kubelet_identity()
        if kubelet and kubelet == self._registered_with and os.path.exists(self._socket):
            return
        if self._backoff.is_due:
            with self._backoff.attempt():
                await self._register()
                self._registered_with = kubelet

    def _kubelet_identity(self) -> tuple[int, int] | None:
        """Return what tells this kubelet's socket from the last one's, or None if it has none."""
        try:
            stat = os.stat(self._kubelet_socket)
        except OSError:
            return None
        return stat.st_ino, stat.st_ctime_ns

    async def _register(self) -> None:
        """Serve on a new socket, and tell kubelet of it."""
        self.close()
        methods = {
            f"{PLUGIN}/GetDevicePluginOptions": RpcMethod("Empty", "Options", self._options),
            f"{PLUGIN}/ListAndWatch": RpcMethod("Empty", "Devices", self._list_and_watch),
            f"{PLUGIN}/GetPreferredAllocation": RpcMethod("Choices", "Chosen", self._prefer),
            f"{PLUGIN}/Allocate": RpcMethod("Chosen", "Allocated", self._allocate),
        }
        registration = {
            "version": "v1beta1",
            "endpoint": os.path.basename(self._socket),
            "resource": self._name,
            "options": await self._options(),
        }
        request = MESSAGES.make("Registration", registration)
        try:
            self._server = await rpc.RpcService(MESSAGES, methods).serve(self._socket)
            await rpc.call(self._kubelet_socket, REGISTER, request, MESSAGES["Empty"])
        except (*rpc.ERRORS, asyncio.TimeoutError) as error:
            cause = f"cannot register with {self._kubelet_socket}: {explain(error)}"
            raise DecafError(cause) from None

    def close(self) -> None:
        """Stop serving, and remove the socket."""
        self._registered_with = None
        if self._server:
            self._server.close()
            self._server = None
        with contextlib.suppress(OSError):
            os.unlink(self._socket)

    async def _options(self, _: Any = None) -> Tree:
        return {"prefers": bool(self.units.value.cards)}

    async def _list_and_watch(self, _: Any) -> AsyncIterator[Tree | bytes]:
        server = self._server
        try:
            async for units in self.units.watch():
                yield device_list(units)
        finally:
            if server is self._server:  # kubelet has hung up, so it must be asked again.
                self._registered_with = None

    async def _prefer(self, request: Any) -> Tree:
        containers = []
        for container in request.containers:
            ids = _spread_over_cards(container.required, container.available, container.size)
            containers.append({"ids": ids})
        return {"containers": containers}

    async def _allocate(self, request: Any) -> Tree:
        containers = []
        for container in request.containers:
            card_ids = {_card_of(device_id) for device_id in container.ids}
            card_ids.discard("")
            if card_ids:
                containers.append(await self._allocate_cards(sorted(card_ids)))
            else:
                containers.append({})
        return {"containers": containers}
