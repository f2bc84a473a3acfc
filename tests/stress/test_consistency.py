"""After any step, NVML, `status`, lsmod, /metrics, the kernel log and the journal are consistent.

The state that they must show is kept here, from the manual's rules alone.
"""

import ctypes
import re
import signal
from collections import Counter

import pynvml
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from prometheus_client.parser import text_string_to_metric_families

from decaf_model.base import native
from support.agent import Agent
from support.faults import GPU_FAULTS
from support.runbook import Operator
from support.stress import SEED, size
from support.tools import eventually

SYMPTOMS = {
    "double-bit-ecc": lambda gpu: pynvml.nvmlDeviceGetTotalEccErrors(gpu, 1, 0) > 0,
    "row-remap-failure": lambda gpu: pynvml.nvmlDeviceGetRemappedRows(gpu)[3],
    "nvlink-down": lambda gpu: not pynvml.nvmlDeviceGetNvLinkState(gpu, 0),
    "overheat": lambda gpu: pynvml.nvmlDeviceGetTemperature(gpu, 0) > 80,
}
LOST, FAILED = "fallen-off-bus", "failure:lost"
NOT_ON_A_T4 = {"row-remap-failure", "nvlink-down"}
CURE_ORDER = [
    "none",
    "fabric-manager-restart",
    "gpu-reset",
    "driver-reload",
    "restart",
    "replacement",
]
CURES = {FAILED: "restart", **{name: GPU_FAULTS[name].cure for name in (*SYMPTOMS, LOST)}}
XIDS = {FAILED: 79, **{name: GPU_FAULTS[name].xid for name in (*SYMPTOMS, LOST)}}
AT_BOOT = frozenset({"nvidia", "nvidia_uvm", "nvidia_modeset"})
GPU = st.integers(0, 3)
NAME = st.sampled_from([*SYMPTOMS, LOST])


