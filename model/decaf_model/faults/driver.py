"""The kernel driver."""

from __future__ import annotations

from decaf_model.node.fault import RESTART, Fault, Symptoms

FAULTS = (
    Fault(
        "driver-not-loaded",
        "Init gives DRIVER_NOT_LOADED. The modules and /proc/driver/nvidia go.",
        cure=RESTART,
        symptoms=Symptoms(no_driver=True),
        whole_node=True,
    ),
    Fault(
        "version-mismatch",
        "Init gives LIB_RM_VERSION_MISMATCH. Running clients carry on.",
        cure=RESTART,
        log=(
            "NVRM: API mismatch: the client has the version {client}, but",
            "NVRM: this kernel module has the version {version}.  Please",
            "NVRM: make sure that this kernel module and all NVIDIA driver",
            "NVRM: components have the same version.",
        ),
        symptoms=Symptoms(version_mismatch=True),
        whole_node=True,
    ),
)
