"""FOLDER SURFACES COMMAND...: run a command that sees a throwaway node at the kernel's paths.

`nvml-mock-ctl exec` starts this in a process of its own. The mounts are in a private namespace, so
they end with the command.
"""

from __future__ import annotations

import os
import signal
import sys

from decaf_agent.core import mounts, settings
from decaf_agent.core.desk import Desk
from decaf_agent.core.hostroot import MOCK_ROOT, HostRoot
from decaf_agent.core.simulator import Context, Pass
from decaf_agent.core.staging import Device, Link
from decaf_agent.simulators import exposure
from decaf_agent.simulators.devices import all_devices
from decaf_agent.simulators.infiniband import simulator as infiniband
from decaf_agent.simulators.mig_caps import MigCaps
from decaf_agent.simulators.modules import Modules
from decaf_agent.simulators.pci import Pci
from decaf_agent.simulators.procfs import Procfs
from decaf_model.base.errors import DecafError, explain, quote
from decaf_model.store import Store

NEW_MOUNTS, NEW_USER = 0x0002_0000, 0x1000_0000
PTMX = Device(5, 2)


def _say(message: str) -> None:
    print(f"nvml-mock-ctl: {message}", file=sys.stderr)


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        mounts.call("unshare", "a mount namespace", NEW_MOUNTS)
    except PermissionError:
        mounts.call("unshare", "a user namespace", NEW_USER | NEW_MOUNTS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    mounts.mount("none", "/", None, mounts.PRIVATE | mounts.RECURSIVE)


def _others_in(folder: str) -> dict[str, mounts.Bind | Link]:
    """The real entries, less those of a driver or of a node that the host has already."""
    return {
        name: entry
        for name, entry in mounts.entries_of(folder).items()
        if not name.startswith("nvidia") and not entry[0].startswith(MOCK_ROOT)
    }


def _may_make_devices(path: str) -> bool:
    try:
        os.mknod(path, 0o020600, os.makedev(PTMX.major, PTMX.minor))
    except PermissionError:
        return False
    return True


def _cover_dev(devices: dict[str, Device], others: mounts.Wanted, folder: str) -> None:
    """A bound /dev/ptmx cannot find its pts folder, so that one needs care."""
    if _may_make_devices(f"{folder}/trial"):
        mounts.cover_folder("/dev", {**others, **devices, "ptmx": PTMX}, f"{folder}/work")
        return
    stand_ins = dict.fromkeys(devices, mounts.Bind("/dev/null"))
    wanted: mounts.Wanted = {**others, **stand_ins, "ptmx": Link("pts/ptmx")}
    mounts.cover_folder("/dev", wanted, f"{folder}/work")
    if not os.access("/dev/ptmx", os.W_OK):
        mounts.mount("devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=666")


def _show(folder: str, chosen: settings.Settings) -> None:
    if not chosen.expose:
        return
    _unshare()
    root = HostRoot(chosen.host_root)
    if not (node := Store.in_folder(f"{folder}/config", _say).published()):
        raise DecafError(f"no node in {folder}")
    now = Pass(node, thorough=True)
    for simulator in (Procfs, MigCaps, Pci, Modules):
        simulator(Context(chosen, root, Desk())).stage(now)
    exposure.PrivateView(root, chosen.expose, folder).show(now.staged)
    shown = all_devices(now) if "dev" in chosen.expose else {}
    others = _others_in("/dev")
    if has_adapters := "infiniband" in chosen.expose and os.path.isdir(
        root.path(infiniband.DEVICES)
    ):
        others["infiniband"] = Link(root.path(infiniband.DEVICES))
    if shown or has_adapters:
        _cover_dev({os.path.basename(path): x for path, x in shown.items()}, others, folder)


def main() -> None:
    folder, surfaces, *command = sys.argv[1:]
    # As it was before Python changed its locale variables.
    with open("/proc/self/environ", "rb") as file:
        environment = dict(pair.split(b"=", 1) for pair in file.read().split(b"\0") if b"=" in pair)
    try:
        _show(folder, settings.read({"host_root": f"{folder}/host", "expose": surfaces}, {}))
    except DecafError as error:
        sys.exit(f"nvml-mock-ctl: {error}")
    except OSError as error:
        _say(f"warning: kernel paths are not shown, as --expose none would ask: {explain(error)}")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        _say(f"cannot run {quote(command[0])}: {error.strerror}; check its name and mode")
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
