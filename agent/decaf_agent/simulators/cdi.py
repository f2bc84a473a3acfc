"""The CDI spec, from which container runtimes give a container its GPUs."""

from __future__ import annotations

import os
from collections.abc import Mapping

from decaf_agent.core.context import ReconcileContext
from decaf_agent.core.simulator import Simulator
from decaf_agent.core.staging import Device, Entries, File
from decaf_agent.simulators import cuda, devices, driver, imex, mig_caps
from decaf_agent.simulators.containerd import toolkit
from decaf_agent.simulators.infiniband import paths as infiniband
from decaf_model.base import document, files, programs
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree
from decaf_model.spec import toolkit_paths
from decaf_model.store import DRIVER_ROOT

PATH = "/var/run/cdi/nvidia.yaml"
# The lowest that has hostPath and names that start with a digit. containerd 1.7.0 knows no later.
VERSION = "0.5.0"
HEADING = b"# Written by Decaf's node-agent.\n"
LIBRARIES = "/usr/lib64"
NAME_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789_-.:")


def _mount(host_path: str, container_path: str) -> Tree:
    options = ["ro", "nosuid", "nodev", "bind"]
    return {"hostPath": host_path, "containerPath": container_path, "options": options}


def _hook(program: str, *args: str) -> Tree:
    return {"hookName": "createContainer", "path": program, "args": [toolkit_paths.HOOK, *args]}


def _infiniband_hook() -> Tree:
    command = programs.python("decaf_agent.simulators.infiniband.hook")
    return {"hookName": "createContainer", "path": command[0], "args": command}


def _is_cdi_name(name: str) -> bool:
    """A profile's UUID may be any text, and one bad name would void the whole spec."""
    return NAME_CHARACTERS.issuperset(name.lower()) and (name[0] + name[-1]).isalnum()


class Cdi(Simulator):
    name = "cdi"
    after = ("container-runtime",)  # The spec uses its hook.
    owns_outside = (PATH,)
    _spec: Tree | None = None
    _text = b""

    def applied(self, context: ReconcileContext) -> Entries:
        if self._is_foreign():
            raise DecafError(f"{PATH} belongs to another driver; remove it, or disable cdi")
        spec: Tree = {
            "cdiVersion": VERSION,
            "kind": "nvidia.com/gpu",
            "devices": [
                {"name": name, "containerEdits": {"deviceNodes": self._nodes(wanted)}}
                for name, wanted in self._devices(context).items()
            ],
            "containerEdits": {
                "deviceNodes": self._nodes(devices.CONTROL),
                **self._programs(context),
            },
        }
        if self.root.folder == "" and any(x.startswith(infiniband.CLASSES) for x in context.staged):
            spec["containerEdits"].setdefault("hooks", []).append(_infiniband_hook())
        if spec != self._spec:
            self._spec, self._text = spec, HEADING + document.dump(spec).encode()
        return {PATH: File(self._text)}

    def revoke(self) -> None:
        if not self._is_foreign():
            super().revoke()

    def _is_foreign(self) -> bool:
        return not (files.read_optional(self.root.entry(PATH)) or HEADING).startswith(HEADING)

    def _devices(self, context: ReconcileContext) -> dict[str, dict[str, Device]]:
        named: dict[str, dict[str, Device]] = {"all": {}}
        for gpu in context.gpus:
            own = devices.gpu_device(gpu.minor_number)
            named["all"].update(own)
            parts = mig_caps.cdi_devices(context.node, gpu, self.settings.imex_caps_major)
            for place, (uuid, needed) in enumerate(parts):
                named[f"{gpu.index}:{place}"] = named[uuid] = needed
                named["all"].update(needed)
            named[str(gpu.index)] = own
            if _is_cdi_name(gpu.uuid):
                named.setdefault(gpu.uuid, own)
            else:
                self.warnings.report(gpu.uuid, "CDI cannot have this name; use the GPU's index")
        return named

    def _nodes(self, wanted: Mapping[str, Device]) -> list[Tree]:
        nodes = []
        for path, device in wanted.items():
            node = {"path": path, "type": "c", "major": device.major, "minor": device.minor}
            staged = os.path.exists(self.root.entry(DRIVER_ROOT + path))
            nodes.append({**node, "hostPath": DRIVER_ROOT + path} if staged else node)
        return nodes

    def _programs(self, context: ReconcileContext) -> Tree:
        """Only what is staged, as a missing source fails the container. The config folder is
        mounted whole, so that a container follows a state file that is replaced.
        """
        config = f"{DRIVER_ROOT}/config"
        staged = [path for path in (driver.SMI, *imex.PROGRAMS) if path in context.staged]
        mounts = [
            _mount(config, config),
            *(_mount(x, x.removeprefix(DRIVER_ROOT)) for x in staged),
        ]
        names = [
            (os.path.basename(library), versioned)
            for library in (driver.LIBRARY, cuda.LIBRARY)
            if (versioned := f"{library}.{context.node.installed_version}") in context.staged
        ]
        mounts += [_mount(path, f"{LIBRARIES}/{os.path.basename(path)}") for _, path in names]
        if names and (hook := toolkit.find(self.root, toolkit_paths.HOOK)):
            links = [
                f"--link={target}::{LIBRARIES}/{link}"
                for name, path in names
                for target, link in ((os.path.basename(path), f"{name}.1"), (f"{name}.1", name))
            ]
            hooks = [
                _hook(hook, "create-symlinks", *links),
                _hook(hook, "update-ldcache", f"--folder={LIBRARIES}"),
            ]
            return {"mounts": mounts, "hooks": hooks}
        # With no hook to update the loader's cache, go where each family's loader looks anyway.
        folders = LIBRARIES, f"/usr/lib/{os.uname().machine}-linux-gnu"
        mounts += [_mount(path, f"{folder}/{name}.1") for name, path in names for folder in folders]
        return {"mounts": mounts}
