"""After any step, NVML, `status`, lsmod, /metrics, the kernel log and the journal tell one story.

The story is kept here, from the manual's rules alone.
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

SIGNS = {
    "double-bit-ecc": lambda gpu: pynvml.nvmlDeviceGetTotalEccErrors(gpu, 1, 0) > 0,
    "row-remap-failure": lambda gpu: pynvml.nvmlDeviceGetRemappedRows(gpu)[3],
    "nvlink-down": lambda gpu: not pynvml.nvmlDeviceGetNvLinkState(gpu, 0),
    "overheat": lambda gpu: pynvml.nvmlDeviceGetTemperature(gpu, 0) > 80,
}
LOST, FAILED = "fallen-off-bus", "failure:lost"
NOT_ON_A_T4 = {"row-remap-failure", "nvlink-down"}
LADDER = ["none", "fabric-manager-restart", "gpu-reset", "driver-reload", "restart", "replacement"]
CURES = {FAILED: "restart", **{name: GPU_FAULTS[name].cure for name in (*SIGNS, LOST)}}
XIDS = {FAILED: 79, **{name: GPU_FAULTS[name].xid for name in (*SIGNS, LOST)}}
AT_BOOT = frozenset({"nvidia", "nvidia_uvm", "nvidia_modeset"})
GPU, NAME = st.integers(0, 3), st.sampled_from([*SIGNS, LOST])


class Story(RuleBasedStateMachine):
    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.agent, self.card, self.count = Agent(folder), "h100", 4
        self.faults, self.to_come, self.xids = set(), set(), Counter()
        self.read, self.followers = (0, Counter()), Counter()
        self.sh, self.modules = Operator(self.agent), AT_BOOT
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

    def add(self, gpu, name, more=""):
        outcome = self.node.attempt(f"fault add --gpu {gpu} {name} {more}")
        assert outcome.code == (not self.can_have(gpu, name)), outcome.err
        return not outcome.code

    def count_xids(self, gpu, name):
        """The journal has an episode's first Xid, and the kernel log those that follow too."""
        self.xids.update([(gpu, XIDS[name])] * bool(XIDS[name]))
        self.followers.update((gpu, x) for x in (() if name == FAILED else GPU_FAULTS[name].then))

    def start(self, gpu, name):
        if (gpu, name) not in self.faults:
            self.count_xids(gpu, name)
        self.faults.add((gpu, name))

    def end(self, is_over):
        self.faults = {fault for fault in self.faults if not is_over(*fault)}

    @rule(gpu=GPU, name=NAME)
    def add_a_fault(self, gpu, name):
        if self.add(gpu, name):
            self.start(gpu, name)

    @rule(gpu=GPU, name=NAME)
    def schedule_one(self, gpu, name):
        if self.add(gpu, name, "--after 1h"):
            self.to_come.add((gpu, name))

    @rule(gpu=GPU, name=NAME, crashes=st.booleans())
    def let_a_timer_run(self, gpu, name, crashes):
        if self.add(gpu, name, "--after 20ms --for 20ms"):
            self.count_xids(gpu, name)
            if crashes:
                self.agent.stop(signal.SIGKILL)
                self.agent.start()
            eventually(lambda: all("for" not in x for x in self.node.do("status")["timers"]))

    @rule(gpu=GPU, name=st.none() | NAME)
    def remove(self, gpu, name):
        if not self.node.attempt(f"fault remove --gpu {gpu} {name or ''}").code:
            meant = {name, FAILED if name == LOST else None} if name else set(CURES)
            self.end(lambda n, x: n == gpu and x in meant)
            self.to_come -= {(gpu, x) for x in meant}

    @rule(gpu=GPU)
    def fail(self, gpu):
        if not self.node.attempt(f"fail --gpu {gpu} --mode lost --xid 79").code:
            self.start(gpu, FAILED)

    @rule(gpu=GPU)
    def recover(self, gpu):
        self.node.attempt(f"fail --gpu {gpu} --mode healthy")
        self.end(lambda n, x: n == gpu and x in (FAILED, LOST, "double-bit-ecc"))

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
        self.end(lambda n, x: not failed and n == gpu and CURES[x] == "gpu-reset")

    @rule(gpu=GPU)
    def replace(self, gpu):
        self.node.attempt(f"reset --gpu {gpu}")
        self.end(lambda n, _: n == gpu)
        self.to_come = {fault for fault in self.to_come if fault[0] != gpu}

    @rule(crashes=st.booleans())
    def restart(self, crashes):
        self.agent.stop(signal.SIGKILL if crashes else signal.SIGTERM)
        self.agent.start()
        if not crashes:
            self.end(lambda _, x: CURES[x] != "replacement")
            self.to_come.clear()
            self.modules = AT_BOOT

    @rule(module=st.sampled_from(["nvidia_uvm", "nvidia_modeset", "nvidia_peermem"]))
    def load_or_unload(self, module):
        assert self.sh(f"{'rmmod' if module in self.modules else 'modprobe'} {module}") == (0, "")
        self.modules ^= {module}

    @rule(card=st.sampled_from(["h100", "t4"]), count=st.sampled_from([2, 4]))
    def change_the_profile(self, card, count):
        self.card, self.count = card, count
        self.write_profile()

        def shown():
            gpus = self.node.do("status")["gpus"]
            return len(gpus) == count and card.upper() in gpus[0]["name"]

        eventually(lambda: shown() and pynvml.nvmlDeviceGetCount() == count)
        self.end(lambda n, x: not self.can_have(n, x))
        self.to_come = {fault for fault in self.to_come if self.can_have(*fault)}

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
            shown = {x for x, sign in SIGNS.items() if self.can_have(index, x) and sign(gpu)}
            assert shown == {name for n, name in self.faults if n == index}

    @invariant()
    def status_agrees(self):
        status = self.node.do("status")
        assert {(x["gpu"], x["name"]) for x in status["timers"]} == self.to_come
        for index, gpu in enumerate(status["gpus"]):
            own = {name for n, name in self.faults if n == index}
            assert (set(gpu["faults"]), gpu["answers"]) == (own - {FAILED}, not self.is_lost(index))
            assert set(gpu["xids"]) == {XIDS[name] for name in own} - {None}
            assert gpu["cure"] == max(map(CURES.get, own), key=LADDER.index, default=None)

    @invariant()
    def lsmod_agrees(self):
        assert self.sh.modules == set(self.node.do("status")["driver"]["modules"]) == self.modules

    @invariant()
    def the_journal_agrees(self):
        history, xids = self.node.do("history"), Counter()
        running = sorted((x["gpu"], x["fault"]) for x in history["faults"] if not x["end"])
        assert (running, history["complete"]) == (sorted(self.faults), True)
        for episode in (x for x in history["faults"] if "xid" in x):
            xids[episode["gpu"], episode["xid"]] += episode.get("count", 1)
        assert xids == self.xids

    @invariant()
    def the_metrics_agree(self):
        def shown():
            families = text_string_to_metric_families(self.agent.get("/metrics")[1])
            samples = [sample for family in families for sample in family.samples]
            own = (x.labels for x in samples if x.name == "decaf_fault_active")
            (waiting,) = (x.value for x in samples if x.name == "decaf_faults_scheduled")
            return {(int(x["gpu"]), x["fault"]) for x in own}, waiting

        eventually(lambda: shown() == (self.faults, len(self.to_come)))

    @invariant()
    def the_kernel_log_agrees(self):
        """Profiles place their GPUs differently, so the lines since the last look are taken now."""
        slots = {x["bus_id"].lower()[:-2]: x["index"] for x in self.node.do("status")["gpus"]}
        read, before = self.read

        def logged():
            text = self.agent.kernel_log.read_text()
            found = re.findall(r"Xid \(PCI:(\S+)\): (\d+), ", text[read:])
            self.read = (
                len(text),
                before + Counter((slots[x], int(n)) for x, n in found if n != "154"),
            )
            return self.read[1]

        expected = self.xids + self.followers
        eventually(lambda: logged().total() >= expected.total())
        assert self.read[1] == expected


def test_every_surface_tells_the_same_story(tmp_path_factory, monkeypatch):
    ctypes.CDLL(native.path(native.LIBRARY))
    chosen = settings(
        max_examples=size(4, 60),
        stateful_step_count=50,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    machine = seed(SEED)(lambda: Story(tmp_path_factory.mktemp("story"), monkeypatch))
    run_state_machine_as_test(machine, settings=chosen)
