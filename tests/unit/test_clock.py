"""Changes are given the time, so any stretch of it can be played at once."""

from collections import Counter

from decaf_model.base import document
from decaf_model.base.clock import Now
from decaf_model.base.durations import parse_instant
from decaf_model.base.errors import ignore
from decaf_model.changes import recovery, timing
from decaf_model.changes.batch import Batch
from decaf_model.node.node import Node
from decaf_model.node.profile import Profile
from decaf_model.node.records import Actor
from decaf_model.spec import profile
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve

DAY = 86400
START = Now(parse_instant("2001-03-01T00:00:00Z"), 100.0, "first boot", 100 * 10**9)


def node_with(*changes):
    resolved = resolve(profile.load("h100", ignore), HostFacts.from_environment({}, 2), "h100")
    batch = Batch.read(document.wrap(list(changes)))
    node = batch.apply(Node("node-a", Profile(resolved)), START, Actor(1, 0, "test"), ignore)
    return published(timing.advance(node, START))


def published(node):
    """Return the node with its records numbered, as a publish leaves it."""
    return node._replace(journal_state=node.journal_state.numbered(0))


def test_a_month_of_timers_is_played_without_waiting():
    node = node_with(
        {"command": "fault", "gpu": 0, "name": "overheat", "for": "1h", "every": "1d"},
        {"command": "fault", "gpu": 1, "name": "double-bit-ecc", "after": "9d", "for": "2d"},
        {"command": "xid", "gpu": 2, "code": 13, "at": "2001-03-30T12:00:00Z"},
    )
    now = START
    while now.wall + timing.seconds_to_next(node, now) < START.wall + 31 * DAY:
        now = now.after(timing.seconds_to_next(node, now))
        node = published(timing.advance(node, now))

    records = [
        (record.what.gpu, record.event, record.time) for record in node.journal_state.unflushed
    ]
    assert Counter(event for gpu, event, _ in records if gpu == 0) == {
        "injected": 31,
        "cleared": 31,
    }
    assert records[-1] == (0, "cleared", "2001-03-31T01:00:00.000Z")
    assert [record for record in records if record[0] != 0] == [
        (1, "injected", "2001-03-10T00:00:00.000Z"),
        (1, "cleared", "2001-03-12T00:00:00.000Z"),
        (2, "sent", "2001-03-30T12:00:00.000Z"),
    ]


def test_a_campaigns_timer_keeps_its_date_across_a_reboot():
    node = node_with(
        {"command": "fault", "gpu": 0, "name": "overheat", "after": "9d", "campaign": "drill"}
    )
    rebooted = Now(START.wall + 2 * DAY, 5.0, "second boot", 5 * 10**9)
    node = published(recovery.restarted(node, rebooted))
    assert timing.seconds_to_next(node, rebooted) == 7 * DAY
