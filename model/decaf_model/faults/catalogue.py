"""Every named fault."""

from __future__ import annotations

from decaf_model.faults import application, board, bus, driver, firmware, infiniband, memory, nvlink
from decaf_model.node.fault import Fault

FAMILIES = (application, memory, bus, board, nvlink, firmware, driver, infiniband)
FAULTS: dict[str, Fault] = {fault.name: fault for family in FAMILIES for fault in family.FAULTS}
