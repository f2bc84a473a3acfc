"""What each named fault must give, written out from NVIDIA's Xid catalog and the driver's logs."""

from typing import NamedTuple

NONE, RESET, REBOOT = 0, 1, 2  # nvmlDeviceGpuRecoveryAction_t


class Expected(NamedTuple):
    xid: int | None
    action: int
    cure: str
    whole_node: bool = False
    has_link: bool = False


# Those of adapters need InfiniBand to be on, and have tests of their own.
GPU_FAULTS = {
    "sm-exception": Expected(13, NONE, "gpu-reset"),
    "mmu-fault": Expected(31, NONE, "gpu-reset"),
    "channel-stopped": Expected(43, NONE, "gpu-reset"),
    "double-bit-ecc": Expected(48, RESET, "gpu-reset"),
    "row-remap-pending": Expected(63, RESET, "gpu-reset"),
    "row-remap-failure": Expected(64, RESET, "replacement"),
    "nvlink-down": Expected(74, RESET, "gpu-reset", has_link=True),
    "fallen-off-bus": Expected(79, REBOOT, "restart"),
    "single-bit-ecc": Expected(92, NONE, "gpu-reset"),
    "contained-ecc": Expected(94, NONE, "gpu-reset"),
    "uncontained-ecc": Expected(95, RESET, "gpu-reset"),
    "gsp-timeout": Expected(119, RESET, "gpu-reset"),
    "gsp-exception": Expected(120, RESET, "gpu-reset"),
    "reset-required": Expected(None, RESET, "gpu-reset"),
    "sram-failure": Expected(None, NONE, "replacement"),
    "overheat": Expected(None, NONE, "restart"),
    "pcie-degraded": Expected(None, NONE, "restart"),
    "missing-gpu": Expected(None, NONE, "restart"),
    "hang": Expected(None, NONE, "restart"),
    "nvswitch-sxid": Expected(None, NONE, "restart", has_link=True),
    "fabric-manager-down": Expected(None, NONE, "restart", whole_node=True),
    "driver-not-loaded": Expected(None, NONE, "driver-reload", whole_node=True),
    "version-mismatch": Expected(None, NONE, "driver-reload", whole_node=True),
}
ADAPTER_FAULTS = ("ib-port-down", "ib-link-flap", "ib-rate-degraded", "ib-errors")
