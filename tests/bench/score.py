import csv
import time

from decaf_controller.score.sources import file as alert_file
from support.drills import large, scored
from support.report import write_scored


def measure(folder, args):
    """From a CSV file and the journals to all four files."""
    for count, each in ((250, 100), (500, 100), (1000, 100), (1, 100_000)):
        hosts, alerts = large(count, each)
        with (path := folder / "alerts.csv").open("w", newline="") as file:
            rows = ([x.name, *x.labels.values(), x.start, x.end] for x in alerts)
            csv.writer(file).writerows([["alertname", *alerts[0].labels, "start", "end"], *rows])
        del alerts
        wall, cpu = time.perf_counter(), time.process_time()
        write_scored(folder, hosts, scored(hosts, alert_file.load(str(path)), now=10**8))
        took = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
        yield f"{count * each:,} faults and as many alerts on {count:,} hosts", took
