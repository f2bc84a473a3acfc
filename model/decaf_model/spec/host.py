"""What a profile needs to know about the host that it lands on."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from decaf_model.base.document import Item
from decaf_model.base.kinds import Kind, Reader
from decaf_model.spec.formats import DRIVER_VERSION, GPU_COUNT, NAME


class HostFacts(NamedTuple):
    name: str
    cpus: int
    gpu_count: int | None = None
    driver_version: str | None = None

    @classmethod
    def from_environment(cls, environ: Mapping[str, str], cpus: int | None) -> HostFacts:
        """Read NODE_NAME or HOSTNAME, GPU_COUNT and DRIVER_VERSION."""

        def read(variable: str, kind: Kind) -> Any:
            text = environ.get(variable)
            return kind.read(Item(text), variable, Reader()) if text else None

        return cls(
            name=read("NODE_NAME", NAME) or read("HOSTNAME", NAME) or os.uname().nodename,
            cpus=cpus or 1,
            gpu_count=read("GPU_COUNT", GPU_COUNT),
            driver_version=read("DRIVER_VERSION", DRIVER_VERSION),
        )
