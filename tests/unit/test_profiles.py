import json
import re

import jsonschema
import pytest

import reference
from decaf_model.base import document
from decaf_model.base.errors import DecafError
from decaf_model.faults import entries
from decaf_model.node.node import Node
from decaf_model.node.profile import Profile
from decaf_model.spec import profile, topology
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve
from support.node import ctl

CLEAN = """\
version: "1.0"
system:
  driver_version: "535.10"
  num_devices: 2
device_defaults:
  name: Café GPU
  architecture: hopper
  persistence_mode: enabled
  power: {management_supported: true, min_limit_mw: 100000, max_limit_mw: 100000}
devices:
  - index: 0
    pci: {bus_id: "0000:07:00.0"}
"""


def resolved(name, node="node-a", **host):
    return resolve(profile.load(str(name)), HostFacts(node, 4, **host), "test")


@pytest.fixture
def load(tmp_path):
    def load(text, **host):
        path = tmp_path / "profile.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return resolved(path, **host)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n{CLEAN}...\n",
        CLEAN.replace('"', ""),
        CLEAN.replace("hopper", "HOPPER").replace("enabled", "Enabled"),
        CLEAN.replace("enabled", "on").replace("true", "yes"),
        CLEAN.replace("100000", '"100000"'),
        CLEAN.replace("100000,", "&limit 100000,").replace("100000}", "*limit}"),
        CLEAN.replace("0000:07", "00000000:07"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(load, saved):
    assert load(saved) == load(CLEAN)


def test_json_is_a_profile_too(load):
    assert load(json.dumps(load(CLEAN), indent="\t")) == load(CLEAN)


def test_what_was_typed_is_kept(load):
    loaded = load(CLEAN.replace('"', ""))
    assert loaded["system"]["driver_version"] == "535.10"
    assert loaded["devices"][0]["pci"]["bus_id"] == "0000:07:00.0"


def alias_bomb():
    """Return YAML in which each of twelve lists has nine aliases of the one before."""
    lines = ["features:", " a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    for level in range(1, 13):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f" a{level}: &a{level} [{aliases}]")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("architecture", "archtecture"),
            r":7: device_defaults.archtecture: .*'architecture'",
        ),
        (
            CLEAN.replace("num_devices: 2", "num_devices: two"),
            r":4: system.num_devices: expected a whole",
        ),
        (CLEAN.replace("num_devices: 2", "num_devices: 73"), "0 to 72"),
        (CLEAN + "system: {}\n", r":13: duplicate key 'system'; line 2"),
        (CLEAN + "  - index: 0\n", "index 0 is listed twice"),
        (CLEAN + "  - {index: 1, pci: {bus_id: '0000:07:00.0'}}\n", "share pci.bus_id"),
        (CLEAN.replace('"1.0"', "2"), "the newest version that this release"),
        (CLEAN.replace("  name", "\tname"), "use spaces"),
        (CLEAN.replace("  name: ", "  name:\u00a0"), "no-break space"),
        (f"```yaml\n{CLEAN}```\n", "remove the lines of ```"),
        (f"{CLEAN}---\n{CLEAN}", "a second document"),
        (
            CLEAN
            + "pcie_topology: {root_complexes: [{id: 'pci0000:00', devices: ['0000:99:00.0']}]}",
            "is no GPU",
        ),
        ("device_defaults: {name: x}", "driver_version: missing"),
        ("extends: h999", "no profile .*h100"),
        ("extends: profile.yaml", "in a circle"),
        ("", "is empty"),
        pytest.param("a: " + "[" * 40 + "]" * 40, "more than 32 deep", id="deep"),
        pytest.param(alias_bomb(), "counting aliases", id="bomb"),
        pytest.param("#" * (4 << 20) + "\n", "4 MiB", id="large"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a text file"),
        (CLEAN.encode("utf-16-be"), ":1: not a text file in UTF-8"),
        (CLEAN.encode("utf-32"), ":1: not a text file in UTF-8"),
        (CLEAN.encode() + b"# caf\xe9 au lait\n", ":13: not a text file in UTF-8"),
    ],
)
def test_a_mistake_is_named_in_one_line(load, text, message):
    with pytest.raises(DecafError, match=message) as caught:
        load(text)
    assert "\n" not in str(caught.value)


