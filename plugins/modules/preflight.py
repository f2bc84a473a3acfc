#!/usr/bin/python
# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: preflight
short_description: Private. Refuse a host that Decaf must not touch
description: >-
  Fails on a host that has a real NVIDIA GPU, driver or library, or that cannot run Decaf. It
  changes nothing. Role C(nvml_mock) runs it first.
author: The Decaf contributors (!UNKNOWN)
version_added: 0.1.0
extends_documentation_fragment: [decaf.gpu.node]
options:
  agent:
    description: >-
      What M(decaf.gpu.agent_service) would be given. With it, the same visit to the host finds out
      RV(converged).
    type: dict
    version_added: 0.2.0
    suboptions:
      files: {description: The agent's documents., type: dict}
      ib_secret: {description: The InfiniBand relay's shared secret., type: str}
      settings: {description: The agent's variables by role., type: dict, default: {}}
      unit: {description: The text of the systemd unit., type: str}
      timeout: {description: Seconds to wait for the agent., type: int, default: 60}
  src:
    description: What M(decaf.gpu.payload) would be given.
    type: str
    version_added: 0.2.0
  nvidia_smi:
    description: What M(decaf.gpu.payload) would be given.
    type: str
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Check the host
  decaf.gpu.preflight:
  register: checked
"""

RETURN = r"""
host:
  description: What M(decaf.gpu.payload) needs to know of the host.
  returned: success
  type: dict
  sample: {machine: x86_64, glibc: "2.41", release: null, releases: [], smi_digest: null}
converged:
  description: >-
    Whether the agent is ready, and neither M(decaf.gpu.payload) nor M(decaf.gpu.agent_service)
    would change anything. It is false without O(agent).
  returned: success
  type: bool
  sample: true
  version_added: 0.2.0
"""

import glob
import os
import platform
from collections.abc import Iterator

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _programs, _service
from ..module_utils._files import FileChanges
from ..module_utils._host import (
    COMMANDS,
    HOME,
    MACHINES,
    MARK,
    MOCK_ROOT,
    PREFLIGHT_OPTIONS,
    ManagedHost,
    Result,
    TaskError,
    digest_of,
    read_text,
    run_module,
)
from ..module_utils._lock import alone
from ..module_utils._release import LAST_GOOD, is_whole

NVIDIA = "0x10de"
DISPLAY_CLASS = "0x03"
MARKED_FILES = {"/proc/driver/nvidia/version": "(decaf@", "/sys/module/nvidia/srcversion": "DECAF"}
OWN_FOLDERS = (MOCK_ROOT, "/sys/bus/pci/decaf")
WSL_FOLDER = "/usr/lib/wsl/lib"
DRIVER_FILES = (
    "/usr/lib*/libnvidia-ml.so*",
    "/usr/lib/*-linux-gnu/libnvidia-ml.so*",
    "/usr/lib*/libcuda.so.1",
    "/usr/lib/*-linux-gnu/libcuda.so.1",
    "/usr/lib/modules/*/updates/dkms/nvidia*.ko*",
    "/usr/lib/modules/*/extra/nvidia*.ko*",
)


def loader_folders(host: ManagedHost, first: str) -> Iterator[str]:
    """Those that the loader's config names, with the files that it includes."""
    files = [host.path(first)]
    for path in files:
        for line in (read_text(path) or "").splitlines():
            words = line.partition("#")[0].split()
            if words[:1] == ["include"]:
                for pattern in words[1:]:
                    start = host.path("") if os.path.isabs(pattern) else f"{os.path.dirname(path)}/"
                    found = map(os.path.realpath, glob.glob(glob.escape(start) + pattern))
                    files += [name for name in found if name not in files]
            elif words and os.path.isabs(words[0]):
                yield " ".join(words)


def real_hardware(host: ManagedHost) -> Iterator[str]:
    def foreign(pattern: str) -> list[str]:
        """What the agent shows at the real paths leads into its own tree."""
        found = sorted(glob.glob(glob.escape(host.path("")) + pattern))
        own = tuple(f"{os.path.realpath(host.path(folder))}/" for folder in OWN_FOLDERS)
        return [path for path in found if not os.path.realpath(path).startswith(own)]

    for device in foreign("/sys/bus/pci/devices/*"):
        vendor, kind = (read_text(f"{device}/{name}") or "" for name in ("vendor", "class"))
        if vendor.strip() == NVIDIA and kind.startswith(DISPLAY_CLASS):
            yield f"GPU ({os.path.basename(device)})"
    for name, own_mark in MARKED_FILES.items():
        for path in foreign(name):
            if own_mark not in (read_text(path) or ""):
                yield f"driver ({path})"
    folders = [*loader_folders(host, "/etc/ld.so.conf"), WSL_FOLDER]
    if host.is_whole:
        folders += filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    for pattern in (*DRIVER_FILES, *(f"{glob.escape(x)}/libnvidia-ml.so.1" for x in folders)):
        yield from (f"driver ({path})" for path in foreign(pattern))


def is_converged(module: AnsibleModule, host: ManagedHost, facts: Result) -> bool:
    """On the release that it has. The installers themselves say so, in check mode."""
    if not module.params["agent"] or facts["release"] not in facts["releases"]:
        return False
    with alone(module, host):
        module.check_mode = True
        files, status = FileChanges(module), host.agent_status
        if not facts["release"] == host.release == host.release_at(LAST_GOOD):
            return False
        _programs.install(module, host, files, facts)
        if _service.install(module, host, files, module.params["agent"]) or files.diff:
            return False
    if _service.problems_in(status) or not _service.has_settled(status):
        return False
    for warning in status["warnings"]:
        module.warn(warning)
    return True


def check(module: AnsibleModule, host: ManagedHost) -> Result:
    for found in real_hardware(host):
        raise TaskError(f"this host has a real NVIDIA {found}; take it out of the play")
    for path in (path for name in COMMANDS for path in host.places_of(name)):
        if os.path.lexists(path) and MARK not in (read_text(path) or ""):
            raise TaskError(f"{path} is not Decaf's, and would be replaced; move it first")
    library, glibc = platform.libc_ver()
    if platform.machine() not in MACHINES or library != "glibc":
        raise TaskError(f"Decaf needs Linux with glibc, on {' or '.join(MACHINES)}")
    if host.is_whole and not os.path.isdir("/run/systemd/system"):
        raise TaskError("this host does not run systemd; set decaf_root to keep a node in a folder")
    releases = glob.glob(glob.escape(host.path(f"{HOME}/releases")) + "/*")
    facts = {
        "machine": platform.machine(),
        "glibc": glibc,
        "release": host.release,
        "releases": sorted(map(os.path.basename, filter(is_whole, releases))),
        "smi_digest": digest_of(host.own_smi),
    }
    return {"changed": False, "host": facts, "converged": is_converged(module, host, facts)}


def main() -> None:
    run_module(PREFLIGHT_OPTIONS, check)


if __name__ == "__main__":
    main()
