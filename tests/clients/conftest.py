import time
from types import SimpleNamespace

import pytest

from decaf_model import timekeeper
from decaf_model.changes import timing
from decaf_model.store import Store


@pytest.fixture
def later(node, monkeypatch):
    """Move the timers' clock on, and keep the time in place of the ctl's own process."""
    clock = SimpleNamespace(now=time.monotonic(), time=time.time, monotonic=lambda: clock.now)
    for user in ("decaf_model.changes.timing", "decaf_model.changes.edit", "decaf_ctl.summary"):
        monkeypatch.setattr(f"{user}.time", clock)
    monkeypatch.setattr(timekeeper, "ensure", lambda *_: None)

    def later(seconds):
        clock.now += seconds + 0.001
        store = Store.in_folder(str(node.folder), pytest.fail)
        if timing.is_due(now := store.published()):
            store.publish(now)

    return later
