"""A lab host that the roles have installed, with a copy of this machine's DCGM and gpud."""

import os
import re
import subprocess
import time
from pathlib import Path

from support.tools import eventually, run

PREFIX = "/opt/judges"
DCGM_FILES = (
    "bin/dcgmi",
    "bin/nv-hostengine",
    "lib*/libdcgm*",
    "lib/*/libdcgm*",
    "libexec/datacenter-gpu-manager*",
)
GLIBC = re.compile(r"/(ld-linux|lib(c|m|dl|rt|pthread)\.so)")
ENVIRONMENT = (
    f"PATH={PREFIX}/bin:$PATH NVVS_BIN_PATH=$(echo {PREFIX}/libexec/*)"
    f" LD_LIBRARY_PATH={PREFIX}/lib:{PREFIX}/lib64:{PREFIX}/lib/$(uname -m)-linux-gnu"
)
ENGINE_LOG = "/var/log/nv-hostengine.log"
NO_ANSWER = "no answer"


class Host:
    def __init__(self, lab):
        self._patience = 300 if os.environ.get("DECAF_JUDGES_VM") else 25
        # A reboot can leave a connection open with nobody at its end.
        alive = f"-oServerAliveInterval={self._patience // 12}"
        self._ssh = "ssh", "-F", lab.ssh_config, alive, "gpu-1"

    def sh(self, script, *, check=True):
        program = f"exec 2>&1; export {ENVIRONMENT}\n{script}"
        return run(*self._ssh, "sudo bash -e", input=program, check=check, errors="replace").stdout

    def install(self, folder, *paths, into=""):
        with subprocess.Popen(["tar", "-C", folder, "-c", *paths], stdout=subprocess.PIPE) as tar:
            target = f"{PREFIX}/{into}"
            unpack = f"sudo mkdir -p {target} && sudo tar -C {target} -x"
            subprocess.run([*self._ssh, unpack], stdin=tar.stdout, check=True)

    def install_dcgm(self, prefix):
        """Copy DCGM to the host, with the libraries that it needs from the same prefix."""
        paths = {path for pattern in DCGM_FILES for path in prefix.glob(pattern)}
        assert prefix / "bin/dcgmi" in paths, (
            f"no {prefix}/bin/dcgmi; give DCGM's prefix, such as /usr"
        )
        programs = [path for path in (*paths, *prefix.glob("libexec/*/nvvs")) if path.is_file()]
        for name in re.findall(r"=> (/\S+)", run("ldd", *programs, check=False).stdout):
            path = Path(os.path.normpath(name))
            if path.is_relative_to(prefix) and not GLIBC.search(name):
                paths |= {path, path.resolve()}
        self.install(prefix, *(path.relative_to(prefix) for path in paths))

    def install_gpud(self, program):
        assert program.is_file(), f"no {program}; give the path of gpud"
        self.install(program.parent, program.name, into="gpud")
        self.sh(f"mkdir -p {PREFIX}/bin; ln -s ../gpud/{program.name} {PREFIX}/bin/gpud")

    def boot(self, profile, ib_mode="off"):
        """Make the host a healthy node of a profile. Both judges read old Xids, so those take a reboot."""
        boot_id = "cat /proc/sys/kernel/random/boot_id"
        old = self.sh(f"""
            pkill -KILL -x 'nv-hostengine|nvvs' || true
            nvml-mock-ctl reset >/dev/null
            systemctl stop node-agent
            echo 'extends: {profile}' >/etc/nvml-mock/config.yaml
            sed -i 's/^MOCK_IB=.*/MOCK_IB="{ib_mode}"/' /etc/nvml-mock/agent.env
            systemctl reset-failed
            systemctl start node-agent
            if dmesg | grep -q 'Xid\\|NVRM: GPU'; then {boot_id}; systemd-run -q --no-block systemctl reboot; fi
        """)
        is_ready = "grep -q '\"ready\": *true' /run/nvml-mock/status.json"
        script = (
            f"exec 2>/dev/null; {is_ready}; systemctl -q is-active nvidia-persistenced; {boot_id}"
        )
        self._wait(lambda: self.sh(script, check=False) not in ("", old))

    def _wait(self, condition):
        eventually(lambda: condition() or time.sleep(0.5), 10 * self._patience)

    def ask(self, command):
        """Return a judge's output, and kill a judge that a GPU has blocked."""
        script = f"timeout -s KILL {self._patience} {command} </dev/null || test $? != 137 || echo {NO_ANSWER}"
        return self.sh(script)

    def start_dcgm(self):
        self.sh(f"""
            rm -f {ENGINE_LOG}
            nv-hostengine -n -b 127.0.0.1 --log-level DEBUG -f {ENGINE_LOG} </dev/null >/dev/null 2>&1 &
        """)
        watch = "dcgmi health -s a -u 1"
        self._wait(lambda: "set successfully" in self.ask(watch))

    def health(self):
        return _words(self.ask("dcgmi health -c"))

    def diag(self, level=1):
        return _words(self.ask(f"dcgmi diag -r {level}"))

    def scan(self, flags="", *, whole=False):
        """Return what `gpud scan` prints, up to its GPU checks unless `whole`.

        The disk's check, which comes later, takes 25 s on a container's overlay.
        """
        command = f"timeout -s KILL {self._patience * (1 + 2 * whole)} gpud scan {flags}"
        last = "/scan complete/" if whole else "/ ok$/"
        output = self.sh(f"sed '{last}q' < <({command} 2>&1 </dev/null); pkill -x gpud || true")
        output = re.sub(r"\x1b\[\d+m", "", output)
        return "\n".join(line for line in output.splitlines() if not line.startswith('{"level"'))


def _words(table):
    """Return the text of a table on one line, as a cell may wrap."""
    return " ".join(re.sub(r"[|+]|-{3,}|={3,}", " ", table).split())
