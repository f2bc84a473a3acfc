import functools
import json
import os

import pytest

from decaf_model.base.errors import DecafError
from decaf_model.spec.imex import archive
from support.imex import NAME, pack, serving, sha256
from support.tools import eventually, run

GOOD = pack()


@pytest.fixture
def start(agent, tmp_path):
    def start(*flags, **variables):
        agent.write("extends: gb200")
        (tmp_path / "provided").mkdir(exist_ok=True)
        agent.start(
            "--imex-sha256",
            sha256(GOOD),
            "--imex-provided-dir",
            tmp_path / "provided",
            *flags,
            **variables,
        )
        return agent.driver / "usr/bin/nvidia-imex.real"

    return start


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"/etc/passwd": b""}, "leads out"),
        ({"top/../../x": b""}, "leads out"),
        ({"top/LICENSE": "/etc/shadow"}, "is a link"),
        ({"other/LICENSE": b""}, "a second copy"),
        ({"top/usr/bin/nvidia-imex": None}, "lacks usr/bin/nvidia-imex"),
    ],
)
def test_one_bad_member_refuses_the_whole_archive(changes, message):
    packed = pack(**changes)
    with pytest.raises(DecafError, match=message):
        archive.read(packed, sha256(packed), "test")


def test_hash_size_and_format_are_checked():
    bomb = pack(**{"top/zeros": bytes(archive.MAX_UNPACKED)})
    large = bytes(archive.MAX_PACKED + 1)
    for packed, digest, message in (
        (GOOD + b"\0", sha256(GOOD), "its SHA-256 is"),
        (large, sha256(large), "limit of 64 MiB"),
        (bomb, sha256(bomb), "limit of 128 MiB"),
        (b"<html>", sha256(b"<html>"), "not a usable"),
    ):
        with pytest.raises(DecafError, match=message):
            archive.read(packed, digest, "test")
    harmless = pack(**{"top/usr/lib/link.so": "elsewhere"})
    assert list(archive.read(harmless, sha256(harmless), "test")) == list(archive.MEMBERS)


def test_no_archive_or_a_tampered_one_warns_once_and_a_good_one_is_staged_live(
    agent, start, tmp_path
):
    real = start("--resync-interval=50ms", IMEX_CHANNEL_MAJOR=240, IMEX_CAPS_MAJOR=241)
    listed = (agent.root / "var/lib/nvml-mock/imex/proc-devices").read_text()
    assert "\n240 nvidia-caps-imex-channels\n241 nvidia-caps\n\nBlock devices:" in listed
    if os.geteuid() == 0:
        assert len(list((agent.driver / "dev/nvidia-caps-imex-channels").iterdir())) == 2048
    (tmp_path / "provided" / NAME).write_bytes(GOOD[:-9])
    eventually(lambda: "its SHA-256" in agent.log.read_text())
    assert (agent.probe("/readyz")[0], real.exists()) == (200, False)
    (tmp_path / "provided" / NAME).write_bytes(GOOD)
    eventually(real.exists)
    assert agent.log.read_text().count("role imex puts it there") == 1
    assert run(real.with_suffix(""), "-c", "a b").stdout == "-c a b --nogpu\n"
    assert run(real.with_suffix(""), "--nogpu").stdout == "--nogpu\n"
    real.unlink()
    eventually(real.exists)
    agent.write("extends: h100")
    eventually(lambda: not any("imex" in name for name in agent.files()))


def test_a_download_outlasts_errors_and_stalls_and_is_cached(agent, start):
    with serving(503, "trickle", GOOD) as (url, requests):
        flags = "--imex-url", url, "--imex-download-timeout=500ms"
        assert not start(*flags).exists()
        agent.stop()
        assert requests == []
        real = start(*flags, "--feature-gates=IMEXDownload=true")
        eventually(real.exists)
        assert all(cause in agent.log.read_text() for cause in ("503", "timed out after 0.5 s"))
        agent.stop()
        assert not real.exists()
        assert start(*flags, "--feature-gates=IMEXDownload=true").exists()
        assert len(requests) == 3


def test_the_host_s_ctl_tells_the_status_as_dcgm_asks_for_it(agent):
    ctl = agent.root / "usr/local/bin/nvidia-imex-ctl"
    agent.write("extends: gb200")
    agent.start("--expose=dev")
    program = agent.root / os.readlink(ctl)[1:]
    ask = functools.partial(run, program, env=agent.node.environment, check=False)
    assert (ask("-q").stdout, json.loads(ask("-N", "-j").stdout)["status"]) == ("READY\n", "UP")
    assert (ask("-a").returncode, "only -q" in ask("-a").stderr) == (1, True)
    agent.node.do("fault add driver-not-loaded")
    assert "Domain State: DOWN" in ask("-N").stdout
    agent.write("extends: h100")
    eventually(lambda: not ctl.is_symlink())
