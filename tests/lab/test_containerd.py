"""A real containerd that is broken, or will not come back. Scenario `containers` has the rest."""

import pytest

from support.plays import Fleet, remote_tasks
from support.tools import eventually, need

pytestmark = [pytest.mark.lab, pytest.mark.xdist_group("containerd")]

CONFIG = "/etc/containerd/config.toml"
DROP_IN = "/etc/containerd/conf.d/50-mokka.toml"
STATE = f"cat {CONFIG}; find /etc/containerd; systemctl is-active containerd"
HANDLER = "sudo containerd config dump | grep default_runtime_name"
PID = "systemctl show -P MainPID containerd"


@pytest.fixture
def fleet(lab, shell, tmp_path):
    need("go")
    fleet = Fleet.in_lab(tmp_path, lab)
    shell(f"sudo cp {CONFIG} /root/config.toml; sudo systemctl start containerd")
    yield fleet
    shell(
        "sudo sh -c 'systemctl stop node-agent; umount /etc/containerd; rm -r /etc/containerd/* /run/systemd/system/containerd*;"
        f" cp /root/config.toml {CONFIG}; systemctl daemon-reload; systemctl reset-failed'"
    )


def test_containerd_restarts_only_on_a_change(fleet, shell):
    before = shell(STATE)
    assert len(remote_tasks(fleet.play("site", decaf_containerd=True))) <= 30
    pid, agent = shell(PID), shell("systemctl show -P MainPID node-agent")
    assert len(remote_tasks(fleet.play("site", decaf_containerd=True))) <= 12
    shell(f"sudo systemctl reload node-agent; sudo kill -9 {agent}")
    eventually(lambda: shell("systemctl show -P MainPID node-agent") not in ("0", agent))
    assert not fleet.changes("site", decaf_containerd=True)
    assert shell(PID) == pid
    # As at boot, where containerd waits for the agent.
    shell("sudo systemctl stop containerd node-agent; sudo systemctl start containerd node-agent")
    assert not fleet.changes("site", decaf_containerd=True)
    assert '"nvidia"' in shell(HANDLER)
    assert "runtime  containerd's default handler is nvidia" in shell("sudo nvml-mock-ctl doctor")
    found = shell("sudo systemctl stop containerd; sudo nvml-mock-ctl doctor")
    assert "run `systemctl start containerd`" in found
    shell("sudo systemctl start containerd; sudo systemctl stop node-agent")
    eventually(lambda: shell(STATE) == before)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (f"echo [plugins >>{CONFIG}", "not valid TOML"),
        (f"echo [plugins.nonsense] >>{CONFIG}", "config dump` failed"),
        (
            f"mkdir /etc/containerd/conf.d; sed -i '1a imports = [\"/etc/containerd/conf.d/*.toml\"]' {CONFIG};"
            " cp /root/config.toml /etc/containerd/conf.d/99-late.toml",
            "overrides it",
        ),
        (
            "mkdir /run/systemd/system/containerd.service.d; cd /run/systemd/system/containerd.service.d;"
            f" printf '[Service]\\nExecStartPre=test ! -e {DROP_IN}' >picky.conf; systemctl daemon-reload",
            "its old config is back, and it runs again",
        ),
        (
            "mkdir /run/systemd/system/containerd.service.d; cd /run/systemd/system/containerd.service.d;"
            " printf '[Service]\\nExecStart=\\nExecStart=/usr/bin/containerd --config /root/config.toml' >own.conf;"
            " systemctl daemon-reload",
            "reads /root/config.toml",
        ),
        (
            f"mount -t tmpfs -o size=4k tmpfs /etc/containerd; cp /root/config.toml {CONFIG}",
            "No space left on device",
        ),
    ],
    ids=["not-toml", "refused", "overridden", "no-restart", "other-file", "full-disk"],
)
def test_a_failure_is_named_and_leaves_the_host_working(fleet, shell, corrupt, message):
    fleet.play("site", decaf_containerd=False)
    assert shell(f"sudo sh <<'END'\n{corrupt}\nEND") == ""
    before = shell(STATE)
    assert message in fleet.refusal("site", decaf_containerd=True)
    assert shell(STATE) == before
    assert shell("nvidia-smi -L | wc -l") == "8"


def test_an_agent_in_a_container_reaches_the_host_through_host_fs(fleet, shell):
    fleet.play("site", decaf_containerd=True)
    shell("sudo systemctl stop node-agent; sudo systemctl start containerd")
    before, pid = shell(STATE), shell(PID)
    agent = (
        "mount --make-rslave /; mount --rbind / /mnt; mount --bind /bin/false /usr/bin/systemctl;"
        " exec node-agent start --config t4 --host-root /mnt --host-fs /mnt --container-runtime containerd"
        " --health-addr= --kernel-log= --feature-gates IMEXDownload=false"
    )
    shell(f"sudo systemd-run --unit=boxed unshare --mount sh -c '{agent}'")
    eventually(lambda: "runs with the nvidia handler" in shell("sudo journalctl -u boxed"))
    assert shell(PID) != pid
    shell("sudo systemctl stop boxed")
    eventually(lambda: shell(STATE) == before)
