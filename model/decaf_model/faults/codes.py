"""What each Xid says and does when it is sent by its code alone.

The texts have the formats of the driver's source or of public logs. Their numbers are examples.
"""

from __future__ import annotations

from typing import NamedTuple

from decaf_model.faults.application import CHANNEL
from decaf_model.faults.catalogue import FAULTS
from decaf_model.faults.firmware import runs_gsp
from decaf_model.faults.memory import has_containment, has_ecc
from decaf_model.faults.needs import unless
from decaf_model.faults.nvlink import fifth_generation, has_links, is_blackwell
from decaf_model.node.fault import CULPRIT, EVERYONE, NOBODY, Need, Xid
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile


class Meaning(NamedTuple):
    """`log` has the records that follow the Xid's own."""

    xid: Xid
    kills: str
    log: tuple[str, ...] = ()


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
        144: fifth_generation("SAW_MVB Fatal", 0x1, 0x2),
        146: fifth_generation("TLW_CTRL Fatal", 0x9, 0x4),
        150: fifth_generation("MSE_WATCHDOG Fatal", 0x0, 0x0),
    },
    NOBODY: {
        16: "Head 00000000 Count 00000001",
        38: "0008 00000000 00000000 00000000 00000000 00000000",
        78: "Guest driver is incompatible with host driver",
        108: "NVLink remote translation error: faulted @ 0x7f81_d0ab1000."
        " Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE",
        136: "NVLink: Link training failed for link {link}(0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
        137: "RLW_RXPIPE interrupt hit on link {link} on GPU{index}: PRIV Error",
        147: fifth_generation("TREX Nonfatal", 0xE, 0x1),
        148: fifth_generation("NVLPW_CTRL Nonfatal", 0xF, 0x80000000),
        156: "Retiring TPC 0 from GPC 0 with a spare from the same GPC.",
        157: "Unable to retire TPC 0 from GPC 0 as there are no spare TPCs available.",
        160: "Marking Channel 0 in FBPA 0 along with its pair for repair."
        " Perform GPU reset to activate repair.",
        161: "Repairing Channel failed as there are no more spare channels.",
    },
}


def _meanings() -> dict[int, Meaning]:
    """A code has the text of the first fault that starts with it, or else that has it later."""
    found: dict[int, Meaning] = {}
    reports = [(fault, report) for fault in FAULTS.values() for report in fault.reports]
    for fault, report in reports:
        for first in report.xids[:1]:
            found.setdefault(first.code, Meaning(first, fault.kills, fault.log))
    for later in (xid for _, report in reports for xid in report.xids[1:]):
        found.setdefault(later.code, Meaning(later, NOBODY))
    for kills, texts in _TEXTS.items():
        for code, text in texts.items():
            found[code] = Meaning(Xid(code, text, kills == CULPRIT), kills)
    return found


KNOWN = _meanings()


def meaning_of(code: int) -> Meaning:
    kills = CULPRIT if code in _OF_A_PROGRAM else NOBODY
    return KNOWN.get(code) or Meaning(Xid(code, CHANNEL, kills == CULPRIT), kills)


def _has_fifth_generation_links(profile: Profile, gpu: Gpu) -> str | None:
    return has_links(profile, gpu) or unless(is_blackwell(gpu), "that Xid came with Blackwell")


# The codes that come from a part which not every GPU has.
NEEDS: dict[int, tuple[Need, ...]] = {
    74: (has_links,),
    **dict.fromkeys((48, 92), (has_ecc,)),
    **dict.fromkeys((94, 95), (has_containment, has_ecc)),
    **dict.fromkeys((119, 120), (runs_gsp,)),
    **dict.fromkeys(range(144, 151), (_has_fifth_generation_links,)),
}


def why_not(profile: Profile, gpu: Gpu, code: int) -> str | None:
    """Return why this GPU cannot send the Xid."""
    for need in NEEDS.get(code, ()):
        if reason := need(profile, gpu):
            return f"GPU {gpu.index}, {gpu.name}, cannot have Xid {code}: {reason}"
    return None
