"""ECC errors and row remapping."""

from __future__ import annotations

from decaf_model.base.tree import Tree
from decaf_model.faults import events
from decaf_model.faults.application import CHANNEL
from decaf_model.faults.needs import from_ampere, unless
from decaf_model.node.fault import (
    CULPRIT,
    EVERYONE,
    INSTANCE_KEYS,
    NO_STEP,
    REPLACEMENT,
    RESET,
    Fault,
    Report,
    Symptoms,
    Xid,
)
from decaf_model.node.gpu import Gpu, top_of
from decaf_model.node.profile import Profile


def has_ecc(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.is_enabled("ecc.mode_current"), "its ECC is off")


def has_containment(_: Profile, gpu: Gpu) -> str | None:
    return from_ampere("error containment", gpu)


def _row_remapping(_: Profile, gpu: Gpu) -> str | None:
    reason = "its profile has no remapped_rows"
    return from_ampere("row remapping", gpu) or unless(gpu.has("remapped_rows"), reason)


def _errors(path: str, count: int) -> dict[str, int]:
    return {path.format(scope): count for scope in ("volatile", "aggregate")}


def _rows(count: int, spares_left: str) -> dict[str, int]:
    banks = "remapped_rows.availability_histogram"
    return {"remapped_rows.uncorrectable": count, f"{banks}.max": -1, f"{banks}.{spares_left}": 1}


def _waits_for_repair(gpu: Gpu) -> Tree:
    path = "retired_pages.pending_retirement" if gpu.is_before_ampere else "remapped_rows.pending"
    return {path: True} if gpu.has(top_of(path)) else {}


_DRAM_ERROR = _errors("ecc.errors.{}.double_bit.device_memory", 1)
_ADDRESS = 0x1A2B3C000
_DOUBLE_BIT = (
    "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer"
    f" at physAddr {_ADDRESS:#x} partition 0, subpartition 0."
)
_IN_DRAM = f"{{memory}}, Uncorrectable DRAM error in FBPA 0 subpartition 0 physAddr {_ADDRESS:#x}"
_OF_THE_VICTIM = Xid(48, CHANNEL, names_process=True, needs_process=True)
_NEW_ROW = f"Row Remapper: New row ({_ADDRESS:#018x}) marked for remapping, reset gpu to activate."
_NEW_PAGE = (
    "Dynamic Page Retirement: New page retired, reload the driver to activate."
    f" ({_ADDRESS >> 12:#x})"
)
_WITH_PAGE_RETIREMENT = Report(
    (
        Xid(48, _DOUBLE_BIT),
        Xid(171, _IN_DRAM),
        _OF_THE_VICTIM,
        Xid(63, _NEW_PAGE, names_process=True, event=events.DRAM_RETIREMENT),
    ),
    ("gpu_reset",),
)
FAULTS = (
    Fault(
        "double-bit-ecc",
        "Uncorrected DRAM counts rise by one, and a row or a page waits for its repair.",
        cure=RESET,
        xid=48,
        text=_DOUBLE_BIT,
        then=(
            Xid(171, _IN_DRAM),
            _OF_THE_VICTIM,
            Xid(63, _NEW_ROW, names_process=True, event=events.DRAM_RETIREMENT),
        ),
        action="drain_and_reset",
        unless=(lambda gpu: gpu.is_before_ampere, _WITH_PAGE_RETIREMENT),
        kills=CULPRIT,
        needs=(has_ecc,),
        shows=_waits_for_repair,
        counts={**_DRAM_ERROR, **_rows(1, "high"), "retired_pages.double_bit_retirement.count": 1},
        modes=("ecc_uncorrectable",),
    ),
    Fault(
        "row-remap-pending",
        "A row waits for a reset to be remapped.",
        cure=RESET,
        xid=63,
        text=_NEW_ROW,
        event=events.DRAM_RETIREMENT,
        needs=(_row_remapping,),
        shows=_waits_for_repair,
        counts=_rows(1, "high"),
        is_recorded=True,
    ),
    Fault(
        "row-remap-failure",
        "A bank has no spare row left, and the failure flag is set.",
        cure=REPLACEMENT,
        xid=64,
        text=f"Row Remapper Error: ({_ADDRESS:#018x}) - All reserved rows for bank are remapped",
        event=events.DRAM_RETIREMENT_FAILURE,
        action="gpu_reset",
        needs=(_row_remapping,),
        shows={"remapped_rows.failure_occurred": True},
        counts=_rows(8, "none"),
    ),
    Fault(
        "single-bit-ecc",
        "Corrected DRAM counts rise by 1,000.",
        cure=NO_STEP,
        xid=92,
        text="Disabling ECC single-bit error interrupts in framebuffer at logical partition 0,"
        " due to high error rate",
        event=events.SINGLE_BIT_STORM,
        needs=(has_ecc,),
        counts=_errors("ecc.errors.{}.single_bit.device_memory", 1000),
    ),
    Fault(
        "contained-ecc",
        "An error ended one program. The GPU stays usable.",
        cure=NO_STEP,
        xid=94,
        text="Contained: SM (0x1). RST: No, D-RST: No",
        names_process=True,
        event=events.NON_FATAL_POISON,
        kills=CULPRIT,
        needs=(has_containment, has_ecc),
        takes=INSTANCE_KEYS,
    ),
    Fault(
        "uncontained-ecc",
        "No process starts, though readings go on. Uncorrected counts rise by one.",
        cure=RESET,
        xid=95,
        text="Uncontained: LTC TAG (0x2, 0x0). RST: Yes, D-RST: No",
        names_process=True,
        event=events.FATAL_POISON,
        action="gpu_reset",
        kills=EVERYONE,
        needs=(has_containment, has_ecc),
        symptoms=Symptoms(no_new_work=True),
        counts=_DRAM_ERROR,
        modes=("ecc_uncorrectable",),
    ),
    Fault(
        "sram-failure",
        "Uncorrected SRAM counts rise by five, past the threshold.",
        cure=REPLACEMENT,
        xid=48,
        text=CHANNEL,
        names_process=True,
        then=(Xid(172, "SM, Uncorrectable SRAM error"),),
        action="drain_and_reset",
        kills=CULPRIT,
        needs=(has_containment, has_ecc),
        shows={"ecc.sram.threshold_exceeded": True},
        counts={
            **_errors("ecc.sram.{}.uncorrectable_parity", 5),
            "ecc.sram.uncorrectable_sources.sm": 5,
        },
    ),
)
