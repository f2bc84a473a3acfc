"""Laws of merging, on generated trees."""

import copy

import yaml
from hypothesis import strategies as st

from decaf_model.base import document, emitter
from decaf_model.base.errors import DecafError
from decaf_model.base.kinds import Reader
from decaf_model.base.tree import flatten, get, merge
from decaf_model.faults import entries
from decaf_model.node.node import Node
from decaf_model.node.overrides import Overrides
from decaf_model.node.profile import Profile
from decaf_model.spec import profile
from support.generated import ODD_TEXT, block, for_all

# As in a real schema, a key is always a block or always a value.
LEAF = st.none() | st.integers(0, 3) | st.lists(st.integers(0, 3), max_size=2)
INNER = st.none() | block(x=LEAF, y=LEAF)
TREE = block(a=st.none() | block(p=INNER, q=INNER, x=LEAF), b=INNER, x=LEAF)
DEVICES = st.dictionaries(st.integers(0, 3), TREE).map(
    lambda by_index: [{"index": n, **tree} for n, tree in by_index.items()]
)


def newest(layers, path):
    """Return what the last layer that sets a path gives it. A null over its block sets it too."""
    for layer in reversed(layers):
        value = layer
        for key in path.split("."):
            if key not in value:
                break
            value = value[key]
            if value is None:
                return None
        else:
            return value
    return None


@for_all(100, 3000, TREE, TREE, TREE, TREE)
def test_the_last_layer_to_speak_decides(defaults, device, for_every, for_one):
    layers = merge({}, defaults), device, for_every, for_one
    before = copy.deepcopy(layers)
    system = {"driver_version": "1.0"}
    described = Profile({"system": system, "device_defaults": layers[0], "devices": [device, {}]})
    node = Node("node-a", described, Overrides(for_every, {0: for_one}, {}, ()))
    for index, its_layers in enumerate((layers, layers[::2])):
        gpu = node.overridden(index)
        assert None not in flatten(gpu.fields).values()
        for path in ("x", "a.x", "b.x", "b.y", "a.p.x", "a.p.y", "a.q.x", "a.q.y"):
            assert get(gpu.fields, path) == gpu.value(path) == newest(its_layers, path)
    assert layers == before


@for_all(100, 3000, TREE, TREE)
def test_merging_nothing_or_the_same_again_changes_nothing(lower, upper):
    once = merge(merge({}, lower), upper)
    assert merge(once, upper) == merge(once, {}) == merge({}, once) == once


@for_all(100, 3000, DEVICES, DEVICES)
def test_devices_merge_by_index_in_any_order(lower, upper):
    merged = profile.overlay({"devices": lower}, {"devices": upper or None}).get("devices", [])
    backwards = profile.overlay({"devices": lower[::-1]}, {"devices": upper[::-1] or None})
    assert backwards.get("devices", []) == merged
    lower_by_index = {device["index"]: device for device in lower}
    upper_by_index = {device["index"]: device for device in upper}
    for device in merged:
        index = device["index"]
        layers = [lower_by_index.get(index, {}), upper_by_index.get(index, {})]
        for path in flatten(device):
            assert get(device, path) == newest(layers, path)


@for_all(100, 3000, ODD_TEXT)
def test_text_that_is_taken_is_saved_as_it_is(text):
    overrides = {"all": {"processes": [{"pid": 1, "name": text}]}}
    try:
        accepted = entries.OVERRIDES.read(document.wrap(overrides), "", Reader())
    except DecafError:
        return
    assert entries.parse(emitter.emit(accepted).encode(), "test").all == accepted["all"]


KEYS = st.sampled_from(["a", "0", "for", "on", "a-b"]) | ODD_TEXT
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | NUMBERS
    | ODD_TEXT
    | st.from_regex(r"[A-Za-z][\w-]*", fullmatch=True),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@for_all(200, 20_000, st.dictionaries(KEYS, VALUES, min_size=1))
def test_pyyaml_reads_back_what_the_emitter_writes(tree):
    assert yaml.safe_load(emitter.emit(tree)) == tree
