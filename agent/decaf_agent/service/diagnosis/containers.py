"""The checks of the CDI spec and of containerd."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator

import yaml

from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.service.diagnosis.base import FAIL, OK, SITE, SKIPPED, Patient, Verdict
from decaf_agent.simulators import cdi
from decaf_agent.simulators.containerd import config, dumps, toolkit
from decaf_agent.simulators.containerd.edits import Edits
from decaf_model.base import files
from decaf_model.spec import toolkit_paths

KIND = "nvidia.com/gpu"


def cdi_spec(patient: Patient) -> Iterator[Verdict]:
    if reason := patient.why_not("cdi"):
        yield reason
        return
    root = patient.root
    try:
        spec = yaml.safe_load(files.read_bytes(root.path(cdi.PATH)))
        edits = [spec["containerEdits"], *(device["containerEdits"] for device in spec["devices"])]
        sources = [
            x for edit in edits for key in ("mounts", "deviceNodes") for x in edit.get(key, ())
        ]
        needed = {x["hostPath"] for x in sources if "hostPath" in x}
        needed |= {hook["path"] for hook in edits[0].get("hooks", ())}
    except FileNotFoundError:
        yield Verdict(FAIL, f"{cdi.PATH} is missing", patient.resync)
        return
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        yield Verdict(FAIL, f"{cdi.PATH} is damaged", f"remove it, and {patient.resync}")
        return
    found = [
        Verdict(FAIL, f"{path} is missing, so containers fail to start", patient.resync)
        for path in sorted(needed)
        if not os.path.exists(root.path(path))
    ]
    for folder in ("/etc/cdi", os.path.dirname(cdi.PATH)):
        for path in sorted(glob.glob(f"{glob.escape(root.path(folder))}/*")):
            is_other = path.endswith((".yaml", ".json")) and path != root.path(cdi.PATH)
            if is_other and KIND.encode() in files.read_bytes(path):
                found.append(Verdict(FAIL, f"{path} also defines {KIND}", "remove it"))
    yield from found or [Verdict(OK, f"{cdi.PATH} has {len(spec['devices'])} device names")]


def runtime(patient: Patient) -> Iterator[Verdict]:
    if reason := patient.why_not("container-runtime"):
        yield reason
        return
    root, chosen = patient.root, patient.status["settings"]
    commands = HostPrograms(chosen["host_fs"] if root.folder else "/")
    absent = [name for name in toolkit_paths.PROGRAMS if not toolkit.find(root, name)]
    if not commands.find("containerd"):
        yield Verdict(FAIL, "containerd is not installed", f"install it, and {patient.resync}")
    elif absent:
        yield Verdict(FAIL, f"{', '.join(absent)} not found", f"{SITE} with decaf_containerd")
    elif not os.path.exists(root.path(toolkit_paths.LAUNCHER)):
        yield Verdict(FAIL, f"{toolkit_paths.LAUNCHER} is missing", patient.resync)
    elif os.geteuid():
        yield Verdict(SKIPPED, "only root can read containerd's config")
    else:
        yield _containerd(patient, commands)


def _containerd(patient: Patient, commands: HostPrograms) -> Verdict:
    unit = patient.status["settings"]["container_runtime_systemd_unit"]
    record = Edits(patient.root).record
    if not record:
        return Verdict(FAIL, "containerd has no nvidia handler of Decaf's", patient.resync)
    paths = config.Paths(*record["paths"])
    goal = config.Goal(dumps.of_the_site(commands, paths), nri_socket="")
    for name in goal.differences(dumps.in_effect(commands, paths)):
        if config.NRI not in name:
            return Verdict(FAIL, f"containerd's config has the wrong {name}", patient.resync)
    if patient.has_systemd and commands.unit_state(unit) != "active":
        return Verdict(FAIL, f"{unit} is not running", f"run `systemctl start {unit}`")
    return Verdict(OK, f"containerd's default handler is {config.HANDLER}")
