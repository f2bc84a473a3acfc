"""A value that changes, for tasks that need only its latest."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Latest(Generic[Value]):
    """Holds a value, which may be read once `is_set`."""

    value: Value

    def __init__(self) -> None:
        self.is_set = False
        self._changed = asyncio.Event()

    def set(self, value: Value) -> None:
        """Store the value and wake those who wait, unless it equals the last."""
        if self.is_set and value == self.value:
            return
        self.value = value
        self.is_set = True
        self._changed.set()
        self._changed = asyncio.Event()

    async def get(self) -> Value:
        """Wait until there is a value, and return it."""
        if not self.is_set:
            await self._changed.wait()
        return self.value

    async def watch(self) -> AsyncIterator[Value]:
        """Yield the value now, and then again after each change."""
        await self.get()
        while True:
            changed = self._changed
            yield self.value
            await changed.wait()
