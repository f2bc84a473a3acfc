# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Write the agent's files and unit and wait until it is ready, or remove it."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from typing import Union

from ansible.module_utils.basic import AnsibleModule

from . import _release
from ._ctl import NOT_INSTALLED
from ._files import FileChanges, remove_empty
from ._host import (
    CONFIG_FOLDER,
    MARK,
    MOCK_ROOT,
    RUN_FOLDER,
    ManagedHost,
    Result,
    TaskError,
    digest_of,
    read_text,
)
from ._managers import (
    UNIT,
    UNIT_PATH,
    Process,
    Systemd,
    is_running,
    last_complaint,
    wait_until,
)

Manager = Union[Systemd, Process]
DOCUMENTS = ("config.yaml", "topology.yaml", "ib-fabric.yaml", "staged-driver", "faults.yaml")
SECRET = f"{CONFIG_FOLDER}/ib-secret"
ENVIRONMENT = f"{CONFIG_FOLDER}/agent.env"
SETTINGS = f"{CONFIG_FOLDER}/settings.json"
MAIN_ROLE = "node_agent"
NO_KERNEL_LOG = "kernel-log: Xids are not announced"


def environment_file(environment: dict[str, str]) -> str:
    """Within double quotes, systemd and sh take every other character as it is."""
    escaped = {name: re.sub(r'(["\\$`])', r"\\\1", value) for name, value in environment.items()}
    return f"# {MARK}\n" + "".join(f'{name}="{escaped[name]}"\n' for name in sorted(escaped))


def read_environment(text: str) -> dict[str, str]:
    pairs = re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE)
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in pairs}


def wanted_settings(host: ManagedHost, wanted: Result) -> Result:
    stored = json.loads(read_text(host.path(SETTINGS)) or "{}").get("roles", {})
    return {role: own for role, own in {**stored, **wanted["settings"]}.items() if own}


def wanted_environment(host: ManagedHost, settings: Result, unit: str | None) -> dict[str, str]:
    """The agent reports DECAF_ROLLOUT, so a restart that a failed run missed is made up for."""
    environment = dict(settings[MAIN_ROLE])
    for role in sorted(set(settings) - {MAIN_ROLE}):
        environment.update(settings[role])
    if smi := digest_of(host.own_smi):
        environment["DECAF_NVIDIA_SMI"] = host.own_smi
    needs_a_restart = json.dumps([host.release, smi, unit, environment], sort_keys=True)
    return {
        **environment,
        "DECAF_ROLLOUT": hashlib.sha256(needs_a_restart.encode()).hexdigest()[:16],
    }


def manager_of(module: AnsibleModule, host: ManagedHost) -> Manager:
    return Systemd(module) if host.is_whole else Process(host)


def has_settled(status: Result) -> bool:
    """Whether the agent has read its files as they are now, and is ready or has failed."""
    read = all(digest_of(path) in (seen, None) for path, seen in status.get("inputs", {}).items())
    # The fabric's init delay is something to observe, so the task does not sit it out.
    ready = status and not set(status["pending"]) - {"fabric-manager"}
    return bool(read and (ready or status.get("errors")))


def problems_in(status: Result) -> list[str]:
    found = [*status.get("errors", {}).values(), status.get("refused", {}).get("profile")]
    return list(filter(None, found))


def wait_for_agent(
    module: AnsibleModule, host: ManagedHost, manager: Manager, timeout: int
) -> None:
    in_time = wait_until(lambda: has_settled(host.agent_status), timeout)
    status = host.agent_status
    if (problems := problems_in(status)) or not in_time:
        cause = "; ".join(problems or status.get("pending", {}).values())
        raise TaskError(f"node-agent is not ready: {cause or last_complaint(manager.log())}")
    for warning in status["warnings"]:
        if warning.startswith(NO_KERNEL_LOG):  # Whatever reads the log would pass a broken node.
            fix = "mend that, or set node_agent_kernel_log to a file, or to '' to do without"
            raise TaskError(f"{warning}; {fix}")
        module.warn(warning)


