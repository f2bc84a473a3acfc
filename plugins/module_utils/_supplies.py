# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Place the files that the controller has sent in a folder, remove them, or say which are there."""

from __future__ import annotations

import glob
import os
import platform

from ._files import FileChanges, parents_of, partial_of, remove_empty, write
from ._host import ManagedHost, Result, Task, digest_of, read_text
from ._lock import install_lock

OPTIONS: dict[str, Result] = {
    "folder": {"type": "str", "required": True},
    "look_for": {"type": "list", "elements": "str", "default": []},
    "sent": {"type": "dict", "default": {}},
    "executable": {"type": "bool", "default": False},
    "remove": {"type": "list", "elements": "str", "default": []},
    "needed_by": {"type": "str"},
}
SYSTEM_FOLDERS = ("/", "/opt", "/srv", "/usr", "/usr/local", "/usr/local/lib", "/var", "/var/lib")


def run(task: Task, host: ManagedHost) -> Result:
    """Do the work of module supply."""
    folder = task.params["folder"]
    files = FileChanges(check_mode=task.check_mode)
    with install_lock(task, host):
        _place(task, host.path(folder), files)
        _remove(task, host, files)
    present = [path for path in task.params["look_for"] if os.path.isfile(host.path(path))]
    digests = {}
    for path in present:
        if path.startswith(f"{folder}/"):
            digests[os.path.relpath(path, folder)] = digest_of(host.path(path))
    return {
        "changed": bool(files.diff),
        "diff": files.diff,
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1],
        "found": present,
        "has": digests,
    }


def _place(task: Task, folder: str, files: FileChanges) -> None:
    mode = 0o755 if task.params["executable"] else 0o644
    for name, source in task.params["sent"].items():
        path = os.path.join(folder, name)
        old_digest, new_digest = digest_of(path), digest_of(source)
        if old_digest == new_digest:
            continue
        files.show(path, old_digest, new_digest)
        if not task.check_mode:
            files.make_folder(os.path.dirname(path))
            with open(source, "rb") as file:
                write(path, file.read(), mode)


def _remove(task: Task, host: ManagedHost, files: FileChanges) -> None:
    folder = task.params["folder"]
    paths = [f"{folder}/{name}" for name in dict.fromkeys(task.params["remove"])]
    paths += [partial_of(path) for path in paths]  # Of a run that was cut short.
    paths = [path for path in paths if os.path.exists(host.path(path))]
    if paths and _is_in_use(host, folder, task.params["needed_by"]):
        task.warn(f"{folder} stays, as containers still use it; run this again when they are gone")
        return
    for path in paths:
        files.show(host.path(path), "present\n", None)
        if not task.check_mode:
            os.unlink(host.path(path))
            parents = set(parents_of(os.path.normpath(path))) - set(SYSTEM_FOLDERS)
            remove_empty(map(host.path, parents))


def _is_in_use(host: ManagedHost, folder: str, pattern: str | None) -> bool:
    """Say whether a file that matches the pattern names the folder."""
    if not pattern:
        return False
    paths = glob.glob(glob.escape(host.path("")) + pattern)
    return any(folder in (read_text(path) or "") for path in paths)
