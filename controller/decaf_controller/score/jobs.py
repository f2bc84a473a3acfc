"""The drill's jobs, from the scheduler's records and the hosts' own, with each job once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from decaf_controller.score.alerts import OPEN
from decaf_controller.score.breakage import Breakage
from decaf_controller.score.ground_truth import GroundTruth
from decaf_controller.score.records import COMPLETED, FAILED, RUNNING, JobRun
from decaf_controller.score.results import Job
from decaf_controller.score.scorecard import Scorecard
from decaf_controller.score.work import Work, WorkByHost

KILL_WAIT_SECONDS = 30  # A process may outlive its job by Slurm's KillWait.


def gather(
    runs: Sequence[JobRun], truth: GroundTruth, breakage: Breakage, card: Scorecard
) -> list[Job]:
    """Return the jobs by their start. One that only ran tests is no job."""
    work = WorkByHost(truth.work)
    jobs = []
    claimed: set[int] = set()
    for run in runs:
        started = _processes_of(run, work, card.tolerance)
        processes = [process for process in started if id(process) not in claimed]
        claimed.update(map(id, processes))
        ranks = [process for process in processes if not process.is_test]
        if ranks or not processes:
            gpus = run.gpus or card.job_gpus
            job = Job(run.job, run.nodes, run.start, run.end, run.state, gpus, ranks, ())
            jobs.append(job._replace(broken_on=_broken_hosts(job, breakage)))

    launches: dict[str, list[Work]] = {}
    for process in truth.work:
        is_in_drill = process.end >= truth.start and process.start <= truth.now
        if is_in_drill and not process.is_test and id(process) not in claimed:
            launches.setdefault(process.run, []).append(process)
    for ranks in launches.values():
        job = _of_launch(ranks)
        jobs.append(job._replace(broken_on=_broken_hosts(job, breakage)))
    jobs.sort(key=lambda job: job.start)
    return jobs


def _of_launch(ranks: list[Work]) -> Job:
    end = max(rank.end for rank in ranks)
    state = COMPLETED if all(rank.exit_code == 0 for rank in ranks) else FAILED
    hosts = tuple(sorted({rank.host for rank in ranks}))
    name = ranks[0].job or ranks[0].program
    return Job(name, hosts, ranks[0].start, end, RUNNING if end == OPEN else state, None, ranks, ())


def _broken_hosts(job: Job, breakage: Breakage) -> tuple[str, ...]:
    """Return where the job started on a broken GPU. With no record of which it had, any counts."""
    gpus_on: dict[str, list[int]] = {}
    broken = set()
    for rank in job.ranks:
        gpus_on.setdefault(rank.host, []).extend(rank.gpus)
        if breakage.is_broken(rank.host, rank.gpus, rank.start):
            broken.add(rank.host)  # Its launcher may have started it again within the job.
    for host in job.hosts:
        if breakage.is_broken(host, gpus_on.get(host), job.start):
            broken.add(host)
    return tuple(sorted(broken))


def _processes_of(run: JobRun, work: WorkByHost, tolerance: float) -> Iterator[Work]:
    """Yield the processes that a run started: those that name it, or name no job."""
    names = (None, run.job, run.job.rpartition("/")[2])
    for host in run.nodes:
        for process in work.started_between(host, run.start - tolerance, run.end + tolerance):
            # A requeued job keeps its name, so one that goes on is of the next run.
            latest_end = run.end + (KILL_WAIT_SECONDS if process.start < run.end else tolerance)
            if process.job in names and process.end <= latest_end:
                yield process
