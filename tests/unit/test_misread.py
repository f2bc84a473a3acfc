"""Input that is valid, but that could be taken for something else than was meant."""

import json

import pytest
import yaml

from decaf_model.base import document
from decaf_model.base.errors import DecafError
from support.node import ctl

EMOJI = "\U0001f525"


def test_a_list_flag_given_twice_takes_both(node):
    assert node.do("temp --gpu 0 --gpu 1,3 77")["warnings"] == []
    assert [node.query("temperature.gpu", n) for n in range(4)] == ["77", "77", "29", "77"]
    assert [x["index"] for x in node.do("status --gpu 2 --gpu 5")["gpus"]] == [2, 5]
    after = node.do("nvlink-error --gpu 2 5 --links 1 --links 4")["after"]
    assert after["devices"]["2"]["nvlink_error"]["links"] == [1, 4]
    node.do("mig --gpu 4 --gpu 6 7g.80gb")
    assert [x["index"] for x in node.do("status")["gpus"] if x["mig_devices"]] == [4, 6]


def test_any_other_flag_given_twice_warns(node):
    done = node.do("fail --gpu 0 --mode lost --xid 48 --xid 79")
    assert done["warnings"] == ["--xid is given more than once; only the last counts"]
    assert done["after"]["devices"]["0"]["failure"]["xid"] == {"code": 79}
    assert node.do("fail --gpu 0 --mode lost --mode lost")["warnings"] == []


def test_the_agent_s_flags_too(agent):
    agent.start("--disable=cdi", "--disable=pci", "--log-level=debug", "--log-level=info")
    assert {"cdi", "pci", "procfs"} & set(agent.status["simulators"]) == {"procfs"}
    assert "--log-level is given more than once" in agent.log.read_text()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "device_defaults:\n  thermal:\n    # max_memory_c: 1\n",
            ":3: 'device_defaults.thermal' has no",
        ),
        ("device_defaults: {serial: }\n", ":2: 'device_defaults.serial' has no value"),
        ("nvlink:\n", ":2: 'nvlink' has no value"),
        ("device_defaults:\n  name: !env GPU_NAME\n", ":3: the tag !env is ignored"),
        ("system: !include {}\n", ":2: the tag !include is ignored"),
        ("device_defaults: {name: !!binary QQ==}\n", ":2: the tag !!binary is ignored"),
        ("device_defaults:\n  thermal: null\n  fan: ~\n", None),
        ("device_defaults: {name: !!str null, num_gpu_cores: !!int 5}\n", None),
    ],
)
def test_a_bare_heading_and_an_unknown_tag_warn_with_their_line(tmp_path, text, said):
    (path := tmp_path / "p.yaml").write_text(f"extends: h100\n{text}")
    code, out, err = ctl("profile", "validate", path)
    assert (code, "valid" in out, err.count("\n")) == (0, True, bool(said))
    assert not said or f"{path}{said}" in err


def test_they_warn_in_overrides_and_batches_and_in_the_agent_s_log(agent):
    agent.write("extends: h100\ndevice_defaults:\n  fan:\n")
    node = agent.start().node
    assert "profile.yaml:3: 'device_defaults.fan' has no value" in agent.log.read_text()
    (batch := agent.root / "batch").write_text("- command: reset\n  gpu:\n")
    assert "batch:2: '[0].gpu' has no value" in node.do("apply", batch)["warnings"][0]
    assert "!env" in node.do("set --gpu 0", "serial=!env SERIAL")["warnings"][0]
    agent.close()
    node.overrides.write_text("all:\n  thermal:\n")
    assert "overrides.yaml:2: 'all.thermal' has no value" in node.do("status")["warnings"][0]


@pytest.mark.parametrize(
    "text",
    [
        "devices: {9: {thermal: {temperature_gpu_c: 80}}}",
        "faults: [{gpu: 9, name: overheat}]",
        "damage: {9: {remapped_rows: {uncorrectable: 1}}}",
    ],
)
def test_what_is_given_for_a_gpu_that_the_node_lacks_warns_and_is_not_on_record(node, text):
    node.overrides.write_text(text)
    for line in ("status", "pstate --gpu 0 2", "status"):
        (warning,) = node.do(line)["warnings"]
        assert "GPU 9 is not on this node of 8" in warning
    assert [x["gpu"] for x in node.do("history")["faults"]] == [0]
    node.do("reset")
    assert node.do("status")["warnings"] == []


@pytest.mark.parametrize("form", ["{}", "# A comment makes it YAML.\n{}"])
def test_an_escaped_surrogate_pair_is_one_character(node, form):
    change = {"command": "process", "gpu": 0, "pid": 1, "name": f"train {EMOJI}"}
    (batch := node.folder / "batch").write_text(form.replace("{}", json.dumps([change])))
    assert "\\ud83d\\udd25" in batch.read_text()
    node.do("apply", batch)
    listed = node.smi("--query-compute-apps=name", "--format=csv,noheader")
    assert listed.stdout == f"train {EMOJI}\n"


@pytest.mark.parametrize("text", ['{"a"\n: "b\\/"}', '{"a": "b\\u002f"}', '{"a":\t"b/"}'])
def test_json_that_yaml_would_not_take(text):
    assert document.parse(text.encode(), "f").value["a"].value == "b/"


@pytest.mark.parametrize("has_libyaml", [True, False])
def test_an_error_and_the_warnings_before_it_are_the_same_with_any_pyyaml(has_libyaml, monkeypatch):
    if not has_libyaml:
        monkeypatch.delattr(yaml, "CBaseLoader")
    warnings = []
    with pytest.raises(DecafError) as raised:
        document.parse(b"a: !env b\nc: [d}\n", "f", warnings.append)
    cause = "while parsing a flow sequence, expected ',' or ']', but got '}'"
    assert str(raised.value) == f"f:2: not valid YAML: {cause}"
    assert warnings == ["f:1: the tag !env is ignored; write the value itself"]


def test_json_keeps_its_lines_and_its_errors(tmp_path):
    for text, said in {
        '{"extends": "h100",\n "system": {\n  "num_devices": "many"}}': ":3: system.num_devices",
        '{"extends": "h100",\n "extends": "t4"}': ":2: duplicate key",
        '{"extends": "h100",\n "device_defaults": {"name": "\\ud83d"}}': ":2: device_defaults.name",
    }.items():
        (path := tmp_path / "p.json").write_text(text)
        assert said in ctl("profile", "validate", path).err
    with pytest.raises(DecafError, match="nested more than 32"):
        document.parse(b"[" * 40 + b"]" * 40, "f")
