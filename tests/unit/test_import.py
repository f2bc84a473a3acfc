"""`profile import`, on small captures written for these tests."""

import json

import pytest

from decaf_model.base.tree import get
from support.captures import OLD
from support.node import ctl


@pytest.fixture
def convert(tmp_path):
    def convert(data, *flags):
        (tmp_path / "in.xml").write_bytes(data.encode() if isinstance(data, str) else data)
        return ctl("profile", "import", tmp_path / "in.xml", *flags)

    return convert


def test_bytes_that_are_not_text_do_not_reach_the_profile(convert):
    outcome = convert(OLD.encode().replace(b"2080 Ti", b"2080 \xff"))
    assert "name: cannot use" in outcome.err
    assert "\ufffd" not in outcome.out


def test_an_old_consumer_card_becomes_a_working_node(convert, node):
    outcome = convert(OLD)
    for filled in ("architecture", "cuda_version", "fan.count", "cannot use 'warm'"):
        assert filled in outcome.err
    assert not any(text in outcome.out for text in ("0323218000001", "12345678", "REDACTED"))
    node.config.write_text(outcome.out)
    node.do("reset")
    fields = (
        "name,driver_version,compute_cap,pci.bus_id,memory.total,fan.speed,power.draw,power.limit"
    )
    assert (
        node.query(fields)
        == "GeForce RTX 2080 Ti, 470.10, 7.5, 00000000:01:00.0, 11019, 27, 21.50, 250.00"
    )


def test_identifiers_are_kept_on_request_unless_redaction_made_them_equal(convert):
    def devices(text):
        return get(json.loads(convert(text, "--keep-identifiers", "--json").out), "profile.devices")

    assert devices(OLD)[0]["serial"] == "0323218000001"
    gpu = OLD[OLD.index("  <gpu") : OLD.index("</nvidia_smi_log>")]
    assert devices(OLD.replace(gpu, gpu * 2)) == [{"index": 0}, {"index": 1}]


@pytest.mark.parametrize(
    "saved",
    [
        OLD.encode("utf-8-sig"),
        OLD.replace("\n", "\r\n").encode("utf-16"),
        f"$ nvidia-smi -q -x\n\n{OLD}$ ",
        OLD.replace("21.50", "21,50"),
        OLD.replace("REDACTED", "<redacted>"),
        OLD.replace("GeForce RTX", "\n  GeForce\n  RTX"),
    ],
    ids=range(6),
)
def test_a_capture_as_people_save_it(convert, saved):
    assert convert(saved) == convert(OLD)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("GPU 0: Tesla T4", "no <nvidia_smi_log>"),
        (OLD[:600], "not valid XML"),
        ("<nvidia_smi_log></nvidia_smi_log>", "it has 0 GPUs"),
        (
            '<!DOCTYPE x [<!ENTITY a SYSTEM "in.xml">]><nvidia_smi_log>&a;</nvidia_smi_log>',
            "entities",
        ),
        ("<nvidia_smi_log>" + "<a>" * 40, "32 levels"),
        ("<nvidia_smi_log>" + "<a/>" * 200_001, "200000 elements"),
        (" " * (17 << 20), "16 MiB"),
    ],
    ids=range(7),
)
def test_what_is_no_capture_gets_one_line(convert, text, cause):
    outcome = convert(text)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert cause in outcome.err
