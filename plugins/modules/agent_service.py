#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: agent_service
short_description: Run the agent and wait until it is ready
description: >-
  Writes the agent's files and unit. A new profile is taken up live, and only new settings or a
  new release restart the agent. If the agent does not get ready, the files from before are put
  back. Use it through role C(node_agent).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  files:
    description: As M(decaf.gpu.agent_config) returns it.
    type: dict
    default: {}
  environment:
    description: As M(decaf.gpu.agent_config) returns it.
    type: dict
    default: {}
  unit:
    description: The text of the systemd unit.
    type: str
  timeout:
    description: Seconds to wait for the agent.
    type: int
    default: 60
  state:
    description: Whether the host has it.
    type: str
    choices: [present, absent]
    default: present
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
from typing import Any, Union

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
DOCUMENTS = ("config.yaml", "topology.yaml")
ENVIRONMENT = f"{CONFIG_FOLDER}/agent.env"


def environment_file(environment: dict[str, str]) -> str:
    """Within double quotes, systemd and sh take every other character as it is."""
    escaped = {name: re.sub(r'(["\\$`])', r"\\\1", value) for name, value in environment.items()}
    return f"# {MARK}\n" + "".join(f'{name}="{escaped[name]}"\n' for name in sorted(escaped))


def read_environment(text: str) -> dict[str, str]:
    pairs = re.findall(r'^(\w+)="(.*)"$', text, re.MULTILINE)
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in pairs}


def wanted_environment(module: Any, host: Host) -> dict[str, str]:
    """The agent reports DECAF_ROLLOUT, so a restart that a failed run missed is made up for."""
    environment = dict(module.params["environment"])
    if smi := digest_of(host.own_smi):
        environment["DECAF_NVIDIA_SMI"] = host.own_smi
    needs_a_restart = json.dumps(
        [host.release, smi, module.params["unit"], environment], sort_keys=True
    )
    return {
        **environment,
        "DECAF_ROLLOUT": hashlib.sha256(needs_a_restart.encode()).hexdigest()[:16],
    }


def wait_for_agent(module: Any, host: Host, manager: Manager) -> None:
    def has_read_its_files() -> bool:
        status = host.agent_status
        read = all(
            digest_of(path) in (seen, None) for path, seen in status.get("inputs", {}).items()
        )
        return bool(read and (status.get("ready") or status.get("errors")))

    in_time = wait_until(has_read_its_files, module.params["timeout"])
    status = host.agent_status
    problems = [*status.get("errors", {}).values(), status.get("refused", {}).get("profile")]
    if any(problems) or not in_time:
        cause = "; ".join(filter(None, problems)) or last_complaint(manager.log())
        raise Failure(f"node-agent is not ready: {cause}")


def install(module: Any, host: Host, manager: Manager, files: FileChanges) -> bool:
    if not host.release and not module.check_mode:
        raise Failure(NOT_INSTALLED)
    environment, old = wanted_environment(module, host), read_text(host.path(ENVIRONMENT))
    restart = (
        not is_running(host) or host.agent_status.get("rollout") != environment["DECAF_ROLLOUT"]
    )
    try:
        for name in DOCUMENTS:
            files.put(host.path(f"{CONFIG_FOLDER}/{name}"), module.params["files"].get(name))
        files.put(host.path(ENVIRONMENT), environment_file(environment), 0o600)
        if host.is_whole:
            files.put(UNIT_PATH, module.params["unit"])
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
    except (Failure, OSError):
        if not module.check_mode:
            roll_back(host, manager, files, old, restarted=restart)
        raise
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


def uninstall(module: Any, host: Host, manager: Manager, files: FileChanges) -> bool:
    if not module.check_mode:
        manager.stop()
        if is_running(host):
            raise Failure("a node-agent that this role did not start is running; stop it first")
    for name in (*DOCUMENTS, os.path.basename(ENVIRONMENT)):
        files.put(host.path(f"{CONFIG_FOLDER}/{name}"), None)
    if host.is_whole:
        files.put(UNIT_PATH, None)
    folders = [path for path in map(host.path, (MOCK_ROOT, RUN_FOLDER)) if os.path.isdir(path)]
    for folder in folders:
        files.show(folder, "present\n", None)
    if files.diff and not module.check_mode:
        for folder in folders:
            shutil.rmtree(folder)
        remove_empty([host.path(CONFIG_FOLDER)])
        manager.refresh()
    return False


def converge(module: Any, host: Host) -> Result:
    manager = Systemd(module) if host.is_whole else Process(host)
    files = FileChanges(check_mode=module.check_mode)
    step = install if module.params["state"] == "present" else uninstall
    restarted = step(module, host, manager, files)
    return {"changed": restarted or bool(files.diff), "restarted": restarted, "diff": files.diff}


def main() -> None:
    options: dict[str, Result] = {
        "files": {"type": "dict", "default": {}},
        "environment": {"type": "dict", "default": {}},
        "unit": {"type": "str"},
        "timeout": {"type": "int", "default": 60},
    }
    run_module({**options, **STATE_OPTION}, converge)


if __name__ == "__main__":
    main()
