"""MIG's capabilities: the files in /proc that name a device minor, and those devices."""

from __future__ import annotations

import functools

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Device, Entries, Entry, File
from decaf_agent.simulators.devices import gpu_device
from decaf_model.node.gpu import Gpu
from decaf_model.node.node import Node
from decaf_model.spec import mig
from decaf_model.store import DRIVER_ROOT

CAPABILITIES = f"{DRIVER_ROOT}/proc/driver/nvidia/capabilities"
MINORS = f"{DRIVER_ROOT}/proc/driver/nvidia-caps/mig-minors"
DEVICE = "/dev/nvidia-caps/nvidia-cap"
# The driver numbers every instance that there could be: config, monitor, then GPU by GPU.
CONFIG, MONITOR, FIRST = 1, 2, 3
GPUS, INSTANCES, COMPUTES = 32, 15, 8
# IMEX's comes next. GPUs past those that the driver numbers leave room for it and its neighbours.
IMEX_MANAGEMENT, ROOM = FIRST + GPUS * INSTANCES * (1 + COMPUTES), 16


def minor_of(gpu: int, instance: int, compute: int = -1) -> int:
    minor = FIRST + (gpu * INSTANCES + instance) * (1 + COMPUTES) + 1 + compute
    return minor if minor < IMEX_MANAGEMENT else minor + ROOM


def cdi_devices(node: Node, gpu: Gpu, major: int) -> list[tuple[str, dict[str, Device]]]:
    """Return each MIG device's UUID, with the device files that a container needs for it."""
    mig_devices = []
    for mig_device in node.mig_devices(gpu):
        instance = mig_device.gpu_instance_id
        instance_minor = minor_of(gpu.minor_number, instance)
        compute_minor = minor_of(gpu.minor_number, instance, mig_device.compute_instance_id)
        device_files = gpu_device(gpu.minor_number)
        for minor in (instance_minor, compute_minor):
            device_files[f"{DEVICE}{minor}"] = Device(major, minor, 0o444)
        mig_devices.append((mig_device.uuid, device_files))
    return mig_devices


@functools.cache
def _minors_file(gpus: int) -> File:
    lines = [f"config {CONFIG}\nmonitor {MONITOR}\n"]
    for gpu in range(gpus):
        for instance in range(INSTANCES):
            prefix = f"gpu{gpu}/gi{instance}"
            lines.append(f"{prefix}/access {minor_of(gpu, instance)}\n")
            for compute in range(COMPUTES):
                lines.append(f"{prefix}/ci{compute}/access {minor_of(gpu, instance, compute)}\n")
    return File("".join(lines).encode(), 0o444)


def _capabilities(node: Node, gpu: Gpu) -> dict[str, int]:
    """Return the minor number of each capability of a GPU's instances, by its file."""
    number = gpu.minor_number
    minors = {}
    for instance in node.mig_layout(gpu):
        profile = mig.find(gpu.mig_profiles, instance.profile)
        instance_id = mig.instance_id(profile, instance.start)
        folder = f"gpu{number}/mig/gi{instance_id}"
        minors[f"{folder}/access"] = minor_of(number, instance_id)
        for compute in instance.compute:
            minors[f"{folder}/ci{compute.id}/access"] = minor_of(number, instance_id, compute.id)
    return minors


class MigCaps(Simulator):
    name = "mig"
    after = ("dev", "procfs")
    depends_only_on_node = True
    owns = (
        f"{CAPABILITIES}/mig",
        f"{CAPABILITIES}/gpu[0-9]*",
        MINORS,
        f"{DRIVER_ROOT}{DEVICE}[0-9]*",
    )

    def staged(self, context: ReconcileContext) -> Entries:
        gpus = [gpu for gpu in context.gpus if gpu.has("mig")]
        if not gpus or not context.has_modules or "driver" in self.settings.disable:
            return {}
        minors = {"mig/config": CONFIG, "mig/monitor": MONITOR}
        for gpu in gpus:
            minors.update(_capabilities(context.node, gpu))
        gpu_count = max(GPUS, *(gpu.minor_number + 1 for gpu in gpus))
        major = self.settings.imex_caps_major
        entries: dict[str, Entry] = {MINORS: _minors_file(gpu_count)}
        for path, minor in minors.items():
            mode = 0o400 if minor == CONFIG else 0o444
            text = f"DeviceFileMinor: {minor}\nDeviceFileMode: {mode}\nDeviceFileModify: 1\n"
            entries[f"{CAPABILITIES}/{path}"] = File(text.encode())
            entries[f"{DRIVER_ROOT}{DEVICE}{minor}"] = Device(major, minor, mode)
        return entries
