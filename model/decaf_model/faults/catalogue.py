"""Every named fault. A new one is one row here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from decaf_model.base.tree import Tree, get
from decaf_model.faults import needs

# The recovery ladder. Each step also cures all that the ones below it do.
RESET, RESTART, REPLACEMENT = LADDER = ("gpu-reset", "restart", "replacement")
GSP_TIMEOUT_MS = 6000
REPLAYS_A_SECOND = 50


class Fault(NamedTuple):
    """
    action: the recovery action that the driver asks for.
    shows:  device fields by path, or a function from the GPU to those. The block `symptoms` has
            what only a fault can cause.
    counts: added to the GPU's counters. Those that are not volatile outlast the cure, as damage.
    takes:  the keys of an entry that say where on the GPU it is.
    """

    name: str
    about: str
    xid: int = 0
    cure: str = RESET
    action: str = "none"
    needs: tuple[needs.Need, ...] = ()
    shows: Tree | Callable[[Tree], Tree] = {}  # noqa: RUF012
    counts: Mapping[str, int] = {}
    takes: tuple[str, ...] = ()
    whole_node: bool = False

    @property
    def is_countable(self) -> bool:
        """Whether it has an Xid that can be repeated. 154 only follows a change of action."""
        return self.xid not in (0, 154)


def _ecc(path: str, count: int) -> dict[str, int]:
    return {path.format(scope): count for scope in ("volatile", "aggregate")}


def _rows(count: int, spares_left: str) -> dict[str, int]:
    banks = "remapped_rows.availability_histogram"
    return {"remapped_rows.uncorrectable": count, f"{banks}.max": -1, f"{banks}.{spares_left}": 1}


def _divided(gpu: Tree, paths: str, by: int) -> Tree:
    found = {path: get(gpu, path) for path in paths.split()}
    return {path: max(1, value // by) for path, value in found.items() if isinstance(value, int)}


def _overheated(gpu: Tree) -> Tree:
    reasons = ("hw_slowdown", "hw_thermal_slowdown", "sw_thermal_slowdown")
    return {
        "thermal.temperature_gpu_c": gpu["thermal"]["slowdown_threshold_c"] + 2,
        "dynamic_metrics.temperature": None,
        "clocks_throttle_reasons.gpu_idle": False,
        **{f"clocks_throttle_reasons.{reason}": True for reason in reasons},
        **_divided(gpu, "clocks.sm_current clocks.graphics_current", 2),
    }


def _retrained(gpu: Tree) -> Tree:
    return {
        **_divided(gpu, "pcie.current_link_gen pcie.current_link_width", 2),
        "symptoms.replay_rate": REPLAYS_A_SECOND,
    }


def _off_the_fabric(gpu: Tree) -> Tree:
    return {"fabric.state": "not_started"} if "fabric" in gpu else {}


def _of_an_adapter(name: str, about: str) -> Fault:
    """The agent shows these, in decaf_agent/infiniband/ports.py."""
    return Fault(name, about, cure=RESTART, needs=(needs.infiniband,), takes=("hca",))


_DRAM_ERROR = _ecc("ecc.errors.{}.double_bit.device_memory", 1)
_STALLS = {"symptoms.stall_ms": GSP_TIMEOUT_MS}
_FAULTS = (
    Fault("sm-exception", "A kernel read out of range. Only the Xid shows.", 13),
    Fault("mmu-fault", "A kernel used an unmapped page. Only the Xid shows.", 31),
    Fault("channel-stopped", "The driver stopped a program's channel. Only the Xid shows.", 43),
    Fault(
        "double-bit-ecc",
        "Uncorrected DRAM counts rise by one.",
        48,
        action="gpu_reset",
        needs=(needs.ecc,),
        counts=_DRAM_ERROR,
    ),
    Fault(
        "row-remap-pending",
        "A row waits for a reset to be remapped.",
        63,
        action="gpu_reset",
        needs=(needs.row_remapping,),
        shows={"remapped_rows.pending": True},
        counts=_rows(1, "high"),
    ),
    Fault(
        "row-remap-failure",
        "A bank has no spare row left, and the failure flag is set.",
        64,
        REPLACEMENT,
        "gpu_reset",
        (needs.row_remapping,),
        {"remapped_rows.failure_occurred": True},
        _rows(8, "none"),
    ),
    Fault(
        "nvlink-down",
        "One NVLink is inactive.",
        74,
        action="gpu_reset",
        needs=(needs.nvlink,),
        shows={"symptoms.link_down": True},
        takes=("link",),
    ),
    Fault(
        "fallen-off-bus",
        "Calls give GPU_IS_LOST, and lspci shows (rev ff).",
        79,
        RESTART,
        "node_reboot",
        shows={"symptoms.lost": True},
    ),
    Fault(
        "single-bit-ecc",
        "Corrected DRAM counts rise by 1,000.",
        92,
        needs=(needs.ecc,),
        counts=_ecc("ecc.errors.{}.single_bit.device_memory", 1000),
    ),
    Fault(
        "contained-ecc",
        "An error ended one program. The GPU stays usable.",
        94,
        needs=(needs.containment, needs.ecc),
    ),
    Fault(
        "uncontained-ecc",
        "Readings give RESET_REQUIRED, and uncorrected counts rise by one.",
        95,
        action="gpu_reset",
        needs=(needs.containment, needs.ecc),
        shows={"symptoms.reset_required": True},
        counts=_DRAM_ERROR,
    ),
    Fault("gsp-timeout", "Each reading takes 6 s.", 119, RESET, "gpu_reset", (needs.gsp,), _STALLS),
    Fault("gsp-exception", "As gsp-timeout.", 120, RESET, "gpu_reset", (needs.gsp,), _STALLS),
    Fault("reset-required", "Only the recovery action changes.", 154, action="gpu_reset"),
    Fault(
        "sram-failure",
        "Uncorrected SRAM counts rise by five, past the threshold.",
        cure=REPLACEMENT,
        needs=(needs.containment, needs.ecc),
        shows={"ecc.sram.threshold_exceeded": True},
        counts={
            **_ecc("ecc.sram.{}.uncorrectable_parity", 5),
            "ecc.sram.uncorrectable_sources.sm": 5,
        },
    ),
    Fault(
        "overheat",
        "Two degrees past slowdown, thermal throttling, and half the clocks.",
        cure=RESTART,
        needs=(needs.slowdown,),
        shows=_overheated,
    ),
    Fault(
        "pcie-degraded",
        "Half the generation and width, and 50 replays a second.",
        cure=RESTART,
        needs=(needs.pcie,),
        shows=_retrained,
    ),
    Fault(
        "missing-gpu",
        "NVML lists one GPU fewer. On the bus it has no driver.",
        cure=RESTART,
        shows={"symptoms.lost": True, "symptoms.missing": True},
    ),
    Fault(
        "hang",
        "Calls on the GPU block until it is healed.",
        cure=RESTART,
        shows={"symptoms.hung": True},
    ),
    Fault(
        "nvswitch-sxid",
        "SXid 20034 from the switch at the end of a link. Only the log shows it.",
        cure=RESTART,
        needs=(needs.nvswitch,),
        takes=("link",),
    ),
    _of_an_adapter("ib-port-down", "The InfiniBand port beside the GPU is down."),
    _of_an_adapter("ib-link-flap", "That port is down for 3 s of every 8."),
    _of_an_adapter("ib-rate-degraded", "That port runs on one lane of its four."),
    _of_an_adapter("ib-errors", "That port gets 100 symbol and 10 receive errors a second."),
    Fault(
        "fabric-manager-down",
        "Every GPU leaves the fabric, and the ready file goes.",
        cure=RESTART,
        needs=(needs.fabric,),
        shows=_off_the_fabric,
        whole_node=True,
    ),
    Fault(
        "driver-not-loaded",
        "Init gives DRIVER_NOT_LOADED. The modules and /proc/driver/nvidia go.",
        cure=RESTART,
        whole_node=True,
    ),
    Fault(
        "version-mismatch",
        "Init gives LIB_RM_VERSION_MISMATCH. Running clients carry on.",
        cure=RESTART,
        whole_node=True,
    ),
)
FAULTS = {fault.name: fault for fault in _FAULTS}
