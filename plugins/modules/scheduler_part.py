#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: scheduler_part
short_description: Private. Install or remove one scheduler's part
description: >-
  Writes the part's files, runs its service if it has one, and restarts the scheduler if asked. It
  remembers what it replaced, and puts that back on removal or failure. Use it through the roles
  C(nomad_gpu), C(hami_mock), C(node_health) and C(slurm_gres).
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node, decaf.gpu.node.state]
options:
  name:
    description: The part. With O(state=absent), V(all) removes every one.
    type: str
    required: true
  files:
    description: Text by path. A path that was written before and is now left out is put back.
    type: dict
    default: {}
  launchers:
    description: By path, the command or the part of C(decaf-scheduler) that a script there runs.
    type: dict
    default: {}
  service:
    description: The arguments of C(decaf-scheduler) for the service C(decaf-NAME).
    type: list
    elements: str
  unit:
    description: That service's unit. The default is the template in role C(nvml_mock).
    type: str
    version_added: 0.2.0
  restart:
    description: The scheduler's unit, which is restarted on a change if it is running.
    type: str
  timeout:
    description: Seconds to wait for the service's first pass.
    type: int
    default: 60
"""

EXAMPLES = r"""
- name: Remove every part
  decaf.gpu.scheduler_part:
    name: all
    state: absent
