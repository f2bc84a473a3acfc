# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Where Decaf's files are on a host, and how a module starts and ends."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable
from typing import Any

from ._spelling import Module

MACHINES = ("x86_64", "aarch64")
HOME = "/opt/decaf"
COMMANDS_FOLDER = "/usr/local/bin"
DRIVER_COMMANDS = ("nvidia-smi", "nvidia-bug-report.sh")
COMMANDS = ("nvml-mock-ctl", "node-agent", "decaf-scheduler", *DRIVER_COMMANDS)
CONFIG_FOLDER = "/etc/nvml-mock"
MOCK_ROOT = "/var/lib/nvml-mock"
RUN_FOLDER = "/run/nvml-mock"
FACT = "/etc/ansible/facts.d/decaf.fact"
MARK = "Managed by decaf.gpu."

Result = dict[str, Any]
ROOT_OPTION: dict[str, Result] = {"root": {"type": "str", "default": "/"}}
GPU: Result = {"type": "list", "elements": "str"}
STATE_OPTION: dict[str, Result] = {
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"}
}
PAYLOAD_OPTIONS: dict[str, Result] = {
    "host": {"type": "dict"},
    "src": {"type": "str"},
    "nvidia_smi": {"type": "str"},
    "wanted": {"type": "dict"},
    **STATE_OPTION,
}
SERVICE_OPTIONS: dict[str, Result] = {
    "files": {"type": "dict"},
    "settings": {"type": "dict", "default": {}},
    "ib_secret": {"type": "str", "no_log": True},
    "unit": {"type": "str"},
    "timeout": {"type": "int", "default": 60},
}
PREFLIGHT_OPTIONS: dict[str, Result] = {
    "agent": {"type": "dict", "options": SERVICE_OPTIONS},
    "src": {"type": "str"},
    "nvidia_smi": {"type": "str"},
}
PART_OPTIONS: dict[str, Result] = {
    "name": {"type": "str", "required": True},
    "files": {"type": "dict", "default": {}},
    "launchers": {"type": "dict", "default": {}},
    "service": {"type": "list", "elements": "str"},
    "unit": {"type": "str"},
    "restart": {"type": "str"},
    "timeout": {"type": "int", "default": 60},
    **STATE_OPTION,
}


class TaskError(Exception):
    """Ends the task with this message."""


class ManagedHost:
    """The machine itself, or a node that lives in the folder `root`."""

    def __init__(self, root: str) -> None:
        if not os.path.isabs(root) or not root.isprintable():
            raise TaskError(f"root: expected an absolute path, got {root!r}")
        self.root = "/" + os.path.normpath(root).lstrip("/")
        self.is_whole = self.root == "/"

    def path(self, path: str) -> str:
        return self.root.rstrip("/") + path

    def command(self, name: str) -> str:
        return self.path(f"{COMMANDS_FOLDER}/{name}")

    def places_of(self, name: str) -> list[str]:
        """On the RHEL family sudo's path lacks /usr/local/bin, so a command is in /usr/bin too."""
        about = read_text(self.path("/etc/os-release")) or ""
        is_rhel = re.search(r"(?m)^ID(_LIKE)?=.*\b(rhel|fedora|centos)\b", about)
        return [self.command(name), *([self.path(f"/usr/bin/{name}")] if is_rhel else [])]

    @property
    def release(self) -> str | None:
        return self.release_at("current")

    def release_at(self, name: str) -> str | None:
        link = self.path(f"{HOME}/{name}")
        return os.path.basename(os.readlink(link)) if os.path.exists(link) else None

    @property
    def own_smi(self) -> str:
        """Where NVIDIA's nvidia-smi is, if the user supplied it."""
        return self.path(f"{HOME}/nvidia-smi")

    @property
    def agent_status(self) -> Result:
        return dict(json.loads(read_text(self.path(f"{RUN_FOLDER}/status.json")) or "{}"))


def read_text(path: str) -> str | None:
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def digest_of(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest()
    except FileNotFoundError:
        return None


def run_module(options: dict[str, Result], work: Callable[[Any, ManagedHost], Result]) -> None:
    module = Module(argument_spec={**options, **ROOT_OPTION}, supports_check_mode=True)
    try:
        result = work(module, ManagedHost(module.params["root"]))
    except PermissionError as error:
        module.fail_json(msg=f"{error.filename}: {error.strerror}; use become")
    except OSError as error:
        module.fail_json(
            msg=f"{error.filename}: {error.strerror}" if error.filename else str(error)
        )
    except TaskError as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)