class NodeMachine(RuleBasedStateMachine):
    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.agent = Agent(folder)
        self.card = "h100"
        self.count = 4
        self.faults = set()
        self.scheduled = set()
        self.xids = Counter()
        self.extra_xids = Counter()
        self.log_offset = 0
        self.logged_xids = Counter()
        self.sh = Operator(self.agent)
        self.modules = AT_BOOT
        self.write_profile()
        self.node = self.agent.start().node
        monkeypatch.setenv("MOCK_NVML_CONFIG", str(self.node.config))
        pynvml.nvmlInit()

    def teardown(self):
        pynvml.nvmlShutdown()
        self.node.do("reset")
        self.agent.close()

    def write_profile(self):
        self.agent.write(f"extends: {self.card}\nsystem: {{num_devices: {self.count}}}\n")

    def can_have(self, gpu, name):
        return gpu < self.count and not (self.card == "t4" and name in NOT_ON_A_T4)

    def add(self, gpu, name, options=""):
        """Add a fault if the GPU can have it, and return whether it was added."""
        outcome = self.node.attempt(f"fault add --gpu {gpu} {name} {options}")
        assert outcome.code == (not self.can_have(gpu, name)), outcome.err
        return not outcome.code

    def count_xids(self, gpu, name):
        """Count a fault's first Xid, which the journal has, and those that only the log has."""
        if XIDS[name]:
            self.xids[gpu, XIDS[name]] += 1
        if name != FAILED:
            self.extra_xids.update((gpu, xid) for xid in GPU_FAULTS[name].then)

    def start(self, gpu, name):
        if (gpu, name) not in self.faults:
            self.count_xids(gpu, name)
        self.faults.add((gpu, name))

    def end(self, is_over):
        """Drop each fault for which `is_over(gpu, name)` is true."""
        self.faults = {fault for fault in self.faults if not is_over(*fault)}

    @rule(gpu=GPU, name=NAME)
    def add_a_fault(self, gpu, name):
        if self.add(gpu, name):
            self.start(gpu, name)

    @rule(gpu=GPU, name=NAME)
    def schedule_one(self, gpu, name):
        if self.add(gpu, name, "--after 1h"):
            self.scheduled.add((gpu, name))

    @rule(gpu=GPU, name=NAME, crashes=st.booleans())
    def let_a_timer_run(self, gpu, name, crashes):
        if self.add(gpu, name, "--after 20ms --for 20ms"):
            self.count_xids(gpu, name)
            if crashes:
                self.agent.stop(signal.SIGKILL)
                self.agent.start()
            eventually(
                lambda: all("for" not in timer for timer in self.node.do("status")["timers"])
            )

    @rule(gpu=GPU, name=st.none() | NAME)
    def remove(self, gpu, name):
        if not self.node.attempt(f"fault remove --gpu {gpu} {name or ''}").code:
            names = {name, FAILED if name == LOST else None} if name else set(CURES)
            self.end(lambda index, fault: index == gpu and fault in names)
            self.scheduled -= {(gpu, fault) for fault in names}

    @rule(gpu=GPU)
    def fail(self, gpu):
        if not self.node.attempt(f"fail --gpu {gpu} --mode lost --xid 79").code:
            self.start(gpu, FAILED)

    @rule(gpu=GPU)
    def recover(self, gpu):
        self.node.attempt(f"fail --gpu {gpu} --mode healthy")
        self.end(lambda index, fault: index == gpu and fault in (FAILED, LOST, "double-bit-ecc"))

    @rule(gpu=GPU, count=st.sampled_from([1, 3, 1500]))
    def send_xids(self, gpu, count):
        if not self.node.attempt(f"xid --gpu {gpu} 31 --count {count}").code:
            self.xids[gpu, 31] += count

    @rule(gpu=GPU, by_nvml=st.booleans())
    def reset_a_gpu(self, gpu, by_nvml):
        if by_nvml:
            self.node.free_for_a_reset(gpu)
            failed = self.agent.smi("-r", "-i", str(gpu)).returncode
        else:
            failed = self.node.attempt(f"gpu-reset --gpu {gpu}").code
        assert bool(failed) == (gpu >= self.count or self.is_lost(gpu))
        if not failed:
            self.end(lambda index, fault: index == gpu and CURES[fault] == "gpu-reset")

    @rule(gpu=GPU)
    def replace(self, gpu):
        self.node.attempt(f"reset --gpu {gpu}")
        self.end(lambda index, _: index == gpu)
        self.scheduled = {(index, fault) for index, fault in self.scheduled if index != gpu}

    @rule(crashes=st.booleans())
    def restart(self, crashes):
        self.agent.stop(signal.SIGKILL if crashes else signal.SIGTERM)
        self.agent.start()
        if not crashes:
            self.end(lambda _, fault: CURES[fault] != "replacement")
            self.scheduled.clear()
            self.modules = AT_BOOT

    @rule(module=st.sampled_from(["nvidia_uvm", "nvidia_modeset", "nvidia_peermem"]))
    def load_or_unload(self, module):
        command = "rmmod" if module in self.modules else "modprobe"
        assert self.sh(f"{command} {module}") == (0, "")
        self.modules ^= {module}

    @rule(card=st.sampled_from(["h100", "t4"]), count=st.sampled_from([2, 4]))
    def change_the_profile(self, card, count):
        self.card = card
        self.count = count
        self.write_profile()

        def shown():
            gpus = self.node.do("status")["gpus"]
            return len(gpus) == count and card.upper() in gpus[0]["name"]

        eventually(lambda: shown() and pynvml.nvmlDeviceGetCount() == count)
        self.end(lambda index, fault: not self.can_have(index, fault))
        self.scheduled = {fault for fault in self.scheduled if self.can_have(*fault)}

    def faults_of(self, gpu):
        return {name for index, name in self.faults if index == gpu}

    def is_lost(self, gpu):
        return bool({(gpu, LOST), (gpu, FAILED)} & self.faults)

    @invariant()
    def nvml_agrees(self):
        for index in range(self.count):
            try:
                gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
            except pynvml.NVMLError as error:
                assert self.is_lost(index)
                assert error.value == (999 if (index, LOST) in self.faults else 15)
                continue
            assert not self.is_lost(index)
            possible = [name for name in SYMPTOMS if self.can_have(index, name)]
            shown = {name for name in possible if SYMPTOMS[name](gpu)}
            assert shown == self.faults_of(index)

    @invariant()
    def status_agrees(self):
        status = self.node.do("status")
        assert {(timer["gpu"], timer["name"]) for timer in status["timers"]} == self.scheduled
        for index, gpu in enumerate(status["gpus"]):
            names = self.faults_of(index)
            assert (set(gpu["faults"]), gpu["answers"]) == (
                names - {FAILED},
                not self.is_lost(index),
            )
            assert set(gpu["xids"]) == {XIDS[name] for name in names} - {None}
            assert gpu["cure"] == max(map(CURES.get, names), key=CURE_ORDER.index, default=None)

    @invariant()
    def lsmod_agrees(self):
        assert self.sh.modules == set(self.node.do("status")["driver"]["modules"]) == self.modules

    @invariant()
    def the_journal_agrees(self):
        history = self.node.do("history")
        episodes = history["faults"]
        running = [(episode["gpu"], episode["fault"]) for episode in episodes if not episode["end"]]
        assert (sorted(running), history["complete"]) == (sorted(self.faults), True)
        xids = Counter()
        for episode in episodes:
            if "xid" in episode:
                xids[episode["gpu"], episode["xid"]] += episode.get("count", 1)
        assert xids == self.xids

    @invariant()
    def the_metrics_agree(self):
        def shown():
            active = set()
            scheduled_counts = []
            for family in text_string_to_metric_families(self.agent.get("/metrics")[1]):
                for sample in family.samples:
                    if sample.name == "decaf_fault_active":
                        active.add((int(sample.labels["gpu"]), sample.labels["fault"]))
                    elif sample.name == "decaf_faults_scheduled":
                        scheduled_counts.append(sample.value)
            (scheduled_count,) = scheduled_counts
            return active, scheduled_count

        eventually(lambda: shown() == (self.faults, len(self.scheduled)))

    @invariant()
    def the_kernel_log_agrees(self):
        """Count the new Xid lines after each step, as a new profile moves the GPUs on the bus."""
        gpus = self.node.do("status")["gpus"]
        index_by_slot = {gpu["bus_id"].lower()[:-2]: gpu["index"] for gpu in gpus}
        offset = self.log_offset
        earlier_xids = self.logged_xids

        def read_log():
            text = self.agent.kernel_log.read_text()
            self.log_offset = len(text)
            self.logged_xids = earlier_xids.copy()
            for slot, code in re.findall(r"Xid \(PCI:(\S+)\): (\d+), ", text[offset:]):
                if code != "154":
                    self.logged_xids[index_by_slot[slot], int(code)] += 1
            return self.logged_xids

        expected = self.xids + self.extra_xids
        eventually(lambda: read_log().total() >= expected.total())
        assert self.logged_xids == expected


def test_every_surface_is_consistent(tmp_path_factory, monkeypatch):
    ctypes.CDLL(native.path(native.LIBRARY))
    limits = settings(
        max_examples=size(4, 60),
        stateful_step_count=50,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    machine = seed(SEED)(lambda: NodeMachine(tmp_path_factory.mktemp("node"), monkeypatch))
    run_state_machine_as_test(machine, settings=limits)
