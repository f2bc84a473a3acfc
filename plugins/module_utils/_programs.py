# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Install a release with its commands, the loader's entry and the local fact, or remove them."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from typing import NamedTuple

from . import _release
from ._files import Content, FileChanges, missing_folders, remove_empty, write
from ._host import (
    DRIVER_COMMANDS,
    FACT,
    HOME,
    MARK,
    MOCK_ROOT,
    ManagedHost,
    Result,
    Task,
    TaskError,
    digest_of,
    last_line,
    read_text,
)
from ._lock import install_lock
from ._managers import is_running, run_command

LOADER_ENTRY = "/etc/ld.so.conf.d/decaf.conf"
LIBRARY_FOLDER = f"{MOCK_ROOT}/driver/usr/lib64"
COMPLETION = "/usr/local/share/bash-completion/completions/nvml-mock-ctl"
MADE_FOLDERS = f"{HOME}/folders.json"


class DesiredRelease(NamedTuple):
    """The option `wanted` of module payload. `archive` and `smi` are files that were sent."""

    release: str
    smi_digest: str | None
    is_missing: bool = False
    archive: str = ""
    smi: str = ""


def run(task: Task, host: ManagedHost) -> Result:
    """Do the work of module payload."""
    files = FileChanges(check_mode=task.check_mode)
    is_wanted = task.params["state"] == "present"
    if is_wanted:
        files.make_folder(host.root)
    with install_lock(task, host):
        if is_wanted:
            install(host, files, DesiredRelease(**task.params["wanted"]))
        else:
            _uninstall(host, files)
        # A first install has no library yet. The agent's unit runs ldconfig once it has.
        is_cache_stale = LOADER_ENTRY in files and (os.path.isdir(LIBRARY_FOLDER) or not is_wanted)
        if is_cache_stale and host.is_whole_machine and not task.check_mode:
            _update_loader_cache()
    return {"changed": bool(files.diff), "diff": files.diff, "release": host.release}


def install(host: ManagedHost, files: FileChanges, desired: DesiredRelease) -> None:
    """Make the release current, or fail and leave the host as it was."""
    previous = host.release
    folder = host.path(f"{_release.RELEASES}/{desired.release}")
    had_folder = os.path.isdir(folder)
    contents = _desired_files(host, desired)
    try:
        _record_new_folders(host, files, list(contents))
        if desired.is_missing and not _release.is_intact(folder):
            _place_release(files, desired.archive, folder)
        elif not had_folder:
            raise TaskError(f"another rollout has just removed {folder}; run this again")
        for path, content in contents.items():
            files.put(path, content.text, content.mode)
        _place_smi(host, files, desired)
    except (TaskError, OSError):
        if not files.check_mode:
            if not had_folder:
                shutil.rmtree(folder, ignore_errors=True)
            files.undo()
        raise
    if desired.release != previous:
        before = f"{previous}\n" if previous else None
        files.show(host.path(f"{HOME}/current"), before, f"{desired.release}\n")
        if not files.check_mode:
            _release.switch(host, desired.release)


def _desired_files(host: ManagedHost, desired: DesiredRelease) -> dict[str, Content]:
    contents = {}
    for path, name in host.launcher_paths().items():
        script = _launcher(host, name, has_supplied_smi=bool(desired.smi_digest))
        contents[path] = Content(script, 0o755)
    completion = f'eval "$({shlex.quote(host.command("nvml-mock-ctl"))} completion bash)"'
    contents[host.path(COMPLETION)] = Content(f"# {MARK}\n{completion}\n")
    contents[host.path(LOADER_ENTRY)] = Content(f"# {MARK}\n{LIBRARY_FOLDER}\n")
    contents[host.path(FACT)] = Content(_release.fact(desired.release))
    return contents


def _launcher(host: ManagedHost, name: str, *, has_supplied_smi: bool) -> str:
    """Return the script that runs a command of the current release."""
    current = host.path(f"{HOME}/current")
    if name not in DRIVER_COMMANDS:
        command = [*_release.PYTHON, f"{current}/bin/{name}"]
    elif name == "nvidia-smi" and has_supplied_smi:
        command = [host.supplied_smi]
    else:
        command = [f"{current}/lib/decaf_model/_native/bin/{name}"]
    lines = ["#!/bin/sh", f"# {MARK}"]
    if not host.is_whole_machine:
        config = host.path(f"{MOCK_ROOT}/driver/config/config.yaml")
        lines.append(f"export MOCK_NVML_CONFIG={shlex.quote(config)}")
        if name in DRIVER_COMMANDS or name == "decaf-scheduler":
            lines.append(f"export LD_LIBRARY_PATH={shlex.quote(host.path(LIBRARY_FOLDER))}")
    lines.append(f'exec {shlex.join(command)} "$@"\n')
    return "\n".join(lines)


def _recorded_folders(host: ManagedHost) -> list[str]:
    return list(json.loads(read_text(host.path(MADE_FOLDERS)) or "[]"))


def _record_new_folders(host: ManagedHost, files: FileChanges, paths: list[str]) -> None:
    """List folders before they are made, so that a run which is cut short can be reverted."""
    record = host.path(MADE_FOLDERS)
    new_folders = files.made_folders + missing_folders([*paths, record])
    if new_folders:
        files.put(record, json.dumps(sorted(set(_recorded_folders(host) + new_folders))))


def _place_release(files: FileChanges, archive: str, folder: str) -> None:
    if os.path.isdir(folder):
        files.show(folder, "damaged\n", "whole\n")
    if not files.check_mode:
        from ._unpack import unpack  # Its imports would slow every visit to a converged host.

        files.make_folder(os.path.dirname(folder))
        unpack(archive, folder)


def _place_smi(host: ManagedHost, files: FileChanges, desired: DesiredRelease) -> None:
    digest = digest_of(host.supplied_smi)
    if digest == desired.smi_digest:
        return
    files.show(host.supplied_smi, digest, desired.smi_digest)
    if desired.smi:
        with open(desired.smi, "rb") as file:
            write(host.supplied_smi, file.read(), 0o755)
    elif not files.check_mode:
        os.unlink(host.supplied_smi)


def _uninstall(host: ManagedHost, files: FileChanges) -> None:
    if is_running(host) and not files.check_mode:
        raise TaskError("node-agent is running; remove it first, as decaf.gpu.uninstall does")
    made_folders = _recorded_folders(host)
    for path in host.launcher_paths():
        script = read_text(path)
        if not script or MARK in script:
            files.put(path, None)
    for path in (LOADER_ENTRY, FACT, COMPLETION):
        files.put(host.path(path), None)
    home = host.path(HOME)
    if os.path.isdir(home):
        files.show(f"{home}/current", f"{host.release}\n", None)
        if not files.check_mode:
            shutil.rmtree(home)
            remove_empty(made_folders)


def _update_loader_cache() -> None:
    ldconfig = run_command("/sbin/ldconfig")
    if ldconfig.returncode:
        raise TaskError(f"ldconfig failed: {last_line(ldconfig.stderr)}")
