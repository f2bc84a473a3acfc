"""The checks of the release, of the library and of the kernel's paths."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from decaf_agent.core import mounts
from decaf_agent.core.staging import COMMANDS_FOLDER
from decaf_agent.service.diagnosis.base import FAIL, OK, SITE, SKIPPED, WARN, Patient, Verdict
from decaf_agent.simulators import driver, exposure
from decaf_agent.simulators.kernel_log import sinks
from decaf_agent.simulators.pci_control.simulator import MOUNT_POINTS
from decaf_model.base import files, native, programs
from decaf_model.store import DRIVER_ROOT

CLIENT_SECONDS = 20
MOST_FILES = 10
COMMANDS = ("nvidia-smi", "nvidia-bug-report.sh", "nvml-mock-ctl", "node-agent")


def release(patient: Patient) -> Iterator[Verdict]:
    folder = patient.root.path("/opt/decaf/current")
    listed = files.read_optional(f"{folder}/checksums.json") if patient.has_host else None
    if not listed:
        yield Verdict(SKIPPED, "no role has installed a release with checksums")
        return
    found = []
    for name, (digest, mode) in json.loads(listed)["files"].items():
        if not os.path.isfile(path := f"{folder}/{name}"):
            found.append(Verdict(FAIL, f"{path} is missing", SITE))
        elif os.stat(path).st_mode & 0o777 != mode:
            found.append(Verdict(FAIL, f"{path} has lost its mode, {mode:o}", SITE))
        elif hashlib.sha256(Path(path).read_bytes()).hexdigest() != digest:
            found.append(Verdict(FAIL, f"{path} has been changed", SITE))
    for name in COMMANDS:
        path = patient.root.path(f"{COMMANDS_FOLDER}/{name}")
        if not os.access(path, os.X_OK):
            found.append(Verdict(FAIL, f"{path} is missing, or cannot be run", SITE))
    yield from found[:MOST_FILES] or [Verdict(OK, f"{folder} is whole")]


def library(patient: Patient) -> Iterator[Verdict]:
    if patient.has_host and (reason := patient.why_not("driver")):
        yield reason
        return
    staged = patient.root.path(f"{driver.LIBRARY}.1") if patient.has_host else ""
    if staged and not os.path.isfile(staged):
        yield Verdict(FAIL, f"{native.SONAME} is not staged", patient.resync)
    elif patient.is_whole and (problem := _in_the_cache(patient, staged)):
        yield problem
    else:
        yield _as_a_client(patient, staged)


def _in_the_cache(patient: Patient, staged: str) -> Verdict | None:
    lines = map(str.split, patient.commands.run("ldconfig", "-p").splitlines())
    first = next((words[-1] for words in lines if words[:1] == [native.SONAME]), None)
    if first and os.path.realpath(first) == staged:
        return None
    if first and os.path.exists(first):
        return Verdict(FAIL, f"the loader prefers {first}", "remove that, and run `ldconfig`")
    has_entry = os.path.exists("/etc/ld.so.conf.d/decaf.conf")
    fix = "run `ldconfig`" if has_entry else SITE
    return Verdict(FAIL, f"{native.SONAME} is not in the loader's cache", fix)


def _as_a_client(patient: Patient, staged: str) -> Verdict:
    """On a whole host the client has this environment, which may be what is wrong."""
    name, environment = native.SONAME, dict(os.environ)
    if not patient.is_whole:
        name = staged or native.path(native.LIBRARY)
        environment["MOCK_NVML_OVERRIDES"] = patient.store.overrides_path
    command = [*programs.python("decaf_agent.service.diagnosis.client"), name]
    try:
        done = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            timeout=CLIENT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Verdict(FAIL, "a client hangs as it starts", "restart node-agent")
    answer, _, loaded = done.stdout.strip().partition("\n")
    if staged and loaded and loaded != staged:
        fix = "take its folder out of LD_LIBRARY_PATH"
        return Verdict(FAIL, f"a client here loads {loaded} in place of Decaf's", fix)
    if not done.returncode:
        return Verdict(OK, f"a client loads it and finds {answer} GPUs")
    if cause := done.stderr.strip().rpartition("\n")[2]:
        return Verdict(FAIL, cause, "fix the state first" if loaded else patient.resync)
    if _has_a_cause_for_errors(patient):
        return Verdict(WARN, f"a client gets: {answer}", "`nvml-mock-ctl reset` heals the node")
    text = f"a client gets: {answer or f'exit status {done.returncode}'}, for no injected fault"
    return Verdict(FAIL, text, "check MOCK_NVML_CONFIG here, or restart node-agent")


def _has_a_cause_for_errors(patient: Patient) -> bool:
    """Return whether a fault, a staged upgrade or an unloaded driver is what the user asked for."""
    node = patient.store.published()
    if not node:
        return False
    is_upgrading = node.installed_version != node.driver_version
    return bool(node.journal_state.in_force) or is_upgrading or not node.modules


def mounted(patient: Patient) -> Iterator[Verdict]:
    if not patient.has_host:
        yield Verdict(SKIPPED, "this node has no agent")
        return
    root = patient.root
    points = Counter(mounts.own_mounts())
    covered = {path: points[root.path(path)] for path in exposure.PATHS}
    if not patient.agent:
        left = ", ".join(path for path, count in covered.items() if count)
        fix = f"start node-agent, or run `node-agent teardown --host-root {root.folder or '/'}`"
        nothing = Verdict(SKIPPED, "no agent is running")
        yield Verdict(FAIL, f"an agent has left {left} covered", fix) if left else nothing
        return
    surfaces = patient.status.get("settings", {}).get("expose", ())
    wanted = [x for x in exposure.staged_for(root, surfaces) if os.path.exists(root.path(x))]
    found = [Verdict(FAIL, f"{x} is not covered", patient.resync) for x in wanted if not covered[x]]
    found += [
        Verdict(FAIL, f"{path} is covered {count} times", "restart node-agent")
        for path, count in covered.items()
        if count > 1
    ]
    if not patient.why_not("pci-control"):
        served = mounts.own_mounts("fuse")
        for path in MOUNT_POINTS:
            if root.entry(path) not in served and os.path.exists(root.entry(path)):
                found.append(Verdict(FAIL, f"{path} is not served", patient.resync))
    if "dev" in surfaces and os.path.exists(root.path(f"{DRIVER_ROOT}/dev/nvidiactl")):
        names = os.listdir(root.path(f"{DRIVER_ROOT}/dev"))
        absent = sorted(x for x in names if not os.path.exists(root.path(f"/dev/{x}")))
        found += [Verdict(FAIL, f"/dev/{name} is missing", patient.resync) for name in absent]
        wanted.append("/dev")
    well = Verdict(OK, f"the GPUs show in {', '.join(sorted(wanted))}")
    yield from found or [well if wanted else Verdict(SKIPPED, "nothing is exposed")]


def kernel_log(patient: Patient) -> Iterator[Verdict]:
    path = patient.status.get("settings", {}).get("kernel_log")
    if not patient.agent or path != sinks.KMSG or not os.path.exists(path):
        yield Verdict(SKIPPED, f"no agent writes to {sinks.KMSG}")
        return
    sinks.refuse_a_deaf_kernel(path)
    yield Verdict(OK, f"{path} takes the Xids")
