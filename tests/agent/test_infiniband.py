"""InfiniBand under real agents: start-up, the relay, and what it refuses."""

import contextlib
import json
import os
import random
import signal
import socket
import sys

import pytest

from decaf_agent.simulators.infiniband import frames
from decaf_model.base import document
from decaf_model.base.errors import DecafError
from decaf_model.spec.infiniband import fabric as members
from support.infiniband import SECRET, Fabric
from support.tools import REPO, eventually, need, require, run

BOTH = ["n0", "n1"]


@pytest.fixture
def fabric(tmp_path):
    require(not run("unshare", "-rm", "true", check=False).returncode, "needs user namespaces")
    made = Fabric(tmp_path, 2)
    yield made
    made.close()


def test_with_off_nothing_is_staged_or_imported(agent):
    agent.start("--expose=infiniband", PYTHONPROFILEIMPORTTIME=1)
    assert [path for path in agent.files() if "/ib/" in path or "mlx5" in path] == []
    imported = agent.log.read_text()
    assert ("decaf_agent.simulators.infiniband.node" in imported, "asyncio" in imported) == (
        False,
        False,
    )


def test_a_wrong_mode_or_a_fabric_with_no_secret_fails_start_up(agent, fabric):
    assert "auto, off, sysfs, full" in agent.refusal(MOCK_IB="ful")
    assert "--ib-secret-file" in agent.refusal("--ib-mode=full", "--ib-fabric")
    secret = agent.root.parent / "secret"
    secret.write_text("short")
    flags = [
        "--ib-mode=full",
        "--ib-fabric",
        f"--ib-peers={fabric.peers}",
        f"--ib-secret-file={secret}",
    ]
    assert "node-a, is not listed" in agent.refusal(*flags)
    assert "shorter than 16" in agent.refusal(*flags, NODE_NAME="n0")
    assert not agent.root.exists()


def test_launchers_are_for_installed_tools_and_leave_a_site_s_own_alone(agent):
    for path in ("usr/sbin/ibping", "usr/sbin/sminfo", "usr/local/bin/sminfo"):
        (agent.root / path).parent.mkdir(parents=True, exist_ok=True)
        (agent.root / path).touch(0o755)
    before = agent.files()
    agent.start("--ib-mode=full", "--expose=infiniband")
    commands = agent.root / "usr/local/bin"
    is_link = {path.name: path.is_symlink() for path in commands.iterdir()}
    assert [is_link.get(name) for name in ("ibping", "sminfo", "perfquery")] == [True, False, None]
    assert (agent.root / "dev/infiniband/umad1").exists()
    agent.stop(signal.SIGKILL)
    agent.start().stop()
    assert [
        path for path in agent.files() if "driver/config" not in path and "agent.lock" not in path
    ] == before


def test_a_change_writes_only_its_own_files_and_a_reload_repairs_the_rest(agent):
    agent.start("--ib-mode=sysfs", "--expose=infiniband")
    adapter = agent.root / "var/lib/nvml-mock/ib/sys/class/infiniband/mlx5_0"
    firmware = (adapter / "fw_ver").read_text()
    (adapter / "fw_ver").unlink()
    (agent.root / "dev/infiniband").unlink()
    agent.node.do("fault add --hca 0 ib-port-down")
    assert (adapter / "ports/1/state").read_text() == "1: DOWN\n"
    assert not (adapter / "fw_ver").exists()
    agent.process.send_signal(signal.SIGHUP)
    eventually((agent.root / "dev/infiniband/umad0").exists)
    assert (adapter / "fw_ver").read_text() == firmware


def test_peers_join_drop_out_and_come_back(fabric):
    first, second = fabric.start(0), fabric.start(1)
    eventually(lambda: fabric.seen_from(0) == fabric.seen_from(1) == BOTH)
    lid = int(
        (second.root / "var/lib/nvml-mock/ib/sys/class/infiniband/mlx5_1/ports/1/lid").read_text(),
        16,
    )
    assert "Pong from n1" in fabric.tool(0, "ibping", "-c1", lid)
    second.freeze()  # As a host that has lost power: no FIN.
    eventually(lambda: fabric.seen_from(0) == ["n0"], 60)
    second.process.send_signal(signal.SIGCONT)
    eventually(lambda: fabric.seen_from(0) == fabric.seen_from(1) == BOTH, 60)
    first.write("nodes: [oops", fabric.peers)
    eventually(lambda: "last good" in str(first.status["warnings"]))
    assert fabric.seen_from(0) == BOTH
    first.write(document.dump({"nodes": fabric.nodes[:1]}), fabric.peers)
    eventually(lambda: fabric.seen_from(0) == ["n0"])
    assert (first.stop(), second.stop()) == (0, 0)
    assert "Traceback" not in first.log.read_text() + second.log.read_text()


