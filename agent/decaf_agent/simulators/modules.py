"""The kernel modules, as sysfs and /proc/modules list them."""

from __future__ import annotations

from decaf_agent.core.hostroot import MOCK_ROOT
from decaf_agent.core.simulator import Pass, Simulator
from decaf_agent.core.staging import Entries, Entry, File, Folder, Link, attributes

FOLDER = f"{MOCK_ROOT}/sys/module"
LINES = f"{MOCK_ROOT}/proc/modules"
# Name: size, and the modules that use it.
MODULES = {
    "nvidia_uvm": (2_138_112, ()),
    "nvidia_modeset": (1_744_896, ()),
    "nvidia": (14_393_344, ("nvidia_uvm", "nvidia_modeset")),
}


class Modules(Simulator):
    name = "modules"
    owns = (FOLDER, LINES)

    def staged(self, now: Pass) -> Entries:
        if not now.has_modules:
            return {}
        entries: dict[str, Entry] = {}
        lines = ""
        for name, (size, users) in MODULES.items():
            entries.update(
                attributes(
                    f"{FOLDER}/{name}",
                    version=now.driver_version,
                    srcversion="DECAF",  # Preflight tells these from a real driver's by this.
                    initstate="live",
                    coresize=size,
                    initsize=0,
                    refcnt=len(users),
                    taint="OE",
                )
            )
            entries[f"{FOLDER}/{name}/holders"] = Folder()
            entries.update({f"{FOLDER}/{name}/holders/{x}": Link(f"../../{x}") for x in users})
            used_by = "".join(f"{user}," for user in users) or "-"
            lines += f"{name} {size} {len(users)} {used_by} Live 0x0000000000000000 (OE)\n"
        return {**entries, LINES: File(lines.encode(), 0o444)}
