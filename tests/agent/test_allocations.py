"""Processes with the variables that Slurm and Nomad give. Their scenarios run the real ones."""

import re
import signal
import subprocess

import pytest

from support.tools import eventually

READINGS = "utilization.gpu,memory.used,power.draw,temperature.gpu,clocks.sm"


@pytest.fixture
def job(agent):
    started = []

    def job(**variables):
        environment = {"MOCK_NVML_CONFIG": str(agent.node.config), **variables}
        started.append(subprocess.Popen(["/bin/sleep", "600"], env=environment))
        return started[-1]

    agent.start("--follow-allocations=true")
    yield job
    for process in started:
        process.kill()
        process.wait()


def listed(agent):
    query = "--query-compute-apps=gpu_bus_id,pid,used_memory", "--format=csv,noheader,nounits"
    rows = (line.split(", ") for line in agent.smi(*query).stdout.splitlines())
    return {int(pid): (address[9:11], int(mib)) for address, pid, mib in rows}


def readings(agent, gpu):
    return [*map(float, agent.node.query(READINGS, gpu).split(", "))]


def test_a_job_is_load_on_its_gpu_until_it_ends(agent, job):
    idle = readings(agent, 1)
    script = job(SLURM_JOB_ID="7", SLURM_JOB_GPUS="1", CUDA_VISIBLE_DEVICES="0")
    step = job(SLURM_JOB_ID="7", SLURM_STEP_GPUS="1")
    job(SLURM_JOB_ID="8", CUDA_VISIBLE_DEVICES="0")  # It has no GPU.
    nomad = {"NOMAD_ALLOC_ID": "a", "NVIDIA_VISIBLE_DEVICES": agent.node.query("uuid")}
    lazy = job(**nomad, DECAF_GPU_UTILIZATION="0", DECAF_GPU_MEMORY_MIB="500")
    job(**nomad, NOMAD_TASK_NAME="exporter", DECAF_GPU_UTILIZATION="none")
    wrong = job(**nomad, NOMAD_TASK_NAME="wrong", DECAF_GPU_UTILIZATION="101")
    large = job(**nomad, NOMAD_TASK_NAME="large", DECAF_GPU_MEMORY_MIB="90000")
    eventually(
        lambda: f"pid {large.pid} is not shown: GPU 0 has 80" in str(agent.status["warnings"])
    )
    assert f"pid {wrong.pid} is not shown: DECAF_GPU_UTILIZATION" in agent.log.read_text()

    busy, memory, watts, celsius, mhz = readings(agent, 1)
    assert listed(agent) == {script.pid: ("64", memory - idle[1]), lazy.pid: ("53", 500)}
    assert (busy, mhz) == (90, 1980)
    assert 60_000 < memory < 70_000 and 500 < watts < 700 and 60 < celsius < 85
    assert readings(agent, 0) == [0, idle[1] + 500, *idle[2:]]
    agent.node.do("set --gpu 1 thermal.temperature_gpu_c=50")
    assert readings(agent, 1)[3] == 50

    agent.node.do("reset")
    script.kill()
    eventually(lambda: step.pid in listed(agent))
    agent.node.do("fault add --gpu 1 mmu-fault")
    assert step.wait(30) == -signal.SIGKILL
    eventually(lambda: readings(agent, 1) == idle)


def test_a_job_on_a_mig_device_takes_that_device_s_memory(agent, job):
    agent.node.do("mig --gpu 0 3g.40gb 1g.10gb")
    (uuid,) = re.findall(r"1g.10gb.*(MIG-[-\w]+)", agent.smi("-L").stdout)
    own = job(SLURM_JOB_ID="7", SLURM_JOB_GPUS="1", CUDA_VISIBLE_DEVICES=uuid)
    address, mib = eventually(lambda: listed(agent).get(own.pid))
    assert address == "53" and 7000 < mib < 10_000
