import fcntl
import json
import os
import signal
import socket
import stat

import pytest

from support.tools import eventually

DRIVER = "var/lib/nvml-mock/driver"
LEFT_AFTER_A_STOP = [
    "run/nvml-mock/agent.lock",
    f"{DRIVER}/config/.state.bin.mapped",
    f"{DRIVER}/config/overrides.yaml.lock",
    f"{DRIVER}/config/state.bin",
]


def test_it_stages_a_driver_that_needs_no_environment_and_takes_it_away(agent):
    agent.start()
    assert agent.smi("-L").stdout.count("NVIDIA H100") == 2
    assert (
        agent.driver / "usr/lib64/libnvidia-ml.so"
    ).resolve().name == "libnvidia-ml.so.580.105.08"
    assert (agent.root / "run/nvidia/driver").resolve() == agent.driver
    procfs = agent.driver / "proc/driver/nvidia"
    assert "  580.105.08  " in (procfs / "version").read_text()
    assert "ModifyDeviceFiles: 1\n" in (procfs / "params").read_text()
    information = (procfs / "gpus/0000:64:00.0/information").read_text()
    assert f"GPU UUID: \t {agent.node.query('uuid', 1)}\n" in information
    assert "Device Minor: \t 1\n" in information
    assert agent.stop() == 0
    assert agent.files() == LEFT_AFTER_A_STOP
    assert agent.node.smi().returncode == 9


