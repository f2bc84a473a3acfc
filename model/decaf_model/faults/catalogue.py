"""Every named fault."""

from __future__ import annotations

import functools

from decaf_model.base.errors import nearest, quote
from decaf_model.faults import application, board, bus, driver, firmware, infiniband, memory, nvlink
from decaf_model.node.fault import BARE_XID, Fault, UnknownFault, UnknownFaultError

FAMILIES = (application, memory, bus, board, nvlink, firmware, driver, infiniband)
FAULTS: dict[str, Fault] = {fault.name: fault for family in FAMILIES for fault in family.FAULTS}


def is_known(name: str) -> bool:
    return name in FAULTS or name == BARE_XID.name


def require(name: str) -> Fault:
    """Return the fault of this name, or BARE_XID for `xid`. Raise for any other name."""
    if not is_known(name):
        raise UnknownFaultError(
            f"unknown fault {quote(name)}; the nearest that this release has is"
            f" {quote(nearest(name, FAULTS))}"
        )
    return BARE_XID if name == BARE_XID.name else FAULTS[name]


@functools.cache
def stored(name: str, unknown_key: str | None = None) -> Fault:
    """Return the fault that a state file names, or an UnknownFault, so that the file opens."""
    if not is_known(name):
        return UnknownFault(name)
    return UnknownFault(name, unknown_key) if unknown_key else require(name)
