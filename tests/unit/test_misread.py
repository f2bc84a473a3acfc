"""Input that is valid, but that could be taken for something else than was meant."""

import json

import pytest
import yaml

from decaf_controller.campaign import format as campaign
from decaf_controller.score import scorecard
from decaf_model.base import document
from decaf_model.base.errors import DecafError
from decaf_model.spec import topology
from support.node import ctl

EMOJI = "\U0001f525"


def test_a_list_flag_given_twice_takes_both(node):
    assert node.do("temp --gpu 0 --gpu 1,3 77")["warnings"] == []
    assert [node.query("temperature.gpu", n) for n in range(4)] == ["77", "77", "29", "77"]
    assert [gpu["index"] for gpu in node.do("status --gpu 2 --gpu 5")["gpus"]] == [2, 5]
    after = node.do("nvlink-error --gpu 2 5 --links 1 --links 4")["after"]
    assert after["devices"]["2"]["nvlink_error"]["links"] == [1, 4]
    node.do("mig --gpu 4 --gpu 6 7g.80gb")
    assert [gpu["index"] for gpu in node.do("status")["gpus"] if gpu["mig_devices"]] == [4, 6]


def test_any_other_flag_given_twice_is_refused(node):
    for line in ("fail --gpu 0 --mode lost --xid 48 --xid 79", "temp --gpu 0 80 --config t4"):
        refused = node.attempt(line)
        assert (refused.code, "is given more than once" in refused.err) == (2, True)
    assert not node.overrides.exists()
    assert node.do("fail --gpu 0 --mode lost --mode lost")["warnings"] == []


def test_the_agent_s_flags_too(agent):
    agent.start("--disable=cdi", "--disable=pci")
    assert {"cdi", "pci", "procfs"} & set(agent.status["simulators"]) == {"procfs"}
    agent.stop()
    message = agent.refusal("--log-level=debug", "--log-level=info")
    assert "--log-level is given more than once" in message


def shown(tmp_path, text):
    path = tmp_path / "p.yaml"
    path.write_text(f"extends: h100\n{text}")
    return ctl("profile", "show", path)


@pytest.mark.parametrize(
    "text",
    [
        "device_defaults:\n  thermal:\n    # max_memory_c: 1\n",
        "device_defaults:\n  retired_pages:\n    single_bit_retirement:\n",
        "device_defaults:\n",
        "nvlink:\n  switches:\n",
        "devices:\n- index: 0\n  power:\n",
    ],
)
def test_a_heading_with_nothing_under_it_leaves_a_profile_as_it_is(tmp_path, text):
    assert shown(tmp_path, text).out == shown(tmp_path, "").out != ""


def test_null_still_removes_and_an_empty_heading_keeps_what_was_merged(tmp_path):
    assert "slowdown_threshold_c" not in shown(tmp_path, "device_defaults: {thermal: null}").out
    merged = "device_defaults:\n  <<: {fan: {count: 3}}\n  fan:\n"
    assert "count: 3" in shown(tmp_path, merged).out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device_defaults: {serial: }\n", ":2: device_defaults.serial: no value"),
        ("device_defaults:\n  name: !env GPU_NAME\n", ":3: Decaf does not know the tag !env"),
        ("system: !include {}\n", ":2: Decaf does not know the tag !include"),
        ("device_defaults: {name: !!binary QQ==}\n", ":2: Decaf does not know the tag !!binary"),
    ],
)
def test_a_missing_value_and_an_unknown_tag_are_refused_with_their_line(tmp_path, text, message):
    refused = shown(tmp_path, text)
    assert (refused.code, f"p.yaml{message}" in refused.err) == (1, True)


def test_tags_that_leave_the_value_as_it_is(tmp_path):
    text = "device_defaults: {name: !unsafe Mine, serial: !!str null, num_gpu_cores: !!int 5}"
    defaults = yaml.safe_load(shown(tmp_path, text).out)["device_defaults"]
    assert (defaults["name"], defaults["num_gpu_cores"]) == ("Mine", 5)


def test_empty_headings_in_overrides_and_a_topology(node):
    node.overrides.write_text("all:\n  thermal:\n  pci:\ndevices:\n  1:\nfaults:\n")
    assert node.do("pstate --gpu 1 2")["before"] == {"version": 1}
    assert node.query("temperature.gpu") == "29"
    assert topology.placements(b"domains:\n", "t") == {}
    with pytest.raises(DecafError, match=r"t:2: topology\.enabled: no value"):
        topology.placements(b"topology:\n  enabled:\n", "t")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- command: reset\n  gpu:\n", "batch:2: reset.gpu: no value"),
        ("- {command: fault, gpu: 0, name: hang, for: }\n", "fault.for: no value"),
        ("- {command: fault, gpu: 0, state: absent, name: }\n", "fault.name: no value"),
        ("- {command: set, gpu: 0, values: {thermal: }}\n", "thermal: no value"),
        ("- {command: set, gpu: 0, values: {serial: !env S}}\n", "the tag !env"),
    ],
)
def test_a_key_with_no_value_never_widens_a_batch(node, text, message):
    before = node.do("fault add --gpu 0 overheat")["after"]
    batch = node.folder / "batch"
    batch.write_text(text)
    assert message in node.attempt("apply", batch).err
    assert node.do("status")["overrides"] == before


