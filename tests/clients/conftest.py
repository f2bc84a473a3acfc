import time
from types import SimpleNamespace

import pytest

from decaf_ctl import timekeeper
from decaf_model.changes import timing
from decaf_model.store import Store, read_clock


@pytest.fixture
def later(node, monkeypatch):
    """Return a function that moves the timers' clock on, and does the timekeeper's work."""
    clock = SimpleNamespace(**vars(time))
    clock.now = time.monotonic()
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr("decaf_model.store.time", clock)
    monkeypatch.setattr(timekeeper, "ensure", lambda *_: None)

    def later(seconds):
        clock.now += seconds + 0.001
        store = Store.in_folder(str(node.folder), pytest.fail)
        published = store.published()
        if timing.is_due(published, read_clock()):
            store.publish(published)

    return later
