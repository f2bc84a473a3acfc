"""Every named fault."""

from __future__ import annotations

from decaf_model.faults import application, bus, driver, firmware, infiniband, memory, nvlink

FAMILIES = (application, memory, bus, nvlink, firmware, driver, infiniband)
FAULTS = {fault.name: fault for family in FAMILIES for fault in family.FAULTS}
