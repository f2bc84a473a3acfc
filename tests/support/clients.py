"""Fetch real clients into a cache outside the checkout. Packages are unpacked, never installed."""

import contextlib
import fcntl
import os
import re
import shutil
import sys
import zlib
from pathlib import Path

from support.tools import GO_NVML, REPO, download, need, require, run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "decaf-test-clients"
SMI_SUITES = {535: "bookworm", 550: "trixie"}
TOOLS = "nvtop hwloc-nox libhwloc15 libhwloc-contrib-plugins libltdl7 libmunge2"
TOOLS += " slurmd slurm-wlm-basic-plugins slurm-wlm-nvml-plugin"
PYTHON_CLIENTS = ("nvitop==1.7.2", "nvitop-exporter==1.7.2", "gpustat==1.1.1")
CUDA_PACKAGES = ("cuda-bindings==13.5.1", "nvidia-cuda-runtime==13.5.76")
# The build on OpenBLAS is half the size of the usual one. The last two are what Decaf imports.
TORCH_PACKAGES = ("python=3.12", "pytorch=2.13.0=cpu_generic*", "openmpi=5", "psutil", "pyyaml")
GO_NVLIB = "github.com/NVIDIA/go-nvlib@v0.13.0"
TELEGRAF = "github.com/influxdata/telegraf/plugins/inputs/nvidia_smi@v1.37.2"
TOOLKIT = "github.com/NVIDIA/nvidia-container-toolkit/cmd/nvidia-ctk@v1.20.2"