"""

RETURN = r"""
{}
"""

import glob
import json
import os
import re
import shlex
import time

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _ctl
from ..module_utils._files import FileChanges, missing_folders, remove_empty
from ..module_utils._host import (
    CONFIG_FOLDER,
    MARK,
    PART_OPTIONS,
    ManagedHost,
    Result,
    TaskError,
    read_text,
    run_module,
)
from ..module_utils._lock import alone
from ..module_utils._managers import journal_of, wait_until


class Part:
    """Its record has what its paths held before, the folders that it made, and whom to restart."""

    def __init__(self, module: AnsibleModule, host: ManagedHost, name: str) -> None:
        if not re.fullmatch(r"[a-z][a-z-]*", name):
            raise TaskError(f"name: expected a word in lower case, got {name!r}")
        self.module, self.host, self.name, self.unit = module, host, name, f"decaf-{name}.service"
        self.record_path = host.path(f"{CONFIG_FOLDER}/part-{name}.json")
        self.unit_path = f"/etc/systemd/system/{self.unit}"
        self.record: Result = json.loads(read_text(self.record_path) or "{}")
        self.files = FileChanges(module)

    def systemctl(self, *words: str) -> bool:
        return not self.module.run_command(["systemctl", *words])[0]

    def launcher(self, words: list[str]) -> tuple[str, int]:
        """It names the release and the GPU count, so that a new one restarts what runs it.

        A program that ran on would take the GPUs that a new profile lacks for lost.
        """
        program = [] if words[0].startswith("/") else [self.host.command("decaf-scheduler")]
        command = shlex.join([*program, *map(str, words)])
        comment = f"{MARK} Release {self.host.release}, for {self.gpu_count()} GPUs."
        return f'#!/bin/sh\n# {comment}\nexec {command} "$@"\n', 0o755

    def gpu_count(self) -> int:
        """Return how many GPUs the node's profile has, whatever faults they have."""
        if not _ctl.is_up(self.host):
            return 0
        return len(_ctl.call(self.module, self.host, "status")["gpus"])

    def wanted(self) -> dict[str, tuple[str, int]]:
        given = self.module.params
        wanted = {path: (str(text), 0o644) for path, text in given["files"].items()}
        wanted.update({path: self.launcher(words) for path, words in given["launchers"].items()})
        if given["service"]:
            if not self.host.is_whole:
                raise TaskError(f"{self.name} needs systemd, which a node in a folder lacks")
            script = f"/usr/local/libexec/decaf-{self.name}"
            wanted[script] = self.launcher(given["service"])
            wanted[self.unit_path] = given["unit"], 0o644
        for path in wanted:
            if not os.path.isabs(path):
                raise TaskError(f"expected an absolute path, got {path!r}")
        return wanted

    def place_of(self, path: str) -> str:
        """A site's link stays a link, and the file that it leads to is written."""
        place = os.path.realpath(self.host.path(path))
        if os.path.lexists(place) and not os.path.isfile(place):
            raise TaskError(
                f"{self.host.path(path)} is or leads to {place}, which is no plain file"
            )
        return place

    def write(self, wanted: dict[str, tuple[str, int]], restart: str | None) -> None:
        """The record comes before the files, so a run that is cut short loses none of a site's."""
        before, places = dict(self.record.get("before", {})), [*map(self.place_of, wanted)]
        for path in before.keys() - wanted.keys():
            self.files.put(self.place_of(path), *before.pop(path))
        for path, place in zip(wanted, places):
            mode = os.stat(place).st_mode & 0o7777 if os.path.exists(place) else 0
            before.setdefault(path, (read_text(place), mode))
        folders = sorted({*self.record.get("folders", ()), *missing_folders(places)})
        record = {"version": 1, "before": before, "folders": folders, "restart": restart}
        shown = len(self.files.diff)
        self.files.put(self.record_path, json.dumps(record) if wanted else None, 0o600)
        for (path, (text, mode)), place in zip(wanted.items(), places):
            site_s_text, site_s_mode = before[path]
            keeps_its_mode = site_s_text is not None and path in self.module.params["files"]
            self.files.put(place, text, site_s_mode if keeps_its_mode else mode)
        if self.record_path in self.files and len(self.files.diff) > 1:
            del self.files.diff[shown]

    def start(self) -> None:
        since, status = time.time(), f"/run/decaf-{self.name}/status.json"
        self.systemctl("daemon-reload")
        self.systemctl("reset-failed", self.unit)
        self.systemctl("enable", self.unit)
        self.systemctl("restart", self.unit)

        def is_settled() -> bool:
            return os.path.exists(status) or not self.systemctl("is-active", self.unit)

        wait_until(is_settled, self.module.params["timeout"])
        if not os.path.exists(status):
            said = journal_of(self.module, self.unit, since).splitlines()
            cause = next((x for x in reversed(said) if x.startswith("decaf-scheduler: ")), None)
            raise TaskError(f"{self.unit} did not start: {cause or '; '.join(said[-3:])}")

    def restart_scheduler(self, unit: str | None) -> None:
        running = unit and self.host.is_whole and self.systemctl("is-active", "--", unit)
        if unit and running and not self.systemctl("restart", "--", unit):
            raise TaskError(f"{unit} does not start with these files; see `journalctl -u {unit}`")

    def install(self) -> bool:
        given, had_service = self.module.params, os.path.exists(self.unit_path)
        if not self.host.release and not self.module.check_mode:
            raise TaskError(_ctl.NOT_INSTALLED)
        stopped = bool(given["service"]) and not self.systemctl("is-active", self.unit)
        try:
            self.write(self.wanted(), given["restart"])
            if not self.module.check_mode and given["service"] and (self.files.diff or stopped):
                self.start()
            if not self.module.check_mode and self.files.diff:
                self.restart_scheduler(given["restart"])
        except (TaskError, OSError):
            if not self.module.check_mode:
                self.roll_back(had_service=had_service)
            raise
        status = json.loads(read_text(f"/run/decaf-{self.name}/status.json") or "{}")
        for problem in status.get("problems", {}).values():
            self.module.warn(f"{self.unit}: {problem}")
        return stopped

    def roll_back(self, *, had_service: bool) -> None:
        if os.path.exists(self.unit_path) and not had_service:
            self.systemctl("disable", "--now", self.unit)
        self.files.undo()
        if self.host.is_whole and self.files.diff:
            self.systemctl("daemon-reload")
            scheduler = self.module.params["restart"]
            failed = (
                [scheduler] if scheduler and self.systemctl("is-failed", "--", scheduler) else []
            )
            for unit in [self.unit] if had_service else failed:
                self.systemctl("reset-failed", "--", unit)
                self.systemctl("restart", "--", unit)

    def remove(self) -> None:
        has_service = self.unit_path in self.record.get("before", ()) and not self.module.check_mode
        if has_service:
            self.systemctl("disable", "--now", self.unit)
        self.write({}, None)
        if has_service:
            self.systemctl("daemon-reload")
            self.systemctl("reset-failed", self.unit)
        if self.files.diff and not self.module.check_mode:
            remove_empty([*self.record["folders"], self.host.path(CONFIG_FOLDER)])
            self.restart_scheduler(self.record["restart"])


def converge(module: AnsibleModule, host: ManagedHost) -> Result:
    with alone(module, host):
        return change(module, host)


def change(module: AnsibleModule, host: ManagedHost) -> Result:
    name = module.params["name"]
    if module.params["state"] == "present":
        started = (part := Part(module, host, name)).install()
        return {"changed": started or bool(part.files.diff), "diff": part.files.diff}
    pattern = glob.escape(host.path(CONFIG_FOLDER))
    records = glob.glob(f"{pattern}/part-*.json")
    names = sorted(os.path.basename(path)[5:-5] for path in records) if name == "all" else [name]
    diff = []
    for part in (Part(module, host, each) for each in names):
        part.remove()
        diff += part.files.diff
    if not module.check_mode:  # A run that was cut short may have left these, and no record.
        for path in glob.glob(f"{pattern}/.part-*.json.partial"):
            os.unlink(path)
        remove_empty([host.path(CONFIG_FOLDER)])
    return {"changed": bool(diff), "diff": diff}


def main() -> None:
    run_module(PART_OPTIONS, converge)


if __name__ == "__main__":
    main()
