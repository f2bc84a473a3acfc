"""ECC errors and row remapping."""

from __future__ import annotations

from decaf_model.faults.needs import from_ampere, unless
from decaf_model.node.fault import REPLACEMENT, RESET, Fault, Symptoms
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile


def _ecc(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.is_enabled("ecc.mode_current"), "its ECC is off")


def _containment(_: Profile, gpu: Gpu) -> str | None:
    return from_ampere("error containment", gpu)


def _row_remapping(_: Profile, gpu: Gpu) -> str | None:
    reason = "its profile has no remapped_rows"
    return from_ampere("row remapping", gpu) or unless(gpu.has("remapped_rows"), reason)


def _errors(path: str, count: int) -> dict[str, int]:
    return {path.format(scope): count for scope in ("volatile", "aggregate")}


def _rows(count: int, spares_left: str) -> dict[str, int]:
    banks = "remapped_rows.availability_histogram"
    return {"remapped_rows.uncorrectable": count, f"{banks}.max": -1, f"{banks}.{spares_left}": 1}


_DRAM_ERROR = _errors("ecc.errors.{}.double_bit.device_memory", 1)
FAULTS = (
    Fault(
        "double-bit-ecc",
        "Uncorrected DRAM counts rise by one.",
        cure=RESET,
        xid=48,
        text="An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer"
        " at physAddr 0x1a2b3c000 partition 0, subpartition 0.",
        action="gpu_reset",
        needs=(_ecc,),
        counts=_DRAM_ERROR,
        modes=("ecc_uncorrectable",),
    ),
    Fault(
        "row-remap-pending",
        "A row waits for a reset to be remapped.",
        cure=RESET,
        xid=63,
        text="Row Remapper: New row marked for remapping, reset gpu to activate.",
        action="gpu_reset",
        needs=(_row_remapping,),
        shows={"remapped_rows.pending": True},
        counts=_rows(1, "high"),
    ),
    Fault(
        "row-remap-failure",
        "A bank has no spare row left, and the failure flag is set.",
        cure=REPLACEMENT,
        xid=64,
        text="Row Remapper Error: (0x00000001a2b3c000) - All reserved rows for bank are remapped",
        action="gpu_reset",
        needs=(_row_remapping,),
        shows={"remapped_rows.failure_occurred": True},
        counts=_rows(8, "none"),
    ),
    Fault(
        "single-bit-ecc",
        "Corrected DRAM counts rise by 1,000.",
        cure=RESET,
        xid=92,
        text="Disabling ECC single-bit error interrupts in framebuffer at logical partition 0,"
        " due to high error rate",
        needs=(_ecc,),
        counts=_errors("ecc.errors.{}.single_bit.device_memory", 1000),
    ),
    Fault(
        "contained-ecc",
        "An error ended one program. The GPU stays usable.",
        cure=RESET,
        xid=94,
        text="Contained: SM (0x1). RST: No, D-RST: No",
        names_process=True,
        needs=(_containment, _ecc),
    ),
    Fault(
        "uncontained-ecc",
        "Readings give RESET_REQUIRED, and uncorrected counts rise by one.",
        cure=RESET,
        xid=95,
        text="Uncontained: LTC TAG (0x2, 0x0). RST: Yes, D-RST: No",
        names_process=True,
        action="gpu_reset",
        needs=(_containment, _ecc),
        symptoms=Symptoms(reset_required=True),
        counts=_DRAM_ERROR,
        modes=("ecc_uncorrectable",),
    ),
    Fault(
        "sram-failure",
        "Uncorrected SRAM counts rise by five, past the threshold.",
        cure=REPLACEMENT,
        needs=(_containment, _ecc),
        shows={"ecc.sram.threshold_exceeded": True},
        counts={
            **_errors("ecc.sram.{}.uncorrectable_parity", 5),
            "ecc.sram.uncorrectable_sources.sm": 5,
        },
    ),
)
