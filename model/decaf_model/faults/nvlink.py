"""NVLinks, their switches and the fabric manager."""

from __future__ import annotations

from decaf_model.faults.needs import unless
from decaf_model.node.fault import RESET, RESTART, Fault, Symptoms
from decaf_model.node.gpu import Gpu
from decaf_model.node.profile import Profile


def _has_links(profile: Profile, gpu: Gpu) -> str | None:
    return unless(profile.active_links(gpu.index), "it has no active NVLink")


def _has_switches(profile: Profile, gpu: Gpu) -> str | None:
    peers = {link.peer_type for link in profile.active_links(gpu.index).values()}
    return unless(peers == {"switch"}, "its NVLinks do not end at NVSwitches")


def _in_a_fabric(profile: Profile, gpu: Gpu) -> str | None:
    return unless(gpu.has("fabric") or profile.switches, "it is in no fabric")


FAULTS = (
    Fault(
        "nvlink-down",
        "One NVLink is inactive.",
        cure=RESET,
        xid=74,
        text="NVLink: fatal error detected on link {link}(0x10000, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
        action="gpu_reset",
        needs=(_has_links,),
        symptoms=Symptoms(link_down=True),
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
        needs=(_has_switches,),
        takes=("link",),
    ),
    Fault(
        "fabric-manager-down",
        "Every GPU leaves the fabric, and the ready file goes.",
        cure=RESTART,
        needs=(_in_a_fabric,),
        symptoms=Symptoms(no_fabric_manager=True),
        shows=lambda gpu: {"fabric.state": "not_started"} if gpu.has("fabric") else {},
        whole_node=True,
    ),
)
