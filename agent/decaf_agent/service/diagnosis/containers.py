"""The checks of the CDI spec and of containerd."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from decaf_agent.core.host_programs import HostPrograms
from decaf_agent.service.diagnosis.base import (
    FAIL,
    OK,
    SITE,
    SKIPPED,
    Inspection,
    Verdict,
    problems_or,
)
from decaf_agent.simulators import cdi
from decaf_agent.simulators.containerd import config, dumps, toolkit
from decaf_agent.simulators.containerd.edits import Edits
from decaf_model.base import files
from decaf_model.spec import toolkit_paths

KIND = "nvidia.com/gpu"


class CdiContents(NamedTuple):
    device_count: int
    host_paths: set[str]


def cdi_spec(inspection: Inspection) -> Iterator[Verdict]:
    """Check that the spec is whole, that all it names is there, and that it has no rival."""
    skipped = inspection.skip_unless_on("cdi")
    if skipped:
        yield skipped
        return
    root = inspection.root
    try:
        contents = _read_cdi_spec(root.path(cdi.PATH))
    except FileNotFoundError:
        yield Verdict(FAIL, f"{cdi.PATH} is missing", inspection.resync)
        return
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        yield Verdict(FAIL, f"{cdi.PATH} is damaged", f"remove it, and {inspection.resync}")
        return
    problems = []
    for path in sorted(contents.host_paths):
        if not os.path.exists(root.path(path)):
            text = f"{path} is missing, so containers fail to start"
            problems.append(Verdict(FAIL, text, inspection.resync))
    for folder in ("/etc/cdi", os.path.dirname(cdi.PATH)):
        for path in sorted(glob.glob(f"{glob.escape(root.path(folder))}/*")):
            is_other = path.endswith((".yaml", ".json")) and path != root.path(cdi.PATH)
            if is_other and KIND.encode() in files.read_bytes(path):
                problems.append(Verdict(FAIL, f"{path} also defines {KIND}", "remove it"))
    summary = f"{cdi.PATH} has {contents.device_count} device names"
    yield from problems_or(problems, Verdict(OK, summary))


def _read_cdi_spec(path: str) -> CdiContents:
    spec = yaml.safe_load(files.read_bytes(path))
    host_paths = {hook["path"] for hook in spec["containerEdits"].get("hooks", ())}
    for section in [spec, *spec["devices"]]:
        edits = section["containerEdits"]
        for source in [*edits.get("mounts", ()), *edits.get("deviceNodes", ())]:
            if "hostPath" in source:
                host_paths.add(source["hostPath"])
    return CdiContents(len(spec["devices"]), host_paths)


def runtime(inspection: Inspection) -> Iterator[Verdict]:
    """Check that containerd and the toolkit are installed, and that containerd is set up."""
    skipped = inspection.skip_unless_on("container-runtime")
    if skipped:
        yield skipped
        return
    assert inspection.status
    root = inspection.root
    settings = inspection.status.settings
    programs = HostPrograms(settings.host_fs if root.folder else "/")
    absent = [name for name in toolkit_paths.PROGRAMS if not toolkit.find(root, name)]
    if not programs.find("containerd"):
        yield Verdict(FAIL, "containerd is not installed", f"install it, and {inspection.resync}")
    elif absent:
        yield Verdict(FAIL, f"{', '.join(absent)} not found", f"{SITE} with decaf_containerd")
    elif not os.path.exists(root.path(toolkit_paths.LAUNCHER)):
        yield Verdict(FAIL, f"{toolkit_paths.LAUNCHER} is missing", inspection.resync)
    elif os.geteuid():
        yield Verdict(SKIPPED, "only root can read containerd's config")
    else:
        yield _containerd(inspection, programs, settings.container_runtime_systemd_unit)


def _containerd(inspection: Inspection, programs: HostPrograms, unit: str) -> Verdict:
    record = Edits(inspection.root).record
    if not record:
        return Verdict(FAIL, "containerd has no nvidia handler of Decaf's", inspection.resync)
    paths = record.paths
    goal = config.Goal(dumps.of_the_site(programs, paths), nri_socket="")
    for name in goal.differences(dumps.in_effect(programs, paths)):
        if config.NRI not in name:
            return Verdict(FAIL, f"containerd's config has the wrong {name}", inspection.resync)
    if inspection.has_systemd and programs.unit_state(unit) != "active":
        return Verdict(FAIL, f"{unit} is not running", f"run `systemctl start {unit}`")
    return Verdict(OK, f"containerd's default handler is {config.HANDLER}")
