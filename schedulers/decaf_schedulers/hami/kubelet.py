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
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from decaf_model.base.errors import DecafError, explain
from decaf_model.base.logs import Problems
from decaf_model.base.tree import Tree
from decaf_schedulers import rpc
from decaf_schedulers.hami.cards import Units
from decaf_schedulers.latest import Latest
from decaf_schedulers.service import Backoff

MAX_MESSAGE_BYTES = 4 << 20  # kubelet's limit. It shows a longer list as no devices at all.
MESSAGES = rpc.Messages(os.path.dirname(__file__))
PLUGIN = "/v1beta1.DevicePlugin"
_LETTERS = string.digits + string.ascii_letters


def _entry_around(length: int) -> tuple[bytes, bytes]:
    """What comes before and after an id of that length, in a list of healthy devices."""
    one = MESSAGES.make("Devices", {"devices": [{"id": "?" * length, "health": "Healthy"}]})
    before, _, after = one.SerializeToString().partition(b"?" * length)
    return before, after


def _runs() -> Iterator[tuple[int, int, int]]:
    """For each length of id, shortest first: that, how many fit, and an entry's size."""
    room = MAX_MESSAGE_BYTES
    for length in itertools.count(1):
        size = length + sum(map(len, _entry_around(length)))
        count = min(len(_LETTERS) ** length, room // size)
        if not count:
            return
        room -= count * size
        yield length, count, size


MOST_UNITS = sum(count for _, count, _ in _runs())


@functools.lru_cache(16)
def _run_of(length: int, count: int) -> bytes:
    before, after = _entry_around(length)
    ids = itertools.islice(itertools.product(_LETTERS.encode(), repeat=length), count)
    return before + (after + before).join(map(bytes, ids)) + after


def listing(units: Units) -> Tree | bytes:
    """Plain units are spliced together, as a message of so many would take seconds to build."""
    if units.shares:
        return {
            "devices": [
                {"id": f"{card}::{n}", "health": "Healthy" if healthy else "Unhealthy"}
                for card, count, healthy in units.shares
                for n in range(count)
            ]
        }
    parts, left = [], units.total
    for length, count, size in _runs():
        if left > 0:
            parts.append(_run_of(length, count)[: left * size])
        left -= count
    return b"".join(parts)


def card_of(device_id: str) -> str:
    return device_id.rpartition("::")[0]


class Resource:
    """`allocate` gets a container's cards, and says what that container is given."""

    def __init__(
        self,
        name: str,
        folder: str,
        problems: Problems,
        allocate: Callable[[list[str]], Awaitable[Tree]],
    ) -> None:
        self._name, self._allocate, self._kubelet = name, allocate, f"{folder}/kubelet.sock"
        self._socket = f"{folder}/decaf-{hashlib.sha256(name.encode()).hexdigest()[:10]}.sock"
        self.units: Latest[Units] = Latest()
        self._backoff = Backoff(problems, "kubelet")
        self._server: Any = None
        self._registered_with: tuple[int, int] | None = None

    async def keep_registered(self) -> None:
        """A kubelet that restarts makes a new socket, and deletes every plugin's."""
        kubelet = None
        with contextlib.suppress(OSError):
            kubelet = ((found := os.stat(self._kubelet)).st_ino, found.st_ctime_ns)
        if kubelet and kubelet == self._registered_with and os.path.exists(self._socket):
            return
        if self._backoff.is_due:
            with self._backoff.attempt():
                await self._register()
                self._registered_with = kubelet

    async def _register(self) -> None:
        self.close()
        methods = {
            f"{PLUGIN}/GetDevicePluginOptions": ("Empty", "Options", self._options),
            f"{PLUGIN}/ListAndWatch": ("Empty", "Devices", self._watch),
            f"{PLUGIN}/GetPreferredAllocation": ("Choices", "Chosen", self._prefer),
            f"{PLUGIN}/Allocate": ("Chosen", "Allocated", self._allocated),
        }
        request = {
            "version": "v1beta1",
            "endpoint": os.path.basename(self._socket),
            "resource": self._name,
        }
        try:
            self._server = await rpc.Service(MESSAGES, methods).serve(self._socket)
            message = MESSAGES.make("Registration", {**request, "options": await self._options()})
            await rpc.call(
                self._kubelet, "/v1beta1.Registration/Register", message, MESSAGES["Empty"]
            )
        except (*rpc.TROUBLE, asyncio.TimeoutError) as error:
            raise DecafError(f"cannot register with {self._kubelet}: {explain(error)}") from None

    def close(self) -> None:
        self._registered_with = None
        if self._server:
            self._server.close()
            self._server = None
        with contextlib.suppress(OSError):
            os.unlink(self._socket)

    async def _options(self, _: Any = None) -> Tree:
        return {"prefers": bool(self.units.value.shares)}

    async def _watch(self, _: Any) -> AsyncIterator[Tree | bytes]:
        server = self._server
        try:
            async for units in self.units.each():
                yield listing(units)
        finally:
            if server is self._server:  # kubelet has hung up, so it must be asked again.
                self._registered_with = None

    async def _prefer(self, request: Any) -> Tree:
        """Shares of different cards, the least used first."""
        answers = []
        for choice in request.containers:
            chosen, free = (
                list(choice.required),
                sorted(set(choice.available) - set(choice.required)),
            )
            spare = Counter(map(card_of, free))
            while len(chosen) < choice.size and free:
                held = Counter(map(card_of, chosen))
                chosen.append(min(free, key=lambda x: (held[card_of(x)], -spare[card_of(x)])))
                free.remove(chosen[-1])
            answers.append({"ids": chosen})
        return {"containers": answers}

    async def _allocated(self, request: Any) -> Tree:
        cards = [sorted(set(map(card_of, each.ids)) - {""}) for each in request.containers]
        return {"containers": [await self._allocate(own) if own else {} for own in cards]}
