"""What each Xid says and does when it is sent by its code alone.

The texts have the formats of the driver's source or of public logs. Their numbers are examples.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from decaf_model.faults import catalogue, needs
from decaf_model.node import drivers
from decaf_model.node.definition import (
    ACTION_CHANGED,
    CULPRIT,
    EVERYONE,
    NOBODY,
    LogRecord,
    Stage,
    Xid,
)
from decaf_model.node.drivers import DriverRange, DriverRanges
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile
from decaf_model.node.work import WorkEffects

CHANNEL = "{channel}"


class Meaning(NamedTuple):
    """`log` has the records that follow the Xid's own."""

    xid: Xid
    kills: str
    log: tuple[LogRecord, ...] = ()
    work: WorkEffects = WorkEffects()


def _fifth_generation(heading: str, info: int, status: int) -> str:
    """Return the text of Xids 144 to 150. Bits 6:0 of `info` name the unit, and 25:20 the cause."""
    words = " ".join(f"{word:#010x}" for word in (info, status, 0, 0, 0, 0))
    return f"{heading} XC0 i0 Link {{link_padded}} ({words})"


# The other codes for which NVIDIA's catalog asks to restart the program. They get CHANNEL.
_OF_A_PROGRAM = frozenset(
    (11, 25, 39, 40, 41, 60, 68, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89, 139)
).union(range(96, 106), range(126, 136))
_TEXTS = {
    CULPRIT: {
        8: CHANNEL,
        32: f"{CHANNEL} intr0 00040000",
        44: f"{CHANNEL}, intr 10000000",
        45: CHANNEL,
        69: "Class Error: ChId 0008, Class 0000cbc0, Offset 00000184, Data ffffffff,"
        " ErrorCode 00000004",
        109: f"{CHANNEL}, errorString CTX SWITCH TIMEOUT, Info 0x58005",
    },
    EVERYONE: {
        62: "32260b5e 000154b0 00000000 2026da96 202b5626 202b5832 202b5872 202b58be",
        110: "SEC_FAULT: _BAR_FIREWALL_ENGAGE",
        140: "An uncorrectable ECC error detected (possible firmware handling failure)"
        " DRAM:1, LTC:0, MMU:0, PCIE:0",
        143: "Error status 0x65 while polling for FSP boot complete, 0x0, 0x0, 0x0, 0x0, 0x0",
        144: _fifth_generation("SAW_MVB Fatal", 0x1, 0x2),
        146: _fifth_generation("TLW_CTRL Fatal", 0x9, 0x4),
        150: _fifth_generation("MSE_WATCHDOG Fatal", 0x0, 0x0),
    },
    NOBODY: {
        16: "Head 00000000 Count 00000001",
        38: "0008 00000000 00000000 00000000 00000000 00000000",
        78: "Guest driver is incompatible with host driver",
        108: "NVLink remote translation error: faulted @ 0x7f81_d0ab1000."
        " Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE",
        136: "NVLink: Link training failed for link {link}(0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
        137: "RLW_RXPIPE interrupt hit on link {link} on GPU{index}: PRIV Error",
        147: _fifth_generation("TREX Nonfatal", 0xE, 0x1),
        148: _fifth_generation("NVLPW_CTRL Nonfatal", 0xF, 0x80000000),
        156: "Retiring TPC 0 from GPC 0 with a spare from the same GPC.",
        157: "Unable to retire TPC 0 from GPC 0 as there are no spare TPCs available.",
        160: "Marking Channel 0 in FBPA 0 along with its pair for repair."
        " Perform GPU reset to activate repair.",
        161: "Repairing Channel failed as there are no more spare channels.",
    },
}


@functools.cache
def _meanings(driver: str) -> dict[int, Meaning]:
    """Give each code the text of the first built-in fault that starts with it, or has it later."""
    stages: list[Stage] = []
    for fault in catalogue.BUILTIN.faults():
        stages += [stage.on_driver(driver) for stage in fault.every_stage]
    stages = [stage for stage in stages if stage.xids]
    meanings: dict[int, Meaning] = {}
    for stage in stages:
        meanings.setdefault(stage.xid, Meaning(stage.xids[0], stage.kills, stage.log, stage.work))
    for stage in stages:
        for xid in stage.xids:
            meanings.setdefault(xid.code, Meaning(xid, NOBODY))
    for kills, texts in _TEXTS.items():
        for code, text in texts.items():
            meanings[code] = Meaning(Xid(code, text, names_process=kills == CULPRIT), kills)
    return meanings


def meaning_of(code: int, driver: str = drivers.NEWEST) -> Meaning:
    if code in _meanings(driver):
        return _meanings(driver)[code]
    kills = CULPRIT if code in _OF_A_PROGRAM else NOBODY
    return Meaning(Xid(code, CHANNEL, names_process=kills == CULPRIT), kills)


_OF_BLACKWELL = range(144, 151)
# The codes that come from a part which not every GPU has.
NEEDS: dict[int, tuple[str, ...]] = {
    74: ("nvlink",),
    **dict.fromkeys((48, 92), ("ecc",)),
    **dict.fromkeys((94, 95), ("error_containment", "ecc")),
    **dict.fromkeys((119, 120), ("gsp_firmware",)),
    **dict.fromkeys(_OF_BLACKWELL, ("nvlink",)),
}


# The codes that not every driver from 535 on has.
DRIVERS: dict[int, DriverRanges] = {
    ACTION_CHANGED: (drivers.HAS_RECOVERY_ACTION,),
    **dict.fromkeys((155, *range(158, 171)), (DriverRange("570"),)),
    **dict.fromkeys((171, 172), (DriverRange("570.158", "575"), DriverRange("580"))),
}


def why_not_on_driver(code: int, driver: str) -> str | None:
    if drivers.includes(DRIVERS.get(code, drivers.EVERY_DRIVER), driver):
        return None
    return (
        f"driver {driver} has no Xid {code}; set a driver_version from {DRIVERS[code][-1].first} on"
    )


def why_not(profile: Profile, gpu: Gpu, code: int, driver: str) -> str | None:
    """Return why this GPU cannot send the Xid."""
    reason = why_not_on_driver(code, driver) or needs.first_unmet(profile, gpu, NEEDS.get(code, ()))
    if not reason and code in _OF_BLACKWELL and gpu.text("architecture") != "blackwell":
        reason = "that Xid came with Blackwell"
    return f"GPU {gpu.index}, {gpu.name}, cannot have Xid {code}: {reason}" if reason else None
