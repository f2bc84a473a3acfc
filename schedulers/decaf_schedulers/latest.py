"""A value that changes, for tasks that need only its latest."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Latest(Generic[Value]):
    value: Value

    def __init__(self) -> None:
        self.is_set = False
        self._changed = asyncio.Event()

    def set(self, value: Value) -> None:
        if not self.is_set or value != self.value:
            self.value, self.is_set = value, True
            self._changed.set()
            self._changed = asyncio.Event()

    async def first(self) -> Value:
        if not self.is_set:
            await self._changed.wait()
        return self.value

    async def each(self) -> AsyncIterator[Value]:
        """The value now, and then again after each change."""
        await self.first()
        while True:
            changed = self._changed
            yield self.value
            await changed.wait()
