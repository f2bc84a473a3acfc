"""The random numbers that a campaign is planned with."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

Choice = TypeVar("Choice")


class Rng(NamedTuple):
    """Each number is a hash of what it is for, so none depends on an order or on another."""

    key: str

    def of(self, purpose: object) -> Rng:
        """Return a generator whose numbers are independent of this one's."""
        return Rng(f"{self.key}\0{purpose}")

    def random(self, purpose: object) -> float:
        """Return a number from 0 up to, but not including, 1."""
        text = f"{self.key}\0{purpose}".encode(errors="surrogatepass")
        bits = int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "big")
        return (bits >> 11) / 2**53

    def shuffled(self, choices: Iterable[Choice]) -> list[Choice]:
        return sorted(choices, key=self.random)

    def choice(self, choices: Iterable[Choice]) -> Choice:
        return min(choices, key=self.random)