def test_device_files_or_one_warning(agent):
    agent.start()
    if os.geteuid() == 0:
        for name, number in {
            "nvidia1": (195, 1),
            "nvidiactl": (195, 255),
            "nvidia-uvm": (510, 0),
        }.items():
            device = (agent.driver / "dev" / name).stat()
            assert (device.st_mode, device.st_rdev) == (stat.S_IFCHR | 0o666, os.makedev(*number))
        agent.stop()
        agent.start(prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    agent.write("extends: t4")
    eventually(lambda: "T4" in agent.smi("-L").stdout)
    assert agent.log.read_text().count("no right to make device files") == 1


def test_links_in_the_root_never_lead_out_of_it(agent, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    agent.root.mkdir()
    (agent.root / "var").symlink_to(outside)
    agent.start()
    assert list(outside.iterdir()) == []
    assert (agent.root / f".{outside}/lib/nvml-mock/driver/config/state.bin").exists()


def test_a_profile_edit_converges_and_keeps_the_faults(agent):
    agent.start(GPU_COUNT="", DRIVER_VERSION="")
    agent.node.do("temp --gpu 0 80")
    agent.write("extends: t4\nsystem: {num_devices: 1, driver_version: 535.10}\n")
    eventually(
        lambda: (
            not any(
                "580" in name or "0000:64" in name or "nvidia1" in name for name in agent.files()
            )
        )
    )
    assert (
        agent.node.query("count,name,driver_version,temperature.gpu") == "1, Tesla T4, 535.10, 80"
    )


def test_an_edit_of_the_extended_file_counts_too(agent, tmp_path):
    agent.write("extends: t4", tmp_path / "base.yaml")
    agent.write("extends: base.yaml")
    agent.start()
    agent.write("extends: l40s", tmp_path / "base.yaml")
    eventually(lambda: "L40S" in agent.smi("-L").stdout)


@pytest.mark.parametrize("edit", ["system: {num_devices: many}", "", None])
def test_a_bad_edit_keeps_the_last_good_state_and_is_reported(agent, edit):
    agent.start()
    agent.profile.unlink() if edit is None else agent.write(edit)
    reason = eventually(lambda: agent.probe("/healthz")[1].get("reason"))
    assert "profile.yaml" in reason
    assert [agent.probe(path)[0] for path in ("/healthz", "/readyz", "/stagedz")] == [200] * 3
    assert agent.smi("-L").stdout.count("H100") == 2
    errors = [
        line
        for line in map(json.loads, agent.log.read_text().splitlines())
        if line["level"] == "ERROR"
    ]
    assert [line["msg"] for line in errors] == [reason]
    agent.write("extends: t4")
    eventually(lambda: "reason" not in agent.probe("/healthz")[1])


def test_a_hand_edit_of_the_overrides_is_published_unless_it_is_bad(agent):
    agent.start()
    agent.node.overrides.write_text("all: {performance_state: P5}")
    eventually(lambda: agent.node.query("pstate") == "P5")
    agent.node.overrides.write_text("all: {performance_state: fast}")
    eventually(lambda: agent.status["refused"])
    assert agent.node.query("pstate") == "P5"
    agent.node.overrides.unlink()
    eventually(lambda: agent.node.query("pstate") == "P0")


@pytest.mark.parametrize("interval", ["100ms", "0"])
def test_resync_or_hup_mends_the_tree(agent, interval, tmp_path):
    agent.start("--resync-interval", interval)
    staged = agent.files()
    (agent.driver / "usr").rename(tmp_path / "gone")  # At once, as a resync may be under way.
    if interval == "0":
        agent.process.send_signal(signal.SIGHUP)
    eventually(lambda: agent.files() == staged)


def test_a_crash_keeps_the_faults_even_with_a_bad_profile(agent):
    agent.start()
    agent.node.do("fail --gpu 1 --mode lost --xid 79")
    eventually(lambda: "kernel-log.json" in str(agent.files()))
    agent.stop(signal.SIGKILL)
    agent.write("extends: nothing")
    assert agent.start().smi("-L").returncode == 15
    assert agent.kernel_log.read_text().count("Xid") == 1


@pytest.mark.parametrize("how", ["restart", "reboot"])
def test_a_restart_or_a_reboot_clears_both_override_files(agent, how):
    agent.start()
    agent.node.do("fail --gpu 1 --mode lost")
    agent.stop(signal.SIGINT if how == "restart" else signal.SIGKILL)
    if how == "reboot":
        status = agent.root / "run/nvml-mock/status.json"
        status.write_text(json.dumps({**json.loads(status.read_text()), "boot_id": "earlier"}))
    older = agent.root / "var/lib/nvml-mock/config/overrides.yaml"
    older.parent.mkdir()
    older.write_text("version: 1")
    assert agent.start().smi("-L").returncode == 0
    assert not older.exists()
    assert not agent.node.overrides.exists()


@pytest.mark.parametrize("upset", ["restart", "delete"])
def test_a_running_client_carries_on(agent, upset):
    client = agent.start().client("print(nvmlEventSetWait(events, 60000).eventData)")
    if upset == "restart":
        agent.stop()
        agent.start()
    else:
        agent.node.state.unlink()
        eventually(agent.node.state.exists)
    agent.node.do("fail --gpu 0 --mode lost --xid 79")
    assert client.communicate("\n")[0] == "79\n"


def test_systemd_hears_ready_status_watchdog_and_stopping(agent):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0decaf-test-{os.getpid()}")
        systemd.settimeout(30)
        agent.spawn(NOTIFY_SOCKET=f"@decaf-test-{os.getpid()}", WATCHDOG_USEC=100_000)
        assert systemd.recv(999) == b"READY=1\nSTATUS=Simulating 2 GPUs"
        assert agent.smi("-L").returncode == 0
        assert [systemd.recv(999) for _ in range(4)] == [b"WATCHDOG=1"] * 4
        agent.process.terminate()
        eventually(lambda: systemd.recv(999) == b"STOPPING=1")


def test_the_staging_lock_holds_staging_back_and_teardown_only_for_a_while(agent, tmp_path):
    with (tmp_path / "staging.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        agent.spawn("--staging-lock-path", lock.name, "--shutdown-timeout", "3s")
        eventually(lambda: "another process" in agent.probe("/readyz")[1]["reason"])
        assert [agent.probe(path)[0] for path in ("/healthz", "/stagedz")] == [200, 503]
        assert not agent.driver.exists()
        fcntl.flock(lock, fcntl.LOCK_UN)
        eventually(lambda: agent.status.get("ready"))
        fcntl.flock(lock, fcntl.LOCK_SH)
        assert agent.stop() == 0
    assert "without the staging lock" in agent.log.read_text()
    assert agent.files() == LEFT_AFTER_A_STOP


def test_stage_collects_every_error_and_apply_waits_for_them_all(agent):
    agent.driver.mkdir(parents=True)
    for name in ("usr", "proc"):
        (agent.driver / name).touch()
    agent.spawn()
    eventually(lambda: agent.status.get("errors"))
    status, health = agent.probe("/healthz")
    assert (status, health["ok"]) == (503, False)
    assert {name for name, part in health["components"].items() if not part["ok"]} >= {
        "driver",
        "procfs",
    }
    assert not (agent.root / "run/nvidia").exists()
    for name in ("usr", "proc"):
        (agent.driver / name).unlink()
    eventually(lambda: agent.probe("/readyz")[0] == 200)
    assert (agent.root / "run/nvidia/driver").exists()


def test_a_slow_client_blocks_no_other_and_is_dropped(agent):
    with socket.create_connection(("127.0.0.1", agent.start().port), timeout=60) as slow:
        slow.sendall(b"GET /heal")
        assert agent.probe("/readyz")[0] == 200
        assert agent.probe("/other")[0] == 404
        assert slow.recv(100) == b""
