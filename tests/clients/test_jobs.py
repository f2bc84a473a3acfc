"""A `process run` job is all of its processes, and no others."""

import signal
import subprocess
import sys

import pytest

from decaf_model.base.procfs import is_alive, process_of
from decaf_model.store import Store, read_clock
from decaf_processes.killing import kill
from support.tools import BIN, eventually

# Each prints its pid. The last has left its session, its parent, its environment and its files.
WORKERS = f"""
sh -c 'echo $$; exec sleep 600' &
setsid sh -c 'echo $$; exec sleep 600' &
{sys.executable} -c 'import subprocess as s; print(s.Popen(
    ["/bin/sleep", "600"], env={{}}, start_new_session=True).pid)'
"""


@pytest.fixture
def start():
    """Start a shell script as a job, and return it with the processes whose pids it prints."""
    jobs = []
    printed = []

    def start(node, script, count, gpu="0"):
        words = [BIN / "nvml-mock-ctl", "process", "run", "--gpu", gpu, "--", "sh", "-c", script]
        environment = {**node.environment, "PATH": f"{BIN}:/usr/bin:/bin"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        job = subprocess.Popen(words, env=environment, **pipes)
        jobs.append(job)
        workers = [process_of(int(job.stdout.readline())) for _ in range(count)]
        printed.extend(workers)
        return job, workers

    yield start
    for worker in printed:
        kill(worker)
    for job in jobs:
        job.kill()
        job.communicate()


def listed(node):
    pids = node.smi("--query-compute-apps=pid", "--format=csv,noheader").stdout
    return [int(pid) for pid in pids.split()]


@pytest.fixture(params=["no agent", "an agent"])
def any_node(request):
    if request.param == "no agent":
        return request.getfixturevalue("node")
    return request.getfixturevalue("agent").start().node


def test_a_fault_has_killed_every_worker_when_the_ctl_returns(any_node, start):
    job, workers = start(any_node, f"{WORKERS}\nwait", 3)
    _, others = start(any_node, f"{WORKERS}\nwait", 3, gpu="1")
    any_node.do("fault add --gpu 0 double-bit-ecc")
    assert [is_alive(worker) for worker in workers + others] == [False] * 3 + [True] * 3
    assert job.wait(30) == -signal.SIGKILL
    any_node.do("gpu-reset --gpu 0")


def test_workers_keep_the_gpu_after_their_launcher_has_ended(node, start):
    job, workers = start(node, WORKERS, 3)
    assert job.wait(30) == 0
    oldest = min(workers, key=lambda worker: (worker.started, worker.pid))
    eventually(lambda: listed(node) == [oldest.pid])
    assert "in use" in node.attempt("gpu-reset --gpu 0").err
    node.do("xid --gpu 0 31")
    assert not any(is_alive(worker) for worker in workers)
    assert listed(node) == []


def test_a_job_that_a_job_starts_on_another_gpu_lives_on(node, start):
    inner = "nvml-mock-ctl process run --gpu 1 -- sh -c 'echo $$; exec sleep 600' & wait"
    job, (worker,) = start(node, inner, 1)
    node.do("fault add --gpu 0 mmu-fault")
    assert (job.wait(30), listed(node)) == (-signal.SIGKILL, [worker.pid])


def test_a_job_stays_known_across_a_restart_of_the_agent(agent, start):
    job, workers = start(agent.start().node, f"{WORKERS}\nwait", 3)
    agent.stop()
    node = agent.start().node
    assert listed(node) == [job.pid]
    assert "in use" in node.attempt("gpu-reset --gpu 0").err
    node.do("fault add --gpu 0 mmu-fault")
    assert not any(is_alive(worker) for worker in workers)


@pytest.mark.parametrize("earlier", ["boot", "process"])
def test_a_later_process_with_a_job_s_pid_is_left_alone(agent, start, earlier):
    job, _ = start(agent.start().node, "echo $$; exec sleep 600", 1)
    agent.stop(signal.SIGKILL)
    store = Store.in_folder(str(agent.node.folder), print)
    node = store.published()
    (kept,) = node.driver_state.jobs
    if earlier == "boot":
        kept = kept._replace(boot="earlier")
    else:
        kept = kept._replace(running=kept.running._replace(started=1), tag=kept.tag + 1)
    with store.locked():
        struck = node.driver_state._replace(jobs=(kept._replace(pending_kill=True),))
        store._show(node._replace(driver_state=struck), {}, read_clock())
    assert (listed(agent.start().node), job.poll()) == ([], None)
