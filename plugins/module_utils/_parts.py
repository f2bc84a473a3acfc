# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Install a scheduler's part, which is files, launchers and perhaps a service, or remove it."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import time
from typing import NamedTuple

from . import _ctl
from ._files import SECRET_MODE, Content, FileChanges, missing_folders, mode_of, remove_empty
from ._host import CONFIG_FOLDER, MARK, ManagedHost, Result, Task, TaskError, read_text
from ._lock import install_lock
from ._managers import journal_of, systemctl, wait_until


class PartRecord(NamedTuple):
    """What removing a part needs: what its paths held, the folders it made, whom to restart."""

    originals: dict[str, Content]
    folders: list[str]
    scheduler_unit: str | None

    @classmethod
    def from_json(cls, text: str) -> PartRecord:
        fields = json.loads(text)
        originals = {}
        for path, (old_text, old_mode) in fields.get("before", {}).items():
            originals[path] = Content(old_text, old_mode)
        return cls(originals, fields.get("folders", []), fields.get("restart"))

    def to_json(self) -> str:
        fields = {"before": self.originals, "folders": self.folders, "restart": self.scheduler_unit}
        return json.dumps({"version": 1, **fields})


def run(task: Task, host: ManagedHost) -> Result:
    """Do the work of module scheduler_part."""
    with install_lock(task, host):
        if task.params["state"] == "absent":
            diff = _remove_parts(task, host)
            return {"changed": bool(diff), "diff": diff}
        part = Part(task, host, task.params["name"])
        was_stopped = part.install()
        return {"changed": was_stopped or bool(part.files.diff), "diff": part.files.diff}


def _remove_parts(task: Task, host: ManagedHost) -> list[dict[str, str]]:
    """Remove the part that the task names, or all of them, and return the diff."""
    config_folder = glob.escape(host.path(CONFIG_FOLDER))
    names = [task.params["name"]]
    if names == ["all"]:
        records = map(os.path.basename, glob.glob(f"{config_folder}/part-*.json"))
        names = sorted(record.removeprefix("part-").removesuffix(".json") for record in records)
    diff = []
    for name in names:
        part = Part(task, host, name)
        part.remove()
        diff += part.files.diff
    if not task.check_mode:  # A run that was cut short may have left these, and no record.
        for path in glob.glob(f"{config_folder}/.part-*.json.partial"):
            os.unlink(path)
        remove_empty([host.path(CONFIG_FOLDER)])
    return diff


