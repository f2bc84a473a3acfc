import csv
import time

from decaf_controller.score.sources import file as alert_file
from support.drills import large, scored
from support.report import write_scored


def measure(folder, args):
    """Time the whole way from a CSV file and the journals to all four output files."""
    for host_count, faults_per_host in ((250, 100), (500, 100), (1000, 100), (1, 100_000)):
        hosts, alerts = large(host_count, faults_per_host)
        path = folder / "alerts.csv"
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["alertname", *alerts[0].labels, "start", "end"])
            for alert in alerts:
                writer.writerow([alert.name, *alert.labels.values(), alert.start, alert.end])
        del alerts
        wall = time.perf_counter()
        cpu = time.process_time()
        write_scored(folder, hosts, scored(hosts, alert_file.load(str(path)), now=10**8))
        took = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
        yield (
            f"{host_count * faults_per_host:,} faults and as many alerts on {host_count:,} hosts",
            took,
        )
