# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Install a release with its commands, the loader's entry and the local fact, or remove them."""

from __future__ import annotations

import json
import os
import shlex
import shutil

from ansible.module_utils.basic import AnsibleModule

from . import _release
from ._files import FileChanges, missing_folders, remove_empty, write
from ._host import (
    COMMANDS,
    DRIVER_COMMANDS,
    FACT,
    HOME,
    MARK,
    MOCK_ROOT,
    ManagedHost,
    Result,
    TaskError,
    digest_of,
    read_text,
)
from ._managers import is_running

LOADER_ENTRY = "/etc/ld.so.conf.d/decaf.conf"
COMPLETION = "/usr/local/share/bash-completion/completions/nvml-mock-ctl"
MADE_FOLDERS = f"{HOME}/folders.json"


def launcher(host: ManagedHost, name: str, *, own_smi: bool) -> str:
    current, driver = host.path(f"{HOME}/current"), host.path(f"{MOCK_ROOT}/driver")
    if name not in DRIVER_COMMANDS:
        command = [*_release.PYTHON, f"{current}/bin/{name}"]
    elif name == "nvidia-smi" and own_smi:
        command = [host.own_smi]
    else:
        command = [f"{current}/lib/decaf_model/_native/bin/{name}"]
    lines = ["#!/bin/sh", f"# {MARK}"]
    if not host.is_whole:
        lines.append(f"export MOCK_NVML_CONFIG={shlex.quote(f'{driver}/config/config.yaml')}")
        if name in (*DRIVER_COMMANDS, "decaf-scheduler"):
            lines.append(f"export LD_LIBRARY_PATH={shlex.quote(f'{driver}/usr/lib64')}")
    return "\n".join([*lines, f'exec {shlex.join(command)} "$@"\n'])


def made_folders(host: ManagedHost) -> list[str]:
    return list(json.loads(read_text(host.path(MADE_FOLDERS)) or "[]"))


def wanted_files(host: ManagedHost, wanted: Result) -> dict[str, tuple[str, int]]:
    loader = f'eval "$({shlex.quote(host.command("nvml-mock-ctl"))} completion bash)"'
    return {
        **{
            path: (launcher(host, name, own_smi=bool(wanted["smi_digest"])), 0o755)
            for name in COMMANDS
            for path in host.places_of(name)
        },
        host.path(COMPLETION): (f"# {MARK}\n{loader}\n", 0o644),
        host.path(LOADER_ENTRY): (f"# {MARK}\n{MOCK_ROOT}/driver/usr/lib64\n", 0o644),
        host.path(FACT): (_release.fact(wanted["release"]), 0o644),
    }


def put_smi(module: AnsibleModule, host: ManagedHost, files: FileChanges, wanted: Result) -> None:
    if (before := digest_of(host.own_smi)) == wanted["smi_digest"]:
        return
    files.show(host.own_smi, before, wanted["smi_digest"])
    if wanted.get("smi"):
        with open(wanted["smi"], "rb") as file:
            write(host.own_smi, file.read(), 0o755)
    elif not module.check_mode:
        os.unlink(host.own_smi)


def install(module: AnsibleModule, host: ManagedHost, files: FileChanges, wanted: Result) -> None:
    home, previous = host.path(HOME), host.release
    release, own = wanted["release"], wanted_files(host, wanted)
    was_there = os.path.isdir(folder := f"{home}/releases/{release}")
    try:
        # On record before they are made, so that a run which is cut short can be reverted.
        if folders := files.made_folders + missing_folders([*own, host.path(MADE_FOLDERS)]):
            files.put(host.path(MADE_FOLDERS), json.dumps(sorted({*made_folders(host), *folders})))
        if wanted.get("is_missing") and not _release.is_whole(folder):
            if was_there:
                files.show(folder, "damaged\n", "whole\n")
            if not module.check_mode:
                files.make_folder(f"{home}/releases")
                _release.unpack(wanted["archive"], folder)
        elif not was_there:
            raise TaskError(f"another rollout has just removed {folder}; run this again")
        for path, content in own.items():
            files.put(path, *content)
        put_smi(module, host, files, wanted)
    except (TaskError, OSError):
        if not module.check_mode:
            if not was_there:
                shutil.rmtree(folder, ignore_errors=True)
            files.undo()
        raise
    if release != previous:
        files.show(f"{home}/current", previous and f"{previous}\n", f"{release}\n")
        if not module.check_mode:
            _release.switch(host, release)


def uninstall(module: AnsibleModule, host: ManagedHost, files: FileChanges) -> None:
    if is_running(host) and not module.check_mode:
        raise TaskError("node-agent is running; remove it first, as decaf.gpu.uninstall does")
    folders, home = made_folders(host), host.path(HOME)
    for path in (path for name in COMMANDS for path in host.places_of(name)):
        if MARK in (read_text(path) or MARK):
            files.put(path, None)
    for path in (LOADER_ENTRY, FACT, COMPLETION):
        files.put(host.path(path), None)
    if os.path.isdir(home):
        files.show(f"{home}/current", f"{host.release}\n", None)
        if not module.check_mode:
            shutil.rmtree(home)
            remove_empty(folders)
