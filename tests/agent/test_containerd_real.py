"""Sites' configs under a real agent, judged by `config dump` of containerd 1.7 and 2."""

import json
import signal

import pytest

from support import containerd
from support.tools import eventually

pytestmark = [pytest.mark.lab, pytest.mark.xdist_group("containers")]

MAIN, DROP_IN = "/etc/containerd/config.toml", "/etc/containerd/conf.d/50-mokka.toml"
LAUNCHER = "/usr/local/lib/decaf-toolkit/bin/nvidia-container-runtime.cdi"
CRI = 'plugins."io.containerd.grpc.v1.cri"'
RUNC = f"""
[{CRI}]
sandbox_image = "site/pause:1"
[{CRI}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ SystemdCgroup = true, BinaryName = "/opt/runc" }}
"""


def default_runtime(name, shim="io.containerd.runc.v2", program="/usr/bin/crun"):
    return f"""
[{CRI}.containerd]
default_runtime_name = "{name}"
[{CRI}.containerd.runtimes.{name}]
runtime_type = "{shim}"
options = {{ SystemdCgroup = true, BinaryName = "{program}" }}
"""


def importing(pattern, version=2):
    return f'version = {version}\nimports = ["{pattern}"]\n'


# The site's files, and the program that must go on running its containers.
SITES = {
    "runc": ({MAIN: f"version = 2{RUNC}"}, "/opt/runc"),
    "crun": ({MAIN: f"version = 2{default_runtime('crun')}"}, "/usr/bin/crun"),
    "star-stops-at-a-slash": ({MAIN: importing("/etc/containerd/*.toml") + RUNC}, "/opt/runc"),
    "imported": (
        {MAIN: importing("conf.d/*.toml"), "/etc/containerd/conf.d/10.toml": f"version = 2{RUNC}"},
        "/opt/runc",
    ),
    "3-imports-2": (
        {MAIN: importing("site.toml", 3), "/etc/containerd/site.toml": f"version = 2{RUNC}"},
        "/opt/runc",
    ),
    "nvidia-s-own": (
        {MAIN: f"version = 2{RUNC}{default_runtime('nvidia', program='nvidia-container-runtime')}"},
        "/opt/runc",
    ),
}
CASES = [(release, site) for release in ("1.7", "2") for site in SITES]
CASES.remove(("1.7", "3-imports-2"))


@pytest.fixture(params=["1.7", "2"])
def host(agent, request):
    program = containerd.debian_s() if request.param == "1.7" else containerd.newest()
    return containerd.Host(agent, program)


def without_the_handler(dump):
    del dump["imports"]
    for table in dump["plugins"].values():
        table.pop("enable_cdi", None)
        table.get("containerd", {}).pop("default_runtime_name", None)
        table.get("containerd", {}).get("runtimes", {}).pop("nvidia", None)
    return dump


@pytest.mark.parametrize(("host", "site"), CASES, indirect=["host"])
def test_the_handler_takes_over_the_default_runtime_and_nothing_else_changes(host, agent, site):
    files, program = SITES[site]
    for path, text in files.items():
        host.put(path, text)
    before, options = host.dump(), host.default_options
    assert options["SystemdCgroup"] is True
    agent.start(*host.flags)
    assert host.runtimes["default_runtime_name"] == "nvidia"
    assert host.default_options == {**options, "BinaryName": LAUNCHER}
    assert host.low_level_runtimes == [program]
    assert without_the_handler(host.dump()) == without_the_handler(before)
    assert (DROP_IN in (host.root / MAIN[1:]).read_text()) == (site != "imported")
    assert agent.stop() == 0
    assert {path: (host.root / path[1:]).read_text() for path in files} == files


def test_with_no_config_file_and_with_nri(host, agent):
    agent.start(*host.flags, '--container-runtime-nri-socket=/run/a"b.sock')
    assert host.default_options["BinaryName"] == LAUNCHER
    assert sorted(host.runtimes["runtimes"]) == ["nvidia", "runc"]
    nri = host.dump()["plugins"]["io.containerd.nri.v1.nri"]
    assert (nri["disable"], nri["socket_path"]) == (False, '/run/a"b.sock')


def test_doctor_sees_an_edit_that_the_handler_lacks_and_a_resync_follows_it(host, agent):
    host.put(MAIN, f"version = 2{RUNC.replace('true', 'false')}")
    agent.start(*host.flags)
    host.put(MAIN, (host.root / MAIN[1:]).read_text().replace("false", "true"))
    findings = json.loads(agent.node.attempt("--json doctor").out)["findings"]
    (finding,) = [finding for finding in findings if finding["check"] == "runtime"]
    assert finding["level"] == "fail"
    assert finding["text"].endswith("nvidia.options.SystemdCgroup")
    agent.process.send_signal(signal.SIGHUP)
    eventually(
        lambda: (
            host.default_options.get("BinaryName") == LAUNCHER
            and host.default_options["SystemdCgroup"]
        )
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (default_runtime("kata", "io.containerd.kata.v2"), "is of type io.containerd.kata.v2"),
        ('\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]', "has the CRI"),
    ],
    ids=["kata", "no-cri"],
)
def test_what_cannot_be_taken_over_is_refused(host, agent, text, message):
    host.put(MAIN, f"version = 2{text}")
    agent.spawn(*host.flags)
    assert message in str(eventually(lambda: agent.status.get("errors")))
    assert [path.name for path in (host.root / "etc/containerd").iterdir()] == ["config.toml"]
    assert (host.root / MAIN[1:]).read_text() == f"version = 2{text}"