@pytest.mark.parametrize(
    ("load", "text", "message"),
    [
        (campaign.load, "name: a\nsteps:\n- fault: hang\n  groups:\n", r":4: .*groups: no value"),
        (campaign.load, "name: !env NAME\nsteps: [{fault: hang}]", ":1: .* tag !env"),
        (scorecard.load, "gate:\n  # min_detected: 100%\n", ":1: gate: no value"),
        (scorecard.load, "gate:\n  max_uncleared:\n", ":2: gate.max_uncleared: no value"),
    ],
)
def test_nor_a_campaign_and_it_drops_no_gate(tmp_path, load, text, message):
    path = tmp_path / "f.yaml"
    path.write_text(text)
    with pytest.raises(DecafError, match=message):
        load(str(path))


@pytest.mark.parametrize(
    "text",
    [
        "devices: {9: {thermal: {temperature_gpu_c: 80}}}",
        "faults: [{gpu: 9, name: overheat}]",
        "damage: {9: {remapped_rows: {uncorrectable: 1}}}",
    ],
)
def test_what_is_stored_for_a_gpu_that_the_node_lacks_warns_and_is_not_on_record(node, text):
    node.state.unlink()
    node.overrides.write_text(text)
    for line in ("status", "pstate --gpu 0 2", "status"):
        (warning,) = node.do(line)["warnings"]
        assert "GPU 9 is not on this node of 8" in warning
    assert [episode["gpu"] for episode in node.do("history")["faults"]] == [0]
    node.do("reset")
    assert node.do("status")["warnings"] == []


@pytest.mark.parametrize("form", ["{}", "# A comment makes it YAML.\n{}"])
def test_an_escaped_surrogate_pair_is_one_character(node, form):
    change = {"command": "process", "gpu": 0, "pid": 1, "name": f"train {EMOJI}"}
    batch = node.folder / "batch"
    batch.write_text(form.replace("{}", json.dumps([change])))
    assert "\\ud83d\\udd25" in batch.read_text()
    node.do("apply", batch)
    listed = node.smi("--query-compute-apps=name", "--format=csv,noheader")
    assert listed.stdout == f"train {EMOJI}\n"


@pytest.mark.parametrize(
    "text", ['{"a":"b\\/"}', '{"a": "b\\u002f"}', '{"a":\t"b/"}', '{\n\t"a": "b/"\n}\n']
)
def test_json_as_tools_write_it(text):
    assert document.parse(text.encode(), "f").value["a"].value == "b/"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a"\n: "b"}', "f:2: not valid YAML"),
        (json.dumps({"a": EMOJI}, indent="\t"), "f:2: not valid YAML.*use spaces, not tabs"),
    ],
)
def test_json_that_is_no_yaml_is_refused_with_its_line(text, message):
    with pytest.raises(DecafError, match=message):
        document.parse(text.encode(), "f")


@pytest.mark.parametrize("has_libyaml", [True, False])
def test_an_error_and_the_warnings_before_it_are_the_same_with_any_pyyaml(has_libyaml, monkeypatch):
    monkeypatch.setattr(yaml, "__with_libyaml__", has_libyaml)
    warnings = []
    cause = "while parsing a flow sequence, .*expected ',' or ']'"
    with pytest.raises(DecafError, match=f"^f:2: not valid YAML: {cause}"):
        document.parse(b"a:\nc: [d}\n", "f", warnings.append)
    assert [warning[:21] for warning in warnings] == ["f:1: 'a' has no value"]


def test_json_keeps_its_lines_and_its_errors(tmp_path):
    for text, message in {
        '{"extends": "h100",\n "system": {\n  "num_devices": "many"}}': ":3: system.num_devices",
        '{"extends": "h100",\n "extends": "t4"}': ":2: duplicate key",
        '{"extends": "h100",\n "device_defaults": {"name": "\\ud83d"}}': ":2: device_defaults.name",
    }.items():
        path = tmp_path / "p.json"
        path.write_text(text)
        assert message in ctl("profile", "validate", path).err
    with pytest.raises(DecafError, match="nested more than 32"):
        document.parse(b"[" * 40 + b"]" * 40, "f")
