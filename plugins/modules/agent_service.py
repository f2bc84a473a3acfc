#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: agent_service
short_description: Private. Run the agent and wait until it is ready
description: >-
  Writes the agent's files and unit. A new profile is taken up live, and only new settings or a
  new release restart the agent. If the agent does not get ready, the files and the release from
  before are put back. Use it through role C(node_agent).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  files:
    description: >-
      The text of C(config.yaml), C(topology.yaml), C(ib-fabric.yaml) and C(staged-driver). Without
      it they are left alone, and so is the secret.
    type: dict
  ib_secret:
    description: The InfiniBand relay's shared secret. Empty removes it.
    type: str
  settings:
    description: >-
      The agent's variables, by the role that owns them. Null removes a role's. Those of the roles
      that are not named stay as they are.
    type: dict
    default: {}
  unit:
    description: The text of the systemd unit. Without it the unit is left alone.
    type: str
  timeout:
    description: Seconds to wait for the agent.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Remove the agent
  decaf.gpu.agent_service:
    state: absent
"""

RETURN = r"""
restarted:
  description: Whether the agent was started or restarted, which clears the overrides.
  returned: success
  type: bool
"""

import hashlib
import json
import os
import re
import shutil
from typing import Union

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _release
from ..module_utils._ctl import NOT_INSTALLED
from ..module_utils._files import FileChanges, remove_empty
from ..module_utils._host import (
    CONFIG_FOLDER,
    MARK,
    MOCK_ROOT,
    RUN_FOLDER,
    STATE_OPTION,
    Failure,
    Host,
    Result,
    digest_of,
    read_text,
    run_module,
)
from ..module_utils._lock import alone
from ..module_utils._managers import (
    UNIT,
    UNIT_PATH,
    Process,
    Systemd,
    is_running,
    last_complaint,
    wait_until,
)

Manager = Union[Systemd, Process]
DOCUMENTS = ("config.yaml", "topology.yaml", "ib-fabric.yaml", "staged-driver")
SECRET = f"{CONFIG_FOLDER}/ib-secret"
ENVIRONMENT = f"{CONFIG_FOLDER}/agent.env"
SETTINGS = f"{CONFIG_FOLDER}/settings.json"
MAIN_ROLE = "node_agent"


def environment_file(environment: dict[str, str]) -> str:
    """Within double quotes, systemd and sh take every other character as it is."""
    escaped = {name: re.sub(r'(["\\$`])', r"\\\1", value) for name, value in environment.items()}
    return f"# {MARK}\n" + "".join(f'{name}="{escaped[name]}"\n' for name in sorted(escaped))


def read_environment(text: str) -> dict[str, str]:
    pairs = re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE)
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in pairs}


def wanted_settings(module: AnsibleModule, host: Host) -> Result:
    stored = json.loads(read_text(host.path(SETTINGS)) or "{}").get("roles", {})
    return {role: own for role, own in {**stored, **module.params["settings"]}.items() if own}


def wanted_environment(host: Host, settings: Result, unit: str | None) -> dict[str, str]:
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


def wait_for_agent(module: AnsibleModule, host: Host, manager: Manager) -> None:
    def has_read_its_files() -> bool:
        status = host.agent_status
        read = all(
            digest_of(path) in (seen, None) for path, seen in status.get("inputs", {}).items()
        )
        # The fabric's init delay is something to observe, so the task does not sit it out.
        settled = status and not set(status["pending"]) - {"fabric-manager"}
        return bool(read and (settled or status.get("errors")))

    in_time = wait_until(has_read_its_files, module.params["timeout"])
    status = host.agent_status
    problems = [*status.get("errors", {}).values(), status.get("refused", {}).get("profile")]
    if any(problems) or not in_time:
        cause = "; ".join(filter(None, problems)) or "; ".join(status.get("pending", {}).values())
        cause = cause or last_complaint(manager.log())
        raise Failure(f"node-agent is not ready: {cause}")
    for warning in status["warnings"]:
        module.warn(warning)


def install(module: AnsibleModule, host: Host, manager: Manager, files: FileChanges) -> bool:
    if 0 < len((module.params["ib_secret"] or "").strip().encode()) < 16:
        raise Failure("the InfiniBand secret is shorter than 16 bytes; make a longer one")
    settings = wanted_settings(module, host)
    stored = json.dumps({"version": 1, "roles": settings}, sort_keys=True) if settings else None
    if MAIN_ROLE not in settings:  # Another role came first. Its settings wait for the agent.
        files.put(host.path(SETTINGS), stored, 0o600)
        return False
    if not host.release and not module.check_mode:
        raise Failure(NOT_INSTALLED)
    unit = (module.params["unit"] or read_text(UNIT_PATH)) if host.is_whole else None
    environment, old = wanted_environment(host, settings, unit), read_text(host.path(ENVIRONMENT))
    restart = (
        not is_running(host) or host.agent_status.get("rollout") != environment["DECAF_ROLLOUT"]
    )
    try:
        files.put(host.path(SETTINGS), stored, 0o600)
        for name in DOCUMENTS if module.params["files"] else ():
            files.put(host.path(f"{CONFIG_FOLDER}/{name}"), module.params["files"].get(name))
        if module.params["files"]:
            files.put_secret(host.path(SECRET), module.params["ib_secret"] or None)
        files.put(host.path(ENVIRONMENT), environment_file(environment), 0o600)
        if host.is_whole:
            files.put(UNIT_PATH, unit)
        if not manager.enabled:
            files.show(UNIT, "disabled\n", "enabled\n")
        if module.check_mode:
            return restart
        if not manager.enabled:
            manager.enable()
        if restart and not manager.restart(environment):
            raise Failure(f"node-agent did not start: {last_complaint(manager.log())}")
        if UNIT_PATH in files and not restart:
            manager.refresh()
        wait_for_agent(module, host, manager)
        if restart or host.path(f"{CONFIG_FOLDER}/config.yaml") in files:
            for warning in host.agent_status.get("ended", ()):
                module.warn(warning)
    except (Failure, OSError) as error:
        if not module.check_mode:
            release = _release.go_back(host) if restart else None
            roll_back(host, manager, files, old, restarted=restart)
            if release:
                raise Failure(f"{error}; the host is back on release {release}") from None
        raise
    _release.mark_good(host)
    return restart


def roll_back(
    host: Host, manager: Manager, files: FileChanges, old: str | None, *, restarted: bool
) -> None:
    if old is None:
        manager.stop()
    files.undo()
    manager.refresh()
    if old is not None and restarted:
        manager.restart(read_environment(old))


def clear_up(module: AnsibleModule, host: Host) -> None:
    """An agent that was killed has left its mounts, its devices and containerd's config."""
    if host.release and os.path.isdir(host.path(MOCK_ROOT)):
        places = [f"--host-root={host.root}", f"--host-fs={host.root}"]
        code, _out, error = module.run_command([host.command("node-agent"), "teardown", *places])
        if code:
            raise Failure(last_complaint(error))


def uninstall(module: AnsibleModule, host: Host, manager: Manager, files: FileChanges) -> bool:
    if not module.check_mode:
        manager.stop()
        if is_running(host):
            raise Failure("a node-agent that this role did not start is running; stop it first")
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
    return False


def converge(module: AnsibleModule, host: Host) -> Result:
    manager = Systemd(module) if host.is_whole else Process(host)
    files = FileChanges(module)
    step = install if module.params["state"] == "present" else uninstall
    with alone(module, host):
        restarted = step(module, host, manager, files)
    return {"changed": restarted or bool(files.diff), "restarted": restarted, "diff": files.diff}


def main() -> None:
    options: dict[str, Result] = {
        "files": {"type": "dict"},
        "settings": {"type": "dict", "default": {}},
        "ib_secret": {"type": "str", "no_log": True},
        "unit": {"type": "str"},
        "timeout": {"type": "int", "default": 60},
    }
    run_module({**options, **STATE_OPTION}, converge)


if __name__ == "__main__":
    main()
