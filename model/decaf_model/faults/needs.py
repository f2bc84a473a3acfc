"""What a GPU must have for a fault to be possible. Each check returns why it is not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Optional

from decaf_model.base.tree import Tree, get
from decaf_model.spec import enums
from decaf_model.spec.infiniband import adapters
from decaf_model.spec.nvlink import links_of

Need = Callable[[Tree, Tree], Optional[str]]


def active_links(profile: Tree, gpu: Tree) -> dict[int, Tree]:
    links = enumerate(links_of(profile, gpu["index"]))
    return {number: link for number, link in links if link["state"] == "active"}


def _unless(present: object, reason: str) -> str | None:
    return None if present else reason


def _from_ampere(feature: str, gpu: Tree) -> str | None:
    architecture = gpu.get("architecture")
    reason = f"{feature} came with Ampere, and it is {str(architecture).title()}"
    return _unless(architecture not in enums.BEFORE_AMPERE, reason)


def row_remapping(_: Tree, gpu: Tree) -> str | None:
    reason = "its profile has no remapped_rows"
    return _from_ampere("row remapping", gpu) or _unless("remapped_rows" in gpu, reason)


def containment(_: Tree, gpu: Tree) -> str | None:
    return _from_ampere("error containment", gpu)


def ecc(_: Tree, gpu: Tree) -> str | None:
    return _unless(get(gpu, "ecc.mode_current") == "enabled", "its ECC is off")


def gsp(_: Tree, gpu: Tree) -> str | None:
    return _unless(get(gpu, "gsp_firmware.mode") == "enabled", "it runs no GSP firmware")


def slowdown(_: Tree, gpu: Tree) -> str | None:
    threshold = get(gpu, "thermal.slowdown_threshold_c")
    return _unless(isinstance(threshold, int), "it has no thermal.slowdown_threshold_c")


def pcie(_: Tree, gpu: Tree) -> str | None:
    sizes = get(gpu, "pcie.current_link_gen"), get(gpu, "pcie.current_link_width")
    return _unless(any(isinstance(x, int) and x > 1 for x in sizes), "its link cannot be slower")


def nvlink(profile: Tree, gpu: Tree) -> str | None:
    return _unless(active_links(profile, gpu), "it has no active NVLink")


def nvswitch(profile: Tree, gpu: Tree) -> str | None:
    peers = [link.get("remote_device_type") for link in active_links(profile, gpu).values()]
    return _unless(set(peers) == {"switch"}, "its NVLinks do not end at NVSwitches")


def infiniband(profile: Tree, _: Tree) -> str | None:
    return _unless(adapters.count(profile), "its profile has no InfiniBand adapters")


def fabric(profile: Tree, gpu: Tree) -> str | None:
    return _unless("fabric" in gpu or get(profile, "nvlink.switches"), "it is in no fabric")