def test_a_peer_with_another_secret_is_refused_until_it_has_the_right_one(fabric):
    secret = fabric.agents[1].root.parent / "secret"
    secret.write_text("not-the-secret-of-this-fabric")
    first, second = fabric.start(0), fabric.start(1)
    eventually(lambda: "another secret" in first.log.read_text())
    assert (fabric.seen_from(0), fabric.seen_from(1)) == (["n0"], ["n1"])
    eventually(lambda: "it has another secret" in absences(fabric))
    assert "it has another secret" in check(fabric)["msg"]
    second.write(SECRET, secret)
    eventually(lambda: fabric.seen_from(0) == BOTH)
    assert "secret-of" not in first.log.read_text() + second.log.read_text()


def absences(fabric, number=0):
    """What `doctor` holds against a node's fabric."""
    outcome = fabric.agents[number].node.attempt("--json doctor")
    findings = json.loads(outcome.out)["findings"]
    texts = [
        finding["text"]
        for finding in findings
        if (finding["check"], finding["level"]) == ("fabric", "fail")
    ]
    assert outcome.code == 1 or not texts
    return " ".join(texts)


def check(fabric, *running):
    """Module infiniband_check's result on the first node."""
    options = {"root": str(fabric.agents[0].root), "running": running, "timeout": 0}
    module = sys.executable, "-m", "plugins.modules.infiniband_check"
    arguments = json.dumps({"ANSIBLE_MODULE_ARGS": options})
    return json.loads(run(*module, input=arguments, cwd=REPO, check=False).stdout)


def test_a_peer_that_is_down_is_named_and_fails_a_rollout_that_has_started_it(fabric):
    fabric.start(0)
    cause = f"127.0.0.1:{fabric.ports[1]} cannot be reached (Connection refused)"
    eventually(lambda: f"n1 is not on the fabric: {cause}" in absences(fabric))
    assert cause in check(fabric, "n0", "n1")["msg"]
    assert cause in str(check(fabric, "n0")["warnings"])
    fabric.start(1)
    eventually(lambda: not absences(fabric))
    assert check(fabric, "n0", "n1")["joined"] == ["n1"]


def test_a_name_that_does_not_resolve_is_named(fabric):
    fabric.nodes[1]["address"] = "n1.invalid"
    fabric.peers.write_text(document.dump({"nodes": fabric.nodes}))
    offline = "unshare", "-rn", "sh", "-c", f'{need("ip")} link set lo up && exec "$0" "$@"'
    fabric.start(0, prefix=offline)
    eventually(lambda: "its address n1.invalid does not resolve here" in absences(fabric))
    assert "n1.invalid does not resolve" in check(fabric)["msg"]


def test_a_way_that_is_blocked_in_one_direction_is_named_at_both_ends(fabric):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fabric.start(0)
        fabric.peers = fabric.peers.with_name("other.yaml")
        fabric.nodes[0]["port"] = silent.getsockname()[1]
        fabric.peers.write_text(document.dump({"nodes": fabric.nodes}))
        fabric.start(1)
        one_way = f"does not reach this node, which listens on 127.0.0.1:{fabric.ports[0]}"
        eventually(lambda: one_way in absences(fabric))
        eventually(lambda: "no answer" in fabric.agents[1].log.read_text())
        assert "the port is blocked" in absences(fabric, 1)


def test_a_node_without_a_relay_is_not_missed(fabric):
    fabric.nodes[1]["relay"] = False
    fabric.peers.write_text(document.dump({"nodes": fabric.nodes}))
    fabric.start(0)
    assert (absences(fabric), check(fabric, "n0", "n1")["joined"]) == ("", [])