def test_unknown_keys_can_be_warnings(tmp_path):
    path = tmp_path / "p.yaml"
    path.write_text("extends: t4\ncolour: green\n")
    assert ctl("profile", "validate", path).code == 1
    outcome = ctl("profile", "validate", "--ignore-unknown-keys", path)
    assert (outcome.code, outcome.err.count("warning")) == (0, 1)


@pytest.mark.parametrize(
    ("text", "host", "count"),
    [
        ("system: {driver_version: '1.0', num_devices: 3}", {"gpu_count": 72}, 72),
        ("system: {driver_version: '1.0', num_devices: 3}\ndevices: [{index: 0}]", {}, 3),
        ("system: {driver_version: '1.0'}\ndevices: [{index: 0}, {index: 1}]", {}, 2),
        ("system: {driver_version: '1.0'}", {}, 8),
    ],
)
def test_the_gpu_count(load, text, host, count):
    devices = load(f"{text}\ndevice_defaults: {{name: x}}", **host)["devices"]
    for key in ("uuid", "serial", "minor_number", "pci"):
        assert len({str(device[key]) for device in devices}) == count


def test_generated_uuids_follow_the_node_and_explicit_ones_are_kept(load):
    def uuids(node):
        return {device["uuid"] for device in resolved("h100", node)["devices"]}

    assert uuids("a") == uuids("a")
    assert not uuids("a") & uuids("b")
    for uuid in uuids("a"):
        assert re.fullmatch(r"GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", uuid)
    assert load(CLEAN + "    uuid: GPU-not-HEX\n")["devices"][0]["uuid"] == "GPU-not-HEX"


def test_layers_merge_in_order(load):
    loaded = load(
        "extends: h100\ndevice_defaults: {thermal: {temperature_gpu_c: 1}, fabric: null}\n"
        "devices: [{index: 1, thermal: {temperature_gpu_c: 2}}]\n",
        driver_version="600.1",
    )

    def temperatures(text):
        node = Node("node-a", Profile(loaded), entries.parse(text.encode(), "test"))
        return [node.health(index).gpu.number("thermal.temperature_gpu_c") for index in range(3)]

    shared = "all: {thermal: {temperature_gpu_c: 3}}\n"
    assert temperatures("") == [1, 2, 1]
    assert temperatures(shared) == [3, 3, 3]
    assert temperatures(shared + "devices: {2: {thermal: {temperature_gpu_c: 4}}}") == [3, 3, 4]
    assert "fabric" not in loaded["device_defaults"]
    assert loaded["devices"][1]["pci"]["bus_id"] == "0000:64:00.0"
    assert loaded["system"]["driver_version"] == "600.1"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads((reference.DOCS / "schemas/profile.json").read_text())
    validator_class = jsonschema.validators.validator_for(schema)
    validator_class.check_schema(schema)
    return validator_class(schema)


@pytest.mark.xdist_group("schema")
@pytest.mark.parametrize("name", profile.builtin_names())
def test_a_resolved_profile_is_a_profile_and_fits_the_schema(load, validator, name):
    assert load(document.dump(resolved(name))) == resolved(name)
    validator.validate(resolved(name))
    with pytest.raises(jsonschema.ValidationError):
        validator.validate({"system": {"num_devices": 73}})


def test_generated_docs_are_current():
    stale = [path.name for path, text in reference.pages().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def test_topology_in_both_spellings():
    uuid = "00000000-0000-0000-0000-0000000000ab"
    domains = f"domains: [{{uuid: {uuid}, cliques: [{{id: 7, nodes: [a]}}]}}]"
    place = {"a": {"cluster_uuid": uuid, "clique_id": 7}}
    assert topology.placements(domains.encode(), "t") == place
    assert topology.placements(f"topology: {{enabled: yes, {domains}}}".encode(), "t") == place
    assert topology.placements(f"topology: {{enabled: no, {domains}}}".encode(), "t") == {}
    with pytest.raises(DecafError, match="two cliques"):
        topology.placements(domains.replace("[a]}", "[a]}, {id: 8, nodes: [a]}").encode(), "t")


def test_a_generated_address_is_never_a_switch_s(node):
    addresses = [gpu["bus_id"] for gpu in node.load(gpus=31).do("status")["gpus"]]
    assert addresses[-3:] == ["0000:DF:00.0", "0000:E4:00.0", "0000:E5:00.0"]
