"""The state file's JSON goes by key, so a release can add to it without breaking another."""

import json

import pytest

from decaf_model.base.running import Running
from decaf_model.node.lifecycle import Job
from decaf_model.statefile import codec, migration
from decaf_model.statefile.compiler import Compiled
from decaf_model.store import Store

JOB = Job(Running(7, 99, "train"), (0, 1), {"pid": 7}, tag=5, boot="b", is_launcher=True)


@pytest.fixture
def compiled(node, monkeypatch):
    """A node with a record of every kind."""
    monkeypatch.setattr("decaf_ctl.timekeeper.ensure", lambda *_: None)
    node.do("fault add --gpu 0 double-bit-ecc --for 1h --count 3")
    node.do("fail --gpu 1 --mode ecc_uncorrectable --xid 48")
    node.do("mig --gpu 2 3g.40gb")
    node.do("process add --gpu 3 --pid 9")
    node.do("xid --gpu 5 13")
    published = Store.in_folder(str(node.folder), pytest.fail).published()
    state = published.driver_state._replace(
        jobs=(JOB,), services={"unit": Running(8, 98, "daemon")}, detached={4: "removed"}
    )
    return Compiled(published._replace(driver_state=state), b"", 100, 200)


def decoded_after(edit, compiled):
    line, _, events = codec.encode(compiled).partition(b"\n")
    stored = json.loads(line)
    edit(stored)
    return codec.decode(json.dumps(stored).encode() + b"\n" + events)


def test_a_node_comes_back_as_it_was(compiled):
    assert codec.decode(codec.encode(compiled)) == compiled


def test_a_later_release_may_add_a_key_to_any_record(compiled):
    def add_keys(stored):
        state, history = stored["driver_state"], stored["history"]
        (job,) = state["jobs"]
        (instance,) = stored["driver"]["2"]["mig"]
        counters = history["gpus"]["1"]
        for record in (
            stored,
            state,
            job,
            job["running"],
            state["services"]["unit"],
            stored["driver"]["2"],
            instance,
            instance["compute"][0],
            stored["fault_timers"][0],
            stored["in_force"][0],
            stored["backlog"][0],
            history,
            counters,
            counters["failure"],
            counters["rate_counters"]["energy_mj"],
        ):
            record["from_a_later_release"] = 1

    assert decoded_after(add_keys, compiled) == compiled


def test_a_later_release_may_add_a_key_to_a_message(compiled):
    history = compiled.node.history
    ring = history.ring.replace(b'{"sequence"', b'{"from_a_later_release": 1, "sequence"')
    assert ring != history.ring
    assert history._replace(ring=ring).messages == history.messages


def test_a_key_that_an_earlier_release_lacked_takes_its_default(compiled):
    def drop_keys(stored):
        del stored["driver_state"]["jobs"][0]["is_launcher"]
        del stored["driver_state"]["crashed"]
        del stored["fault_timers"][0]["batch"]
        del stored["played"]

    node = decoded_after(drop_keys, compiled).node
    assert node.driver_state.jobs == (JOB._replace(is_launcher=False),)
    assert [timer.batch for timer in node.timers.values()] == [0]


def test_todays_records_do_not_depend_on_the_keys_for_a_rollback(compiled, monkeypatch):
    monkeypatch.setattr(migration, "add_keys_for_rollback", lambda stored: None)
    assert codec.decode(codec.encode(compiled)) == compiled


def test_a_newer_version_is_not_guessed_at(compiled):
    assert decoded_after(lambda stored: stored.update(version=3), compiled) is None
