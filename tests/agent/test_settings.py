import socket

import pytest

from decaf_model.spec import agent_settings, gates
from support.agent import Agent


def test_the_defaults():
    settings = agent_settings.read({"config": "h100"}, {})
    assert (settings.host_root, settings.health_addr, settings.kernel_log) == (
        "/host",
        ("", 9090),
        "/dev/kmsg",
    )
    assert (settings.shutdown_timeout, settings.resync_interval) == (30, 60)
    assert (settings.log_level, settings.log_format, settings.feature_gates) == (
        "info",
        "json",
        {"IMEXDownload"},
    )


def test_a_flag_beats_its_variable_and_empty_text_has_its_meaning():
    environ = {
        "MOKKA_AGENT_CONFIG": "t4",
        "MOKKA_AGENT_HEALTH_ADDR": "",
        "MOCK_NVML_KMSG": "",
        "MOKKA_LOG_FORMAT": "",
        "MOKKA_LOG_LEVEL": "bogus",
        "MOKKA_AGENT_RESYNC_INTERVAL": "1m30.5s",
    }
    settings = agent_settings.read({"log_level": "warning"}, environ)
    assert (settings.config, settings.health_addr, settings.kernel_log) == ("t4", None, "")
    assert (settings.log_level, settings.log_format, settings.resync_interval) == (
        "warn",
        "json",
        90.5,
    )


@pytest.mark.parametrize(
    ("text", "on"),
    [
        ("IMEXDownload=true, IMEXDownload=false", False),
        ("AllBeta=false", False),
        ("IMEXDownload=true,AllBeta=false", True),
        ("AllAlpha=false,", True),
    ],
)
def test_feature_gates(text, on):
    assert (gates.IMEX_DOWNLOAD in gates.parse(text)) == on


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        ("--config=", {}, "node-agent: --config is required"),
        ("--config=h999", {}, "no profile 'h999'"),
        ("--log-level=loud", {}, "--log-level: expected one of debug"),
        ("", {"MOKKA_LOG_FORMAT": "xml"}, "MOKKA_LOG_FORMAT: expected one of json"),
        ("--feature-gates=Warp=true", {}, "unknown feature gate 'Warp'"),
        ("--feature-gates=IMEXDownload=maybe", {}, "IMEXDownload=false"),
        ("--shutdown-timeout=30", {}, "such as 500ms"),
        ("--health-addr=9090", {}, "such as 127.0.0.1:9090"),
        ("--staging-lock-path={root}/var/lib/nvml-mock/lock", {}, "which the agent owns"),
        ("--topology={folder}", {}, "Is a directory"),
        ("--expose=dev,gpu", {}, "--expose: expected one of dev"),
        ("--container-runtime=crio", {}, "expected one of containerd"),
        ("--container-runtime-restart=always", {}, "expected one of systemd, none"),
        ("--container-runtime-config=config.toml", {}, "an absolute path"),
        ("--container-runtime-config-dir=/etc/other", {}, "a folder under /etc/containerd/"),
        ("--imex-url=file:///etc/passwd", {}, "http or https"),
        ("", {"IMEX_CHANNEL_MAJOR": 0}, "IMEX_CHANNEL_MAJOR: expected a major number"),
        ("--bogus", {}, "--bogus"),
        ("", {"GPU_COUNT": 73}, "GPU_COUNT: expected a whole number from 1 to 72"),
    ],
)
def test_bad_input_fails_start_up_and_changes_nothing(agent, flags, variables, message):
    flags = flags.format(root=agent.root, folder=agent.root.parent)
    assert message in agent.refusal(*flags.split(), **variables)
    assert not agent.root.exists()


def test_a_port_clash_or_a_second_agent_fails_start_up(agent, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in agent.refusal(
            f"--health-addr=127.0.0.1:{taken.getsockname()[1]}"
        )
    assert not agent.driver.exists()
    agent.start().node.do("temp --gpu 0 70")
    (tmp_path / "second").mkdir()
    assert "another node-agent" in Agent(tmp_path / "second").refusal("--host-root", agent.root)
    assert agent.node.query("temperature.gpu") == "70"


def test_plain_logs_keep_to_their_level(agent):
    agent.start("--log-format=plain", "--log-level=warn", "--kernel-log", agent.root / "absent")
    assert {line.split()[1] for line in agent.log.read_text().splitlines()} == {"WARN"}
    assert not (agent.root / "absent").exists()