@contextlib.contextmanager
def _locked(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def cached(name):
    """Yield the folder to fill, or None if that was done before."""
    folder, done = CACHE / name, CACHE / f"{name}.done"
    with _locked(name):
        if done.exists():
            yield None
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        yield folder
        done.touch()


def _fetch(*command, **how):
    done = run(*command, check=False, **how)
    require(not done.returncode, f"cannot fetch a client: {command}: {done.stderr[-2000:]}")


def _mirror():
    """The machine's own Debian mirror."""
    uris = run(need("apt-get"), "update", "--print-uris").stdout
    found = re.search(r"'(\S+/debian(?:\.list)?)/dists/", uris)
    require(found, "needs a Debian mirror in apt's sources")
    return found[1]


def _download_from_debian(suite, packages, folder):
    """Put the packages' files in a folder. A suite's lists are kept, as they are slow to unpack."""
    apt_folder = CACHE / f"apt-{suite}"
    (apt_folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    options = {
        "Dir::Etc::sourcelist": apt_folder / "sources.list",
        "Dir::Etc::sourceparts": "-",
        "Dir::State::lists": apt_folder / "lists",
        "Dir::Cache": apt_folder,
        "APT::Sandbox::User": "root",
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    with _locked(apt_folder.name):
        source = f"deb [signed-by={keys}] {_mirror()} {suite} main contrib non-free\n"
        (apt_folder / "sources.list").write_text(source)
        _fetch(*apt, "update")
        _fetch(*apt, "download", *packages.split(), cwd=folder)


def _debian(suite, packages):
    download()
    name = f"{suite}-{packages.split()[0]}"
    with cached(name) as folder:
        if folder:
            _download_from_debian(suite, packages, folder)
            for package in folder.glob("*.deb"):
                run("dpkg-deb", "-x", package, folder / "root")
    return CACHE / name


def smi_package(version):
    return next(_debian(SMI_SUITES[version], "nvidia-smi").glob(f"nvidia-smi_{version}.*.deb"))


def nvidia_smi(version):
    return smi_package(version).parent / "root/usr/lib/nvidia/current/nvidia-smi"


def tools():
    """A root with nvtop, hwloc and slurmd, and its folder of libraries."""
    root = _debian("bookworm", TOOLS) / "root"
    return root, root / f"usr/lib/{os.uname().machine}-linux-gnu"


def prometheus():
    """A folder with Prometheus, promtool and Alertmanager."""
    return _debian("bookworm", "prometheus prometheus-alertmanager") / "root/usr/bin"


def newer_prometheus():
    """The program, in a version that has `query_offset`."""
    return _debian("trixie", "prometheus") / "root/usr/bin/prometheus"


def victoria_metrics(suite):
    """A folder with the server and vmalert: version 1.79 from bookworm, or 1.112 from trixie."""
    return _debian(suite, "victoria-metrics") / "root/usr/bin"


def _from_pypi(packages):
    """A folder for PYTHONPATH."""
    download()
    name = "-".join((*packages, sys.implementation.cache_tag))
    with cached(name) as folder:
        if folder:
            pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", "-q"]
            _fetch(*pip, "--no-compile", "--target", folder, *packages)
    return CACHE / name


def python_clients():
    return _from_pypi(PYTHON_CLIENTS)


def cuda_bindings():
    """It has the CUDA runtime too, with NVIDIA's cuda.h."""
    return _from_pypi(CUDA_PACKAGES)


def conda_python(version):
    download()
    with cached(f"python-{version}") as folder:
        if folder:
            create = need("micromamba"), "create", "-qy", "-c", "conda-forge"
            _fetch(*create, "-p", folder / "env", f"python={version}")
    return CACHE / f"python-{version}/env/bin/python"


def torch_and_mpi():
    """A folder with torchrun, its python, and Open MPI's mpirun."""
    download()
    name = f"torch-{zlib.crc32(repr(TORCH_PACKAGES).encode()):x}"
    with cached(name) as folder:
        if folder:
            create = need("micromamba"), "create", "-qy", "--no-pyc", "-c", "conda-forge"
            _fetch(*create, "-p", folder / "env", *TORCH_PACKAGES, timeout=900)
    return CACHE / name / "env/bin"


def nvidia_ctk():
    download()
    name = f"toolkit-{TOOLKIT.partition('@')[2]}"
    with cached(name) as folder:
        if folder:
            _fetch(
                need("go"), "install", TOOLKIT, env={**os.environ, "GOBIN": str(folder)}, cwd="/"
            )
    return CACHE / name / "nvidia-ctk"


def telegraf_input():
    """Telegraf's nvidia_smi input by itself, as all of Telegraf takes many minutes to build."""
    download()
    source = REPO / "tests/clients/telegraf.go"
    name = f"telegraf-{zlib.crc32(TELEGRAF.encode() + source.read_bytes()):x}"
    with cached(name) as folder:
        if folder:
            shutil.copy(source, folder)
            run(need("go"), "mod", "init", "input", cwd=folder)
            _fetch("go", "get", TELEGRAF, cwd=folder)
            _fetch("go", "build", "-mod=mod", "-buildvcs=false", ".", cwd=folder)
    return CACHE / name / "input"


def go_client(folder, name="devices"):
    """Build one of the Go programs in tests/clients, in a folder."""
    download()
    shutil.copy(REPO / f"tests/clients/{name}.go", folder)
    run(need("go"), "mod", "init", "devices", cwd=folder)
    _fetch("go", "get", GO_NVML, GO_NVLIB, cwd=folder)
    run("go", "build", "-mod=mod", "-buildvcs=false", ".", cwd=folder)
    return folder / "devices"


class Smi:
    """NVIDIA's nvidia-smi on a node."""

    def __init__(self, node, version):
        self.node, self.version, self.path = node, version, nvidia_smi(version)

    def attempt(self, line):
        # Where 550 names a GPU in a warning, it prints bytes that it has not set.
        how = {"env": self.node.environment, "errors": "replace", "timeout": 120}
        return run(self.path, *line.split(), check=False, **how)

    def __call__(self, line=""):
        done = self.attempt(line)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def query(self, fields, gpu=0):
        return self(f"-i {gpu} --query-gpu={fields} --format=csv,noheader,nounits").strip()
