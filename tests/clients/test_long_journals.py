"""A journal outlives its rotations, and says from when it is whole."""

import gzip
import json
import time

import pytest

from decaf_model import journal
from decaf_model.base.durations import format_instant
from decaf_model.journal import archive


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 2000)


def send(node, count, label="x"):
    """Send `count` Xids in one batch, each with an id of its own."""
    changes = [{"command": "xid", "gpu": 0, "code": 13, "id": f"{label}{n}"} for n in range(count)]
    batch = node.folder / "batch"
    batch.write_text(json.dumps(changes))
    return node.do("apply", batch)


def instant_between_records():
    time.sleep(0.002)
    instant = format_instant(time.time())
    time.sleep(0.002)
    return instant


def test_twenty_thousand_records_and_the_faults_in_force_are_all_kept(node):
    node.do("fault add --gpu 0 overheat")
    node.do("fail --gpu all --mode lost")
    node.do("fail --gpu 0 --mode healthy")
    in_force = [fault for fault in node.do("history")["faults"] if not fault["end"]]
    for batch in range(25):
        send(node, 800, f"{batch}.")
    history = node.do("history")
    assert (history["complete"], len(history["faults"]), len(in_force)) == (True, 20_009, 8)
    assert [fault for fault in history["faults"] if not fault["end"]] == in_force
    assert not send(node, 800, "0.")["changed"]
    (oldest, *_) = sorted(node.folder.glob("journal.jsonl.*.gz"))
    assert json.loads(gzip.decompress(oldest.read_bytes()).splitlines()[0])["sequence"] == 1


def test_the_oldest_files_go_but_never_the_last_records(node, small_files, monkeypatch):
    assert archive.KEPT_RECORDS >= 1_000_000
    monkeypatch.setattr(archive, "KEPT_RECORDS", 100)
    node.do("process add --gpu 1 --pid 41 --name job")
    node.do("fault add --gpu 1 fallen-off-bus")
    (lost,) = node.do("history")["faults"]
    for batch in range(30):
        send(node, 10, f"{batch}.")
    since = instant_between_records()
    node.do("fault add --gpu 2 hang")
    history = node.do("history")
    assert 100 < len(history["faults"]) < 160
    assert (history["complete"], history["faults"][0], lost["spread"]) == (False, lost, True)
    assert history["missing_until"] == history["faults"][1]["start"]

    recent = node.do(f"history --since {since}")
    assert (recent["complete"], recent["warnings"]) == (True, [])
    assert [fault["fault"] for fault in recent["faults"]] == ["fallen-off-bus", "hang"]


def test_a_corrupt_old_file_loses_only_its_own_time(node, small_files):
    for batch in range(8):
        send(node, 10, f"{batch}.")
    since = instant_between_records()
    node.do("xid --gpu 0 31")
    second = sorted(node.folder.glob("journal.jsonl.*.gz"))[1]
    second.write_bytes(second.read_bytes()[:50])
    history = node.do("history")
    assert (history["complete"], len(history["faults"])) == (False, 71)
    assert history["warnings"][0] == f"{second}: skipping a file that cannot be read"
    assert node.do(f"history --since {since}")["complete"]


def test_a_writer_that_dies_in_a_rotation_loses_and_repeats_nothing(node, small_files, monkeypatch):
    node.do("fault add --gpu 0 overheat")
    for batch in range(3):
        send(node, 10, f"{batch}.")
    node.do("fault remove --gpu 0")
    add = archive.Archive.add

    def add_and_fail(*args):
        add(*args)
        raise OSError("killed")

    with monkeypatch.context() as dying:
        dying.setattr(archive.Archive, "add", add_and_fail)
        assert "the journal is behind" in send(node, 10, "3.")["warnings"][0]
    for count in (41, 51):
        history = node.do("history")
        assert (history["complete"], len(history["faults"])) == (True, count)
        send(node, 10, f"{count}.")
