"""The C code under AddressSanitizer and UBSan."""

import itertools
import re
import subprocess
import sys

import pytest

import reference
from decaf_model import native
from support import header
from support.tools import REPO, run

pytestmark = pytest.mark.xdist_group("sanitized")

SANITIZE = "-O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
# These would end the sweep's own session or event set.
NOT_SWEPT = re.compile(r"nvml(Init|Shutdown|ErrorString|EventSetFree|GpmSampleFree|InternalGet)")
# Structs with members that the caller fills in. Zeros are valid there, or null pointers.
WITH_INPUTS = [
    f"nvml{name}_t"
    for name in [
        "ProcessDetailList",
        "ProcessesUtilizationInfo",
        "EventSetWait_v3",
        "ClockOffset",
        "FanSpeedInfo",
        "CoolerInfo",
        "DramEncryptionInfo",
        "DevicePowerMizerModes_v1",
        "PowerSmoothingState",
        "NvlinkSetBwMode",
        "NvLinkUtilizationControl",
        "WorkloadPowerProfileRequestedProfiles",
        "WorkloadPowerProfileUpdateProfiles_v1",
    ]
]
RICH = """\
- {command: fan, gpu: 0, percent: 50}
- {command: fail, gpu: 0, mode: ecc_uncorrectable, xid: 48, after_calls: 100}
- {command: nvlink-error, gpu: 0, rate: 1000000000}
- {command: set, gpu: 1, values: {mig: {mode_current: on, gpu_instances: [{profile_id: 9, compute_instances: [1c, 1c]}]}}}
- command: set
  gpu: all
  values:
    accounting.mode: on
    dram_encryption.mode_current: off
    conf_compute.mode: on
    driver_model.current: wddm
    gpu_operation_mode.current: compute
    virtualization.host_vgpu_mode: sriov
    clocks: {auto_boost: on, max_offset: 100}
    thermal.target_temperature_c: 80
    power: {mizer_mode: auto, adaptive_tgp: on, workload_profiles.supported: 6}
    encoder_stats.session_count: 2
    fbc_stats.session_count: 2
- command: set
  gpu: 0
  values:
    processes: [{pid: 1, name: one, type: C+G}, {pid: 2}, {pid: 3}, {pid: 4}]
    retired_pages.single_bit_retirement: {count: 5, addresses: [1, 2]}
    ecc.errors.volatile.double_bit.device_memory: 9223372036854775807
    dynamic_metrics:
      temperature: {variance_c: 200, ramp_c: 200}
      power: {variance_mw: 4294967295}
      utilization: {pattern: burst}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("sanitized")
    settings = [f"OUT={out}", f"PYTHON={sys.executable}", f"CFLAGS={SANITIZE}"]
    run(
        "make",
        "-C",
        REPO / "native",
        *settings,
        "WARNINGS=-Wall -Wextra -Werror",
        "all",
        out / "tests/races",
    )
    return out


def argument(place, kind, name, parameters, structs):
    base = kind.replace("*", "").replace("const", "").strip()
    if "*" not in kind:
        if re.search(r"(?i)length$|size$|^valuesCount", name):
            return "trial.room"
        named = {"nvmlDevice_t": "trial.gpu", "nvmlEventSet_t": "trial.set"}
        named.update(nvmlGpuInstance_t="trial.instance", nvmlComputeInstance_t="trial.compute")
        named.update(nvmlGpmSample_t="trial.sample")
        return "0" if name == "timeoutms" else named.get(base, "trial.choice")
    if kind.startswith("const char"):
        return f'trial.nulls >> {place} & 1 ? NULL : "0000:29:00.0"'
    count = "64" if base == "char" and len(parameters) == 2 and place == 1 else "trial.room"
    if re.search("Instance(Placement)?_t", base) and parameters[-1][1] == "count":
        count = "7"  # The caller makes room for as many as the profile allows.
    if name == "pstates":  # Its size is in bytes.
        return f"block({place}, 1, trial.room, '-')"
    members = structs.get(base, ())
    if members and "FieldValue" not in base and not any("int *" in k for k, _ in parameters):
        count = "1"
    filled = "v" if "version" in members[:1] else "n" if base == "unsigned int" else "-"
    if base in WITH_INPUTS:
        filled = "V" if filled == "v" else "0"
    return f"block({place}, sizeof({base}), {count}, '{'f' if 'FieldValue' in base else filled}')"


@pytest.fixture(scope="module")
def sweep(built, nvidia_header):
    prototypes, structs = header.prototypes(nvidia_header), header.structs(nvidia_header)
    names = [name for name in header.exported() if not NOT_SWEPT.match(name)]
    calls = []
    for number, name in enumerate(names):
        given = prototypes[name]
        arguments = ", ".join(argument(n, *each, given, structs) for n, each in enumerate(given))
        kinds = [kind for kind, _ in given]
        facts = (
            int(bool({"nvmlDevice_t", "nvmlGpuInstance_t", "nvmlComputeInstance_t"} & set(kinds))),
            int(any("*" in kind for kind in kinds)),
        )
        calls.append(
            f'judge("{name}", {name}({arguments}), {facts[0]}, {facts[1]}, &answered[{number}]);'
        )
    shown = [f'if (answered[{number}]) puts("{name}");' for number, name in enumerate(names)]
    lines = [f'#include "{nvidia_header}"\n#include "sweep.h"\nstatic bool answered[{len(names)}];']
    lines += [
        "static void call_everything(void) {",
        *calls,
        "}\nstatic void print_answered(void) {",
        *shown,
        "}",
    ]
    (built / "sweep.c").write_text("\n".join(lines))
    includes = f"-I{REPO}/native/tests", f"-I{built}/include"
    link = built / native.LIBRARY, f"-Wl,-rpath,{built}/lib64"
    run(
        "cc",
        "-w",
        *SANITIZE.split(),
        "-O0",
        *includes,
        built / "sweep.c",
        *link,
        "-o",
        built / "sweep",
    )
    return built / "sweep"


@pytest.fixture
def rich(node, tmp_path):
    (tmp_path / "rich.yaml").write_text(RICH)
    node.load("gb200").do("apply", tmp_path / "rich.yaml")
    return {"MOCK_NVML_CONFIG": str(node.config)}


def test_every_function_with_good_and_bad_arguments(sweep, rich):
    answered = run(sweep, env=rich).stdout.split()
    modelled = set(header.exported()) - set(reference.unanswered())
    assert len(modelled) > 300
    assert len(modelled & set(answered)) > 0.85 * len(modelled), sorted(modelled - set(answered))


def test_every_function_on_a_damaged_state(sweep, rich, node):
    assert run(sweep, node.state, env=rich).returncode == 0


def test_nvidia_smi(built, rich):
    smi = built / native.SMI
    for kind in ("gpu", "compute-apps"):
        names = ",".join(run(smi, f"--help-query-{kind}").stdout.split())
        assert (
            "NVIDIA GB200"
            in run(
                smi, f"--query-{kind}={names}", env={**rich, "LD_LIBRARY_PATH": f"{built}/lib64"}
            ).stdout
        )
    assert "C+G" in run(smi, env={**rich, "LD_LIBRARY_PATH": f"{built}/lib64"}).stdout


def test_no_reading_is_torn_and_no_forked_child_hangs(built, node):
    def publish(used):
        # Processes take room before the GPU's record, which therefore moves.
        processes = f"processes={[{'pid': pid} for pid in range(used % 5)]}"
        memory = f"memory.used_bytes={used} memory.free_bytes={10**9 - used}"
        node.do(f"set --gpu 0 memory.total_bytes={10**9} {memory}", processes)

    node.load(gpus=2).do(f"fail --gpu 1 --mode lost --after-calls {2**62}")
    publish(1)
    command = [built / "tests/races", built / native.LIBRARY, "200"]
    with subprocess.Popen(command, env=node.environment) as readers:
        for used in itertools.takewhile(lambda _: readers.poll() is None, itertools.count(2)):
            if used % 20 == 0:
                with node.state.open("r+b") as state:
                    state.write(b"REPLACE!")
            publish(used)
    assert readers.returncode == 0