def install(module: AnsibleModule, host: ManagedHost, files: FileChanges, wanted: Result) -> bool:
    """Returns whether the agent was started or restarted."""
    manager = manager_of(module, host)
    if 0 < len((wanted["ib_secret"] or "").strip().encode()) < 16:
        raise TaskError("the InfiniBand secret is shorter than 16 bytes; make a longer one")
    settings = wanted_settings(host, wanted)
    stored = json.dumps({"version": 1, "roles": settings}, sort_keys=True) if settings else None
    if MAIN_ROLE not in settings:  # Another role came first. Its settings wait for the agent.
        files.put(host.path(SETTINGS), stored, 0o600)
        return False
    if not host.release and not module.check_mode:
        raise TaskError(NOT_INSTALLED)
    unit = (wanted["unit"] or read_text(UNIT_PATH)) if host.is_whole else None
    environment, old = wanted_environment(host, settings, unit), read_text(host.path(ENVIRONMENT))
    restart = (
        not is_running(host) or host.agent_status.get("rollout") != environment["DECAF_ROLLOUT"]
    )
    try:
        files.put(host.path(SETTINGS), stored, 0o600)
        files.put(host.path(ENVIRONMENT), environment_file(environment), 0o600)
        if host.is_whole:
            files.put(UNIT_PATH, unit)
        if was_disabled := not manager.enabled:
            files.show(UNIT, "disabled\n", "enabled\n")
        if was_disabled and not module.check_mode:
            manager.enable()
        # Before the documents, so that a profile ends no fault unless the new agent starts.
        if restart and not module.check_mode:
            manager.hand_over()
        for name in DOCUMENTS if wanted["files"] else ():
            files.put(host.path(f"{CONFIG_FOLDER}/{name}"), wanted["files"].get(name))
        if wanted["files"]:
            files.put_secret(host.path(SECRET), wanted["ib_secret"] or None)
        if module.check_mode:
            return restart
        if restart and not manager.start(environment):
            raise TaskError(f"node-agent did not start: {last_complaint(manager.log())}")
        if (was_disabled or UNIT_PATH in files) and not restart:
            manager.refresh()
        wait_for_agent(module, host, manager, wanted["timeout"])
        if restart or host.path(f"{CONFIG_FOLDER}/config.yaml") in files:
            for warning in host.agent_status.get("ended", ()):
                module.warn(warning)
    except (TaskError, OSError) as error:
        if not module.check_mode:
            release = _release.go_back(host) if restart else None
            roll_back(module, host, files, old, restarted=restart, to_a_release=bool(release))
            if release:
                raise TaskError(f"{error}; the host is back on release {release}") from None
        raise
    _release.mark_good(host)
    return restart


def roll_back(
    module: AnsibleModule,
    host: ManagedHost,
    files: FileChanges,
    old: str | None,
    *,
    restarted: bool,
    to_a_release: bool,
) -> None:
    manager = manager_of(module, host)
    if old is None:
        manager.stop()
    files.undo()
    if old is not None and restarted:
        manager.hand_over()
        if to_a_release and host.is_whole:
            remove_covers(module)
        manager.start(read_environment(old))
    else:
        manager.refresh()


def remove_covers(module: AnsibleModule) -> None:
    """Unmount Decaf's covers of /proc and /sys, as an earlier release may not know their layout."""
    for line in reversed((read_text("/proc/self/mounts") or "").splitlines()):
        source, point, kind = line.split()[:3]
        if (source, kind) == ("decaf", "tmpfs"):
            module.run_command(["umount", "--lazy", "--no-canonicalize", point])


def clear_up(module: AnsibleModule, host: ManagedHost) -> None:
    """An agent that was killed has left its mounts, its devices and containerd's config."""
    if host.release and os.path.isdir(host.path(MOCK_ROOT)):
        places = [f"--host-root={host.root}", f"--host-fs={host.root}"]
        code, _out, error = module.run_command([host.command("node-agent"), "teardown", *places])
        if code:
            raise TaskError(last_complaint(error))


def uninstall(module: AnsibleModule, host: ManagedHost, files: FileChanges) -> None:
    manager = manager_of(module, host)
    if not module.check_mode:
        manager.stop()
        if is_running(host):
            raise TaskError("a node-agent that this role did not start is running; stop it first")
        clear_up(module, host)
    for name in (*DOCUMENTS, *map(os.path.basename, (ENVIRONMENT, SETTINGS))):
        files.put(host.path(f"{CONFIG_FOLDER}/{name}"), None)
    files.put_secret(host.path(SECRET), None)
    if host.is_whole:
        files.put(UNIT_PATH, None)
    folders = [path for path in map(host.path, (MOCK_ROOT, RUN_FOLDER)) if os.path.isdir(path)]
    for folder in folders:
        files.show(folder, "present\n", None)
    if not module.check_mode:
        for folder in folders:
            shutil.rmtree(folder)
        remove_empty([host.path(CONFIG_FOLDER)])
        if files.diff:
            manager.refresh()
