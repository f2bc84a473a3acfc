"""The kernel driver."""

from __future__ import annotations

from decaf_model.node.fault import RELOAD, Fault, Symptoms

# A staged upgrade logs this too.
MISMATCH = (
    "NVRM: API mismatch: the client '{name}' (pid {pid})\n"
    "NVRM: has the version {client}, but this kernel module has\n"
    "NVRM: the version {version}.  Please make sure that this\n"
    "NVRM: kernel module and all NVIDIA driver components\n"
    "NVRM: have the same version."
)
FAULTS = (
    Fault(
        "driver-not-loaded",
        "Init gives DRIVER_NOT_LOADED. The modules and /proc/driver/nvidia go.",
        cure=RELOAD,
        symptoms=Symptoms(no_driver=True),
        whole_node=True,
    ),
    Fault(
        "version-mismatch",
        "Init gives LIB_RM_VERSION_MISMATCH, and is logged. Running clients carry on.",
        cure=RELOAD,
        symptoms=Symptoms(version_mismatch=True),
        whole_node=True,
    ),
)
