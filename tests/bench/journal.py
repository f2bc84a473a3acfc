import time

from decaf_model.base.durations import format_instant
from decaf_model.base.errors import ignore
from decaf_model.journal import Journal
from decaf_model.node.records import SENT, Injection, JournalRecord, JournalState
from decaf_model.store import read_clock

RECORDS = 1_200_000
BATCH = 1000


def measure(folder, args):
    """Append a bare Xid for every second, in batches, and read them back."""
    journal = Journal(str(folder / "journal.jsonl"))
    start = time.time() - RECORDS
    for logged in range(0, RECORDS, BATCH):
        records = [
            JournalRecord(
                format_instant(start + number),
                SENT,
                Injection(number % 8, "xid", 13),
                "command",
                number,
            )
            for number in range(logged + 1, logged + BATCH + 1)
        ]
        journal.catch_up(
            JournalState((), (), tuple(records), logged + BATCH), logged, read_clock(), check=False
        )
    size = sum(path.stat().st_size for path in folder.iterdir())
    yield f"On the disk after {RECORDS:,} records", f"{size / 1e6:.1f} MB"
    for label, since in (("the last hour", format_instant(time.time() - 3600)), ("all", "")):
        cpu = time.process_time()
        count = len(journal.history(None, read_clock(), ignore, since).episodes)
        yield f"Reading {label}, {count:,} records", f"{time.process_time() - cpu:.2f} s of CPU"