def test_the_relay_survives_garbage_replays_and_idle_connections(fabric):
    first, rng = fabric.start(0), random.Random(1)

    def is_refused(make):
        with socket.create_connection(("127.0.0.1", fabric.ports[0]), timeout=30) as peer:
            challenge = peer.recv(42, socket.MSG_WAITALL).removeprefix(frames.MAGIC)
            with contextlib.suppress(ConnectionError):
                peer.sendall(make(frames.Stream(SECRET.encode(), challenge, "n0")))
                return peer.recv(1) == b""
            return True

    hello, port = {"hello": "n1"}, {"guid": 1, "lanes": 99}
    assert not is_refused(lambda stream: stream.frame(hello) + stream.frame({}))
    for make in (
        *[lambda _: rng.randbytes(rng.randrange(40, 5000))] * 20,
        lambda _: b"\xff" * 4,
        lambda _: frames.Stream(SECRET.encode(), bytes(32), "n0").frame(hello),
        lambda stream: stream.frame({"hello": "stranger"}),
        lambda stream: stream.frame(hello) * 2,
        lambda stream: stream.frame(hello) + stream.frame({"ports": [port]}),
        lambda stream: stream.frame(hello) + stream.frame({"mad": {"data": "0" * 70_000}}),
        lambda stream: stream.frame(hello) + stream.frame([[[]]]),
    ):
        assert is_refused(make)
    with contextlib.ExitStack() as stack:
        for _ in range(500):
            stack.enter_context(socket.create_connection(("127.0.0.1", fabric.ports[0])))
        fabric.start(1)
        eventually(lambda: fabric.seen_from(0) == BOTH)
        assert eventually(lambda: len(os.listdir(f"/proc/{first.process.pid}/fd")) < 30)
    assert first.log.read_text().count("has refused") == 1
    assert "Traceback" not in first.log.read_text()


def test_slots_are_unique_and_can_be_pinned():
    def read(nodes):
        return members.read(document.wrap({"nodes": nodes}), "peers")

    nodes = [{"name": f"host-{n}"} for n in range(254)]
    assert read(nodes) == read(nodes[::-1])
    assert sorted(node["slot"] for node in read(nodes).values()) == list(range(1, 255))
    assert read([*nodes[:200], {"name": "z", "slot": 7}])["z"]["slot"] == 7
    with pytest.raises(DecafError, match="the limit is 254"):
        read([*nodes, {"name": "z"}])
    with pytest.raises(DecafError, match="a and b share slot 7"):
        read([{"name": name, "slot": 7} for name in "ab"])


def test_auto_loads_what_answers_datagrams_only_for_a_client(agent):
    agent.start("--ib-mode=auto", PYTHONPROFILEIMPORTTIME=1)
    assert "asyncio" not in agent.log.read_text()
    folder = os.open(agent.root / "var/lib/nvml-mock/ib/run", os.O_PATH)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.settimeout(30)
        client.connect(f"/proc/self/fd/{folder}/mad.sock")
        client.send(b"W\0\0\0")
        assert client.recv(4) == b"W\0\0\0"
    os.close(folder)


@pytest.mark.parametrize(
    ("listing", "name", "alias", "cause"),
    [
        ("class/infiniband", "rxe0", "", "RDMA device rxe0"),
        ("bus/pci/devices", "0000:01:00.0", "pci:v000015B3d00001021", "RDMA device 0000:01:00.0"),
        ("bus/pci/devices", "0000:02:00.0", "pci:v00001077d0bc0Csc06i00", "RDMA device 0000:02"),
        ("bus/pci/devices", "0000:54:00.0", "pci:v00008086d0bc01sc08i02", "PCI device 0000:54"),
    ],
)
def test_auto_gives_way_to_the_host_s_own_hardware(agent, listing, name, alias, cause):
    device = agent.root / "sys/devices" / name
    device.mkdir(parents=True)
    (device / "modalias").write_text(alias)
    (agent.root / "sys" / listing).mkdir(parents=True)
    (agent.root / "sys" / listing / name).symlink_to(device)
    agent.start("--ib-mode=auto", "--expose=dev")
    assert f"no adapters are simulated, as the host has its own {cause}" in agent.log.read_text()
    assert [path for path in agent.files() if "mlx5" in path] == []
