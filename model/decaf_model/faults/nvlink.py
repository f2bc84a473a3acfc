"""NVLinks, their switches and the fabric manager."""

from __future__ import annotations

from decaf_model.faults.needs import unless
from decaf_model.node.fault import (
    EVERYONE,
    MANAGER_RESTART,
    RESET,
    RESTART,
    Fault,
    Report,
    Symptoms,
    Xid,
)
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile


def has_links(profile: Profile, gpu: Gpu) -> str | None:
    return unless(profile.active_links(gpu.index), "it has no active NVLink")


def _has_switches(profile: Profile, gpu: Gpu) -> str | None:
    peers = {link.peer_type for link in profile.active_links(gpu.index).values()}
    return unless(peers == {"switch"}, "its NVLinks do not end at NVSwitches")


def _in_a_fabric(profile: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.has("fabric") or profile.switches, "it is in no fabric")


def _registers(_: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.has("fabric"), "it reports no fabric state")


def is_blackwell(gpu: Gpu) -> bool:
    return gpu.text("architecture") == "blackwell"


def _has_sxids(_: Profile, gpu: Gpu) -> str | None:
    return unless(not is_blackwell(gpu), "no real Blackwell node logs an SXid")


def fifth_generation(heading: str, info: int, status: int) -> str:
    """The text of Xids 144 to 150. Bits 6:0 of `info` name the unit, and 25:20 the cause."""
    words = " ".join(f"{word:#010x}" for word in (info, status, 0, 0, 0, 0))
    return f"{heading} XC0 i0 Link {{link:02}} ({words})"


_LINK_EVENT = Xid(149, fifth_generation("NETIR_LINK_EVT  Fatal  ", 0x00200011, 0))
_BAD_PACKET = Xid(145, fifth_generation("RLW_RXPIPE Nonfatal", 0x6, 0x8))
FAULTS = (
    Fault(
        "nvlink-down",
        "One NVLink is inactive.",
        cure=RESET,
        xid=74,
        text="NVLink: fatal error detected on link {link}(0x10000, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
        action="gpu_reset",
        unless=(is_blackwell, Report((_LINK_EVENT,), ("drain_and_reset", "gpu_reset"))),
        kills=EVERYONE,
        needs=(has_links,),
        symptoms=Symptoms(link_down=True),
        takes=("link",),
    ),
    Fault(
        "nvlink-degraded",
        "One NVLink stays active, with 10 errors a second.",
        cure=RESET,
        unless=(is_blackwell, Report((_BAD_PACKET,), ())),
        needs=(has_links,),
        symptoms=Symptoms(link_errors_a_second=10),
        takes=("link",),
    ),
    Fault(
        "nvswitch-sxid",
        "SXid 20034 from the switch at the end of a link. Only the log shows it.",
        cure=RESTART,
        log=(
            "nvidia-nvswitch{switch}: SXid (PCI:{switch_address}): 20034, Fatal,"
            " Link {link} LTSSM Fault Up",
        ),
        kills=EVERYONE,
        needs=(_has_switches,),
        real_on=(_has_sxids,),
        takes=("link",),
    ),
    Fault(
        "fabric-manager-down",
        "Every GPU's fabric state is In Progress, and the ready file goes.",
        cure=MANAGER_RESTART,
        needs=(_in_a_fabric,),
        symptoms=Symptoms(no_fabric_manager=True),
        shows=lambda gpu: {"fabric.state": "in_progress"} if gpu.has("fabric") else {},
        whole_node=True,
    ),
    Fault(
        "fabric-refused",
        "The fabric state is Completed, with the status Insufficient Resources.",
        cure=RESET,
        needs=(_registers,),
        shows={"fabric.status": "insufficient_resources"},
    ),
)
