"""Other people's programs, each on a healthy node and then with a fault."""

import json
import os
import pty
import re
import select
import shutil
import sys
import termios

import pytest

from decaf_model.base import native
from decaf_model.spec import profile
from support import clients
from support.servers import free_port, get, running
from support.tools import eventually, require, run

H100 = "NVIDIA H100 80GB HBM3"


@pytest.fixture
def busy(node):
    node.load(gpus=2).do("temp --gpu 0 61")
    node.do(f"process add --gpu 0 --pid {os.getpid()} --memory 2048 --sm-util 40")
    return node


def with_libraries(node, *folders, **variables):
    """Return the node's environment, with more library folders and variables."""
    path = os.pathsep.join(map(str, (node.environment["LD_LIBRARY_PATH"], *folders)))
    return {**node.environment, "LD_LIBRARY_PATH": path, **variables}


def python(node):
    """Return the node's environment for the Python clients."""
    return {**node.environment, "PYTHONPATH": str(clients.python_clients()), "LC_ALL": "C.UTF-8"}


def test_gpustat(busy):
    def gpus():
        return json.loads(run(sys.executable, "-m", "gpustat", "--json", env=python(busy)).stdout)[
            "gpus"
        ]

    first = gpus()[0]
    assert (first["name"], first["temperature.gpu"]) == (H100, 61)
    assert [(process["pid"], process["gpu_memory_usage"]) for process in first["processes"]] == [
        (os.getpid(), 2048)
    ]
    busy.do("fail --gpu 1 --mode lost")
    assert ["lost" in gpu["name"] for gpu in gpus()] == [False, True]


def test_nvitop(busy):
    def screen():
        return run(sys.executable, "-m", "nvitop", "--once", env=python(busy), check=False).stdout

    busy.do("mig --gpu 1 3g.40gb")
    shown = screen()
    assert re.search(rf"{os.getpid()} +C .* 2048MiB +40", shown)
    assert "61C" in shown
    assert "3g.40gb" in shown
    busy.do("fail --gpu 1 --mode lost")
    assert "GPU is Lost" in screen()


def test_nvitop_exporter(busy):
    port = free_port()

    def metric(name):
        match = re.search(rf'(?m)^{name}{{.*index="0".*}} (\S+)', get(port, "/metrics"))
        return match[1] if match else None

    flags = [
        "--bind-address",
        "127.0.0.1",
        "--hostname",
        "node-a",
        "--port",
        port,
        "--interval",
        0.3,
    ]
    with running(sys.executable, "-m", "nvitop_exporter", *flags, env=python(busy)):
        assert eventually(lambda: metric("gpu_temperature_C")) == "61.0"
        assert eventually(lambda: metric("process_gpu_memory_MiB")) == "2048.0"
        busy.do("temp --gpu 0 94")
        assert eventually(lambda: metric("gpu_temperature_C") == "94.0")


def test_nvtop(busy):
    root, libraries = clients.tools()
    environment = with_libraries(busy, libraries, TERM="xterm", HOME=str(busy.folder))

    def shows(pattern):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        seen = bytearray()

        def read():
            if select.select([ours], [], [], 0.1)[0]:
                seen.extend(os.read(ours, 65536))
            return re.search(pattern, re.sub(rb"\x1b[\[(][0-9;?]*[A-Za-z]", b" ", seen), re.S)

        with running(root / "usr/bin/nvtop", stdin=theirs, stdout=theirs, env=environment):
            try:
                return eventually(read)
            finally:
                os.close(ours)
                os.close(theirs)

    assert shows(rb"Device 0.*%b.*TEMP +61.*%d.*2048MiB" % (H100.encode(), os.getpid()))
    busy.do("set --gpu 0 pcie.current_link_width=4")
    assert shows(rb"GEN +5@ *4x")


def test_hwloc(busy):
    root, libraries = clients.tools()
    environment = with_libraries(busy, libraries, HWLOC_PLUGINS_PATH=str(libraries / "hwloc"))
    command = [root / "usr/bin/lstopo-no-graphics", "--whole-io", "--of", "xml"]

    def uuids():
        return re.findall(r'"NVIDIAUUID" value="(.*)"', run(*command, env=environment).stdout)

    assert uuids() == [gpu["uuid"] for gpu in busy.do("status")["gpus"]]
    busy.do("fail --gpu 1 --mode lost")
    # It takes for granted that every counted GPU has a handle.
    assert (
        "ret == NVML_SUCCESS" in run(*command, env=environment, check=False, cwd=busy.folder).stderr
    )


