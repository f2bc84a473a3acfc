# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Unpack a payload into a release folder, and choose which release is current."""

from __future__ import annotations

import compileall
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zlib

from ._files import remove, write
from ._host import FACT, HOME, ManagedHost, Result, TaskError, digest_of, read_text

MAX_BYTES = 256 << 20
# Only the schedulers' parts and other systems import these.
COMPILED_IF_USED = re.compile(
    r"\.partial/lib/(decaf_schedulers|example|google|grpclib|h2|hpack|hyperframe|multidict|pynvml"
    r"|typing_ext|psutil/_ps(aix|bsd|osx|sunos|windows))"
)
CHECKSUMS = "checksums.json"
LAST_GOOD = "proven"  # The link to the last release whose agent got ready.
PYTHON = [sys.executable, "-I", "-S"]


def unpack(archive: str, folder: str) -> None:
    """The folder appears only once it is whole and its programs have run.

    One that is there is repaired file by file, as programs may be running from it.
    """
    partial = os.path.join(os.path.dirname(folder), ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    umask = os.umask(0o022)
    try:
        write(f"{partial}/{CHECKSUMS}", json.dumps(_extract(archive, partial)).encode(), 0o644)
        compileall.compile_dir(f"{partial}/lib", ddir=f"{folder}/lib", quiet=2, rx=COMPILED_IF_USED)
        trial = [
            *PYTHON,
            f"{partial}/bin/nvml-mock-ctl",
            "exec",
            "--profile=t4",
            "--expose=none",
            "--",
            "nvidia-smi",
            "-L",
        ]
        done = subprocess.run(
            trial, capture_output=True, text=True, check=False, env={"TMPDIR": partial}
        )
        if done.returncode:
            cause = (done.stdout + done.stderr).strip().rpartition("\n")[2]
            raise TaskError(f"the payload does not run on this host: {cause}")
        if os.path.isdir(folder):
            shutil.copytree(partial, folder, copy_function=os.replace, dirs_exist_ok=True)
        else:
            os.rename(partial, folder)
    finally:
        os.umask(umask)
        shutil.rmtree(partial, ignore_errors=True)


def is_whole(folder: str) -> bool:
    try:
        files = json.loads(read_text(f"{folder}/{CHECKSUMS}") or "")["files"]
        return all(
            digest_of(path := f"{folder}/{name}") == digest
            and os.stat(path).st_mode & 0o777 == mode
            for name, (digest, mode) in files.items()
        )
    except (ValueError, LookupError, OSError):
        return False


def _extract(archive: str, folder: str) -> Result:
    """Returns each file's SHA-256 and mode."""
    room, files = MAX_BYTES, {}
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                room -= member.size
                inside = not member.name.startswith("/") and ".." not in member.name.split("/")
                if not inside or room < 0 or not (member.isfile() or member.isdir()):
                    raise TaskError(f"the payload is refused at {member.name!r}; build it again")
                if file := tar.extractfile(member):
                    path = os.path.join(folder, member.name)
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    write(
                        path, data := file.read(), mode := 0o755 if member.mode & 0o100 else 0o644
                    )
                    files[member.name] = hashlib.sha256(data).hexdigest(), mode
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise TaskError(f"the payload is damaged ({error}); build it again") from None
    return {"version": 1, "files": files}


def fact(release: str) -> str:
    return json.dumps({"simulated": True, "release": release}) + "\n"


def _point(host: ManagedHost, link: str, release: str) -> None:
    partial = host.path(f"{HOME}/.{link}")
    remove(partial)
    os.symlink(f"releases/{release}", partial)
    os.rename(partial, host.path(f"{HOME}/{link}"))


def switch(host: ManagedHost, release: str) -> None:
    """The release before stays, and so does the last one whose agent got ready."""
    kept = {release, host.release, host.release_at(LAST_GOOD)}
    _point(host, "current", release)
    for name in set(os.listdir(folder := host.path(f"{HOME}/releases"))) - kept:
        shutil.rmtree(f"{folder}/{name}")


def mark_good(host: ManagedHost) -> None:
    if host.release and host.release != host.release_at(LAST_GOOD):
        _point(host, LAST_GOOD, host.release)


def go_back(host: ManagedHost) -> str | None:
    """Make the last release that worked the current one, if it is not. Returns its name then."""
    good = host.release_at(LAST_GOOD)
    if not good or good == host.release:
        return None
    _point(host, "current", good)
    write(host.path(FACT), fact(good).encode(), 0o644)
    return good