class Part:
    def __init__(self, task: Task, host: ManagedHost, name: str) -> None:
        if not re.fullmatch(r"[a-z][a-z-]*", name):
            raise TaskError(f"name: expected a word in lower case, got {name!r}")
        self.files = FileChanges(check_mode=task.check_mode)
        self._task = task
        self._host = host
        self._name = name
        self._unit = f"decaf-{name}.service"
        self._unit_path = f"/etc/systemd/system/{self._unit}"
        self._status_path = f"/run/decaf-{name}/status.json"
        self._record_path = host.path(f"{CONFIG_FOLDER}/part-{name}.json")
        self._record = PartRecord.from_json(read_text(self._record_path) or "{}")

    def install(self) -> bool:
        """Converge the part or roll back, and say whether its service was stopped."""
        task = self._task
        if not self._host.release and not task.check_mode:
            raise TaskError(_ctl.NOT_INSTALLED)
        had_service = os.path.exists(self._unit_path)
        has_service = bool(task.params["service"])
        was_stopped = has_service and not self._is_active(self._unit)
        try:
            self._write(self._desired_files(), task.params["restart"])
            if not task.check_mode:
                if has_service and (self.files.diff or was_stopped):
                    self._start()
                if self.files.diff:
                    self._restart_scheduler(task.params["restart"])
        except (TaskError, OSError):
            if not task.check_mode:
                self._roll_back(had_service=had_service)
            raise
        status = json.loads(read_text(self._status_path) or "{}")
        for problem in status.get("problems", {}).values():
            task.warn(f"{self._unit}: {problem}")
        return was_stopped

    def remove(self) -> None:
        stops_service = self._unit_path in self._record.originals and not self._task.check_mode
        if stops_service:
            systemctl("disable", "--now", self._unit)
        self._write({}, None)
        if stops_service:
            systemctl("daemon-reload")
            systemctl("reset-failed", self._unit)
        if self.files.diff and not self._task.check_mode:
            remove_empty([*self._record.folders, self._host.path(CONFIG_FOLDER)])
            self._restart_scheduler(self._record.scheduler_unit)

    def _is_active(self, unit: str) -> bool:
        return self._host.is_whole_machine and systemctl("is-active", "--", unit)

    def _desired_files(self) -> dict[str, Content]:
        params = self._task.params
        contents = {path: Content(str(text)) for path, text in params["files"].items()}
        for path, words in params["launchers"].items():
            contents[path] = self._launcher(words)
        if params["service"]:
            if not self._host.is_whole_machine:
                raise TaskError(f"{self._name} needs systemd, which a node in a folder lacks")
            contents[f"/usr/local/libexec/decaf-{self._name}"] = self._launcher(params["service"])
            contents[self._unit_path] = Content(params["unit"])
        for path in contents:
            if not os.path.isabs(path):
                raise TaskError(f"expected an absolute path, got {path!r}")
        return contents

    def _launcher(self, words: list[str]) -> Content:
        """Return a script that runs a program, or else a command of decaf-scheduler.

        It names the release and the GPU count, so that a new one restarts what runs it. A program
        that ran on would take the GPUs that a new profile lacks for lost.
        """
        command = [str(word) for word in words]
        if not os.path.isabs(command[0]):
            command.insert(0, self._host.command("decaf-scheduler"))
        comment = f"{MARK} Release {self._host.release}, for {self._gpu_count()} GPUs."
        return Content(f'#!/bin/sh\n# {comment}\nexec {shlex.join(command)} "$@"\n', 0o755)

    def _gpu_count(self) -> int:
        """Return how many GPUs the node's profile has, whatever faults they have."""
        if not _ctl.is_up(self._host):
            return 0
        return len(_ctl.call(self._task, self._host, "status")["gpus"])

    def _real_path(self, path: str) -> str:
        """Return the file to write for a path, so that a site's link stays a link."""
        named = self._host.path(path)
        real_path = os.path.realpath(named)
        if os.path.lexists(real_path) and not os.path.isfile(real_path):
            raise TaskError(f"{named} is or leads to {real_path}, which is no plain file")
        return real_path

    def _write(self, contents: dict[str, Content], scheduler_unit: str | None) -> None:
        """Write the record and then the files, so a run cut short loses none of a site's."""
        real_paths = {path: self._real_path(path) for path in contents}
        originals = {}
        for path, original in self._record.originals.items():
            if path in contents:
                originals[path] = original
            else:
                self.files.put(self._real_path(path), original.text, original.mode)
        for path, real_path in real_paths.items():
            mode = mode_of(real_path) if os.path.exists(real_path) else 0
            originals.setdefault(path, Content(read_text(real_path), mode))
        folders = sorted(set(self._record.folders + missing_folders(real_paths.values())))
        record = PartRecord(originals, folders, scheduler_unit)

        record_index = len(self.files.diff)
        self.files.put(self._record_path, record.to_json() if contents else None, SECRET_MODE)
        for path, content in contents.items():
            is_site_file = originals[path].text is not None and path in self._task.params["files"]
            mode = originals[path].mode if is_site_file else content.mode
            self.files.put(real_paths[path], content.text, mode)
        if self._record_path in self.files and len(self.files.diff) > 1:
            del self.files.diff[record_index]  # The other files say it better.

    def _start(self) -> None:
        since = time.time()
        systemctl("daemon-reload")
        systemctl("reset-failed", self._unit)
        systemctl("enable", self._unit)
        systemctl("restart", self._unit)

        def has_settled() -> bool:
            return os.path.exists(self._status_path) or not self._is_active(self._unit)

        wait_until(has_settled, self._task.params["timeout"])
        if os.path.exists(self._status_path):
            return
        lines = journal_of(self._unit, since).splitlines()
        errors = [line for line in lines if line.startswith("decaf-scheduler: ")]
        cause = errors[-1] if errors else "; ".join(lines[-3:])
        raise TaskError(f"{self._unit} did not start: {cause}")

    def _restart_scheduler(self, unit: str | None) -> None:
        if not unit or not self._is_active(unit):
            return
        if not systemctl("restart", "--", unit):
            raise TaskError(f"{unit} does not start with these files; see `journalctl -u {unit}`")

    def _roll_back(self, *, had_service: bool) -> None:
        if os.path.exists(self._unit_path) and not had_service:
            systemctl("disable", "--now", self._unit)
        self.files.undo()
        if not self._host.is_whole_machine or not self.files.diff:
            return
        systemctl("daemon-reload")
        scheduler_unit = self._task.params["restart"]
        if had_service:
            _revive(self._unit)
        elif scheduler_unit and systemctl("is-failed", "--", scheduler_unit):
            _revive(scheduler_unit)


def _revive(unit: str) -> None:
    systemctl("reset-failed", "--", unit)
    systemctl("restart", "--", unit)