def test_slurmd(busy, tmp_path):
    root, libraries = clients.tools()
    plugins = libraries / "slurm-wlm"
    shutil.copy(next(root.glob("usr/sbin/slurmd*")), tmp_path / "slurmd")  # It goes by its name.
    (tmp_path / "libnvidia-ml.so").symlink_to(native.path(native.LIBRARY))
    (tmp_path / "gres.conf").write_text("AutoDetect=nvml\n")
    (tmp_path / "slurm.conf").write_text(
        f"ClusterName=test\nSlurmctldHost=localhost\nPluginDir={plugins}\nGresTypes=gpu\n"
        f"SlurmdSpoolDir={tmp_path}\nSelectType=select/cons_tres\nProctrackType=proctrack/pgid\n"
        f"NodeName=node-a NodeAddr=127.0.0.1 CPUs={os.cpu_count()} Gres=gpu:2\n"
    )
    environment = with_libraries(
        busy, libraries, plugins, tmp_path, SLURM_CONF=str(tmp_path / "slurm.conf")
    )

    def log():
        command = [tmp_path / "slurmd", "-G", "-N", "node-a", "-vv"]
        done = run(*command, env=environment, check=False, timeout=120)
        return done.stdout + done.stderr

    healthy = log()
    assert "2 GPU system device(s) detected" in healthy
    assert re.search(r"nvidia_h100_80gb_hbm3(?s:.*)/dev/nvidia1", healthy)
    busy.do("fail --gpu 1 --mode lost")
    assert "GPU is lost" in log()


@pytest.mark.xdist_group("go")
def test_go_nvml_and_go_nvlib(node, tmp_path):
    program = clients.go_client(tmp_path)
    for name, smallest, largest in (
        ("a100", "1g.5gb", "7g.40gb"),
        ("b200", "1g.23gb", "7g.180gb"),
        ("gb200", "1g.23gb", "7g.186gb"),
        ("gb300", "1g.35gb", "7g.278gb"),
        ("h100", "1g.10gb", "7g.80gb"),
    ):
        devices = node.load(name, gpus=2).do("mig --gpu 1 9 14 20")["after"]["1"]["devices"]
        shown = run(program, env=node.environment).stdout
        assert re.findall(r"mig (\S+) (\S+)", shown) == [
            (device["name"], device["uuid"]) for device in devices
        ]
        assert {smallest, largest} <= set(re.findall(r"[\w.]+", shown))
    node.do("sram-ecc --gpu 0 3")
    assert f"gpu 0 {H100} Hopper errors 3" in run(program, env=node.environment).stdout
    node.do("fail --gpu 1 --mode lost")
    assert re.search("(?i)gpu.is.lost", run(program, env=node.environment, check=False).stderr)


@pytest.mark.xdist_group("go")
def test_the_calls_of_hashicorp_s_nomad_plugin(node, tmp_path):
    program = clients.go_client(tmp_path, "nomad_calls")
    for name in profile.builtin_names():
        uuids = [gpu["uuid"] for gpu in node.load(name, gpus=2).do("status")["gpus"]]
        if name.startswith(("a100", "h", "b", "gb")):
            uuids[1:] = [
                device["uuid"] for device in node.do("mig --gpu 1 9 19")["after"]["1"]["devices"]
            ]
        assert re.findall(r"^\S+", run(program, env=node.environment).stdout, re.M) == uuids


@pytest.mark.xdist_group("go")
def test_nvidia_ctk(agent):
    program = clients.nvidia_ctk()
    agent.start()
    flags = [f"--driver-root={agent.driver}", "--mode=nvml", "--format=json"]
    flags += [f"--nvidia-cdi-hook-path={program}", "--device-name-strategy=uuid"]

    def generate():
        return run(program, "cdi", "generate", *flags, env=agent.node.environment, check=False)

    done = generate()
    assert done.returncode == 0, done.stderr
    uuids = [gpu["uuid"] for gpu in agent.node.do("status")["gpus"]]
    assert [device["name"] for device in json.loads(done.stdout)["devices"]] == [*uuids, "all"]
    assert "libnvidia-ml.so.580.105.08" in done.stdout
    (part,) = agent.node.do("mig --gpu 0 3g.40gb")["after"]["0"]["devices"]
    eventually((agent.driver / "proc/driver/nvidia/capabilities/gpu0/mig/gi2/ci0/access").exists)
    # It reads the minors of MIG from the real /proc, which only a namespace can stand in for.
    script = 'mount -t tmpfs tmpfs /proc/driver && cp -r "$0"/proc/driver/* /proc/driver && "$@"'
    command = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        script,
        agent.driver,
        program,
        "cdi",
        "generate",
        *flags,
    ]
    require(not run("unshare", "-rm", "true", check=False).returncode, "needs user namespaces")
    spec = json.loads(
        run(*command, env={**agent.node.environment, "PATH": os.environ["PATH"]}).stdout
    )
    (edits,) = (
        device["containerEdits"] for device in spec["devices"] if device["name"] == part["uuid"]
    )
    assert "/dev/nvidia-caps/nvidia-cap22" in [node["path"] for node in edits["deviceNodes"]]
    agent.node.do("fail --gpu 1 --mode lost")
    assert re.search("(?i)gpu.is.lost", generate().stderr)
