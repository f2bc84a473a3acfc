# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Refuse a host that Decaf must not touch, and find out whether it is converged."""

from __future__ import annotations

import glob
import os
from typing import NamedTuple

from . import _programs, _release, _service
from ._files import FileChanges
from ._host import MACHINES, MARK, ManagedHost, Result, Task, TaskError, digest_of, read_text
from ._lock import install_lock
from ._real_hardware import find_real_hardware


class HostSurvey(NamedTuple):
    """What preflight returns as `host`. `releases` are those that are intact."""

    machine: str
    glibc: str
    release: str | None
    releases: list[str]
    smi_digest: str | None


def run(task: Task, host: ManagedHost) -> Result:
    """Do the work of module preflight."""
    hardware = next(find_real_hardware(host), None)
    if hardware:
        raise TaskError(f"this host has a real NVIDIA {hardware}; take it out of the play")
    for path in host.launcher_paths():
        if os.path.lexists(path) and MARK not in (read_text(path) or ""):
            raise TaskError(f"{path} is not Decaf's, and would be replaced; move it first")
    machine = os.uname().machine
    glibc = _glibc_version()
    if machine not in MACHINES or not glibc:
        raise TaskError(f"Decaf needs Linux with glibc, on {' or '.join(MACHINES)}")
    if host.is_whole_machine and not os.path.isdir("/run/systemd/system"):
        raise TaskError("this host does not run systemd; set decaf_root to keep a node in a folder")
    survey = HostSurvey(
        machine, glibc, host.release, _intact_releases(host), digest_of(host.supplied_smi)
    )
    converged = _is_converged(task, host, survey)
    return {"changed": False, "host": survey._asdict(), "converged": converged}


def _glibc_version() -> str | None:
    try:
        description = os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (ValueError, OSError):
        return None
    library, _space, version = description.partition(" ")
    return version if library == "glibc" else None


def _intact_releases(host: ManagedHost) -> list[str]:
    folders = glob.glob(glob.escape(host.path(_release.RELEASES)) + "/*")
    return sorted(os.path.basename(folder) for folder in folders if _release.is_intact(folder))


def _is_converged(task: Task, host: ManagedHost, survey: HostSurvey) -> bool:
    """Ask the installers, in check mode, whether the host is converged on its own release."""
    if not task.params["agent"] or not survey.release or survey.release not in survey.releases:
        return False
    files = FileChanges(check_mode=True)
    with install_lock(task, host):
        status = host.agent_status()
        if not survey.release == host.release == host.release_at(_release.LAST_GOOD):
            return False
        _programs.install(host, files, _programs.DesiredRelease(survey.release, survey.smi_digest))
        desired = _service.DesiredService.from_options(task.params["agent"])
        would_restart = _service.Service(task, host, files).install(desired)
    if would_restart or files.diff:
        return False
    if _service.problems_in(status) or not _service.has_settled(status):
        return False
    for warning in status.warnings:
        task.warn(warning)
    return True
