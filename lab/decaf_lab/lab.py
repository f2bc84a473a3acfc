"""Start and stop a named lab: overlay roots, booted as containers or VMs, on a private bridge."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from decaf_lab import boot, cgroups, image
from decaf_lab.builds import Say, quiet
from decaf_lab.image import USER
from decaf_lab.shell import LabError, missing_packages, run, try_lock

STATE = Path("/var/lib/decaf-lab")
LOCKS = Path("/run/decaf-lab")
MAX_HOSTS = 250
NAME = re.compile(r"[a-z][a-z0-9]{0,19}")


class Lab:
    """Hosts gpu-1, gpu-2, ... `ssh -F lab.ssh_config gpu-1` reaches one as an ordinary user.

    Labs share names and addresses, so `inventory` keeps their SSH connections apart.
    """

    def __init__(self, name: str, say: Say = quiet) -> None:
        if not NAME.fullmatch(name):
            raise LabError(f"a lab's name is up to 20 lower-case letters and digits, not {name!r}")
        self.name, self.folder, self._say = name, STATE / name, say
        self.ssh_config = self.folder / "ssh_config"
        self._prefix = f"decaf-{name}"

    @property
    def hosts(self) -> list[str]:
        return sorted((path.name for path in self.folder.glob("gpu-*[0-9]")), key=_number)

    def ssh(self, host: str, command: str) -> subprocess.CompletedProcess[str]:
        words = ["ssh", "-n", "-F", str(self.ssh_config), host, command]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    @property
    def recipe(self) -> dict[str, Any] | None:
        """What `up` was asked for. It is written once every host has answered."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return dict(json.loads((self.folder / "lab.json").read_text()))
        return None

    @property
    def state(self) -> str:
        if not self.recipe:
            return "unfinished"
        return "up" if Path("/run/netns", self._prefix).exists() else "stopped"

    @property
    def inventory(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "ansible_ssh_common_args": f"-F {self.ssh_config}",
            "ansible_control_path_dir": str(self.folder),
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_pipelining": True,
            "node_agent_feature_gates": {"IMEXDownload": False},  # There is no route out.
        }
        if (self.recipe or {}).get("kind") == "vm":
            own.update(ansible_ssh_timeout=120, node_agent_ready_timeout=300)
        group = {"vars": own, "hosts": {host: {} for host in self.hosts}}
        return {"all": {"children": {"decaf_lab": group}}}

    def up(self, count: int, *, as_vms: bool = False, packages: Iterable[str] = ()) -> bool:
        """Boot `count` hosts, unless they are up already. Returns whether anything changed."""
        if os.geteuid():
            raise LabError("the lab needs root, to make namespaces and cgroups")
        if missing := missing_packages(for_vms=as_vms):
            raise LabError(f"the lab needs more programs: apt-get install {' '.join(missing)}")
        if not 1 <= count <= MAX_HOSTS:
            raise LabError(f"a lab has 1 to {MAX_HOSTS} hosts, not {count}")
        more, kind = sorted(set(packages)), "vm" if as_vms else "container"
        recipe = {"version": 1, "hosts": count, "kind": kind, "packages": more}
        with self._alone():
            if self.recipe == recipe and all(self._answers(host) for host in self.hosts):
                return False
            layers = ":".join(map(str, image.ensure_image(more, self._say)))
            self._remove()
            try:
                self.folder.mkdir(mode=0o700, parents=True)
                self._say(f"Booting {count} {kind}{'s' * (count > 1)}.")
                self._make_bridge()
                self._write_ssh_config(count, as_vms=as_vms)
                for number in range(1, count + 1):
                    self._boot(f"gpu-{number}", layers, as_vm=as_vms)
                self._wait_for_ssh(time.monotonic() + (600 if as_vms else 120) + 2 * count)
                (self.folder / "lab.json").write_text(json.dumps(recipe))
            except BaseException:
                self._remove()
                raise
        return True

    def down(self) -> bool:
        """Remove everything of this lab. Returns whether there was anything."""
        with self._alone():
            return any((self._remove(), image.remove_unfinished()))

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        LOCKS.mkdir(mode=0o700, exist_ok=True)
        with (LOCKS / self.name).open("w") as lock:
            if not try_lock(lock):
                raise LabError(f"another run is starting or removing lab {self.name}; wait for it")
            yield

    def _remove(self) -> bool:
        patterns = f"{self._prefix}-gpu-*", self._prefix
        namespaces = [x.name for pattern in patterns for x in Path("/run/netns").glob(pattern)]
        had_any = bool(namespaces) or self.folder.exists() or cgroups.exists(self._prefix)
        for shared in filter(Path.is_socket, self.folder.glob("*")):
            with contextlib.suppress(LabError):
                run("ssh", "-F", "none", "-O", "exit", "-S", shared, "lab")
        cgroups.destroy(self._prefix)
        for namespace in namespaces:
            run("ip", "netns", "delete", namespace)
        if self.folder.exists():
            shutil.rmtree(self.folder)
        return had_any

    def _make_bridge(self) -> None:
        run("ip", "netns", "add", self._prefix)
        _ip(self._prefix, "link add br0 up type bridge", "address add 10.77.0.254/24 dev br0")

    def _write_ssh_config(self, count: int, *, as_vms: bool) -> None:
        key = self.folder / "key"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        lines = [f"Host gpu-{n}\n  HostName 10.77.0.{n}" for n in range(1, count + 1)]
        # A VM answers only on the loopback of the namespace that its emulator is in.
        way_in = "-%n nc 127.0.0.1 %p" if as_vms else " nc %h %p"
        lines += [
            f"Host *\n  User {USER}\n  IdentityFile {key}\n  IdentitiesOnly yes\n  BatchMode yes",
            "  StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n  LogLevel ERROR",
            f"  ConnectTimeout 10\n  ServerAliveInterval 15\n  ControlPath {self.folder}/%h.ssh",
            f"  ProxyCommand nsenter --net=/run/netns/{self._prefix}{way_in}\n",
        ]
        self.ssh_config.write_text("\n".join(lines))

    def _boot(self, host: str, layers: str, *, as_vm: bool) -> None:
        home, namespace = self.folder / host, f"{self._prefix}-{host}"
        for folder in (
            "upper",
            "upper/etc",
            "upper/etc/ssh",
            "work",
            "root",
            "containerd",
            "containers",
        ):
            (home / folder).mkdir(parents=True)
            (home / folder).chmod(0o755)
        for name, text in {
            "hostname": f"{host}\n",
            "hosts": f"127.0.0.1 localhost {host}\n",
            "ssh/lab_keys": (self.folder / "key.pub").read_text(),
        }.items():
            (home / "upper/etc" / name).write_text(text)
            (home / "upper/etc" / name).chmod(0o644)
        run("ip", "netns", "add", namespace)
        veth = f"link add {host} up master br0 type veth peer name eth0 netns {namespace}"
        _ip(self._prefix, veth)
        _ip(namespace, f"address add 10.77.0.{_number(host)}/24 dev eth0", "link set eth0 up")
        enter = ["nsenter", f"--net=/run/netns/{namespace}", "unshare", "--mount"]
        with (home / "console.log").open("w") as console:
            subprocess.Popen(
                [
                    *enter,
                    "sh",
                    "-ec",
                    boot.AS_VM if as_vm else boot.AS_CONTAINER,
                    "boot",
                    layers,
                    str(home),
                    host,
                ],
                env={"PATH": os.environ["PATH"], **boot.SETTINGS},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
                preexec_fn=partial(cgroups.join, f"{self._prefix}/{host}"),  # noqa: PLW1509
            )

    def _answers(self, host: str) -> bool:
        state = self.ssh(host, "systemctl is-system-running").stdout.strip()
        return state in ("running", "degraded")

    def _wait_for_ssh(self, deadline: float) -> None:
        for host in self.hosts:
            while not self._answers(host):
                if time.monotonic() > deadline:
                    console = (self.folder / host / "console.log").read_text(errors="replace")
                    raise LabError(f"{host} did not boot. Its console ends:\n{console[-2000:]}")
                time.sleep(0.2)


def labs() -> list[Lab]:
    return [Lab(x.name) for x in sorted(STATE.glob("*")) if NAME.fullmatch(x.name)]


def _number(host: str) -> int:
    return int(host.removeprefix("gpu-"))


def _ip(namespace: str, *commands: str) -> None:
    run("ip", "-n", namespace, "-batch", "-", stdin="\n".join(["link set lo up", *commands, ""]))
