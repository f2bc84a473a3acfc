"""The error for words that none of Decaf's programs would send."""

from __future__ import annotations

from decaf_agent.commands.base import UsageError


class NotARequestError(UsageError):
    exit_code = 2  # NVML's for an invalid argument.

    def __init__(self, cause: str) -> None:
        super().__init__(f"node-agent: not a request: {cause}")
