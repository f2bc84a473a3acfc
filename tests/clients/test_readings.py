"""nvidia-ml-py, already running when the node changes."""

import ctypes
import os
import time

import pytest

from decaf_model.spec import fields
from support.tools import REPO, eventually


def field(nvml, gpu, number, scope=0):
    (got,) = nvml.nvmlDeviceGetFieldValues(gpu, [(number, scope)])
    if got.nvmlReturn:
        raise nvml.NVMLError(got.nvmlReturn)
    return {1: got.value.uiVal, 3: got.value.ullVal, 5: got.value.siVal}[got.valueType]


@pytest.mark.parametrize(
    ("pairs", "call", "expected"),
    [
        ("thermal.temperature_gpu_c=71", "TemperatureV(gpu, 0)", 71),
        ("thermal.slowdown_threshold_c=80", "TemperatureThreshold(gpu, 1)", 80),
        ("fan.count=2 fan.speed_percent=40", "FanSpeed_v2(gpu, 1)", 40),
        ("fan.count=1 fan.target_speed_percent=41", "TargetFanSpeed(gpu, 0)", 41),
        ("power.enforced_limit_mw=300000", "EnforcedPowerLimit(gpu)", 300000),
        ("power.min_limit_mw=1", "PowerManagementLimitConstraints(gpu)", [1, 700000]),
        ("clocks.memory_current=405", "ClockInfo(gpu, 2)", 405),
        ("clocks.graphics_app=900", "Clock(gpu, 0, 1)", 900),
        ("utilization.jpeg=9", "JpgUtilization(gpu)[0]", 9),
        ("encoder_stats.average_fps=60", "EncoderStats(gpu)", (0, 60, 0)),
        ("fbc_stats.session_count=2", "FBCStats(gpu).sessionsCount", 2),
        ("memory.used_bytes=5", "MemoryInfo(gpu, nvmlMemory_v2).used", 5),
        ("memory.used_bytes=5 memory.reserved_bytes=2", "MemoryInfo(gpu).used", 7),
        ("ecc.errors.volatile.single_bit.l2_cache=3", "DetailedEccErrors(gpu, 0, 0).l2Cache", 3),
        ("ecc.errors.aggregate.double_bit.device_memory=3", "TotalEccErrors(gpu, 1, 1)", 3),
        ("ecc.errors.aggregate.double_bit.total=9", "TotalEccErrors(gpu, 1, 1)", 9),
        ("ecc.mode_pending=off", "EccMode(gpu)", [1, 0]),
        (
            "remapped_rows.pending=true remapped_rows.correctable=2",
            "RemappedRows(gpu)",
            (2, 0, 1, 0),
        ),
        ("retired_pages.double_bit_retirement.addresses=[16,32]", "RetiredPages(gpu, 1)", [16, 32]),
        ("pcie.current_link_width=4", "CurrPcieLinkWidth(gpu)", 4),
        ("pcie.current_link_gen=1", "PcieSpeed(gpu)", 2500),
        ("pcie.replay_counter=8", "PcieReplayCounter(gpu)", 8),
        ("pcie.rx_throughput_kbps=6", "PcieThroughput(gpu, 1)", 6),
        ("compute_mode=exclusive_process", "ComputeMode(gpu)", 3),
        ("mig.mode_current=on", "MaxMigDeviceCount(gpu)", 7),
        ("processes=[{pid: 5, sm_util: 7}]", "ProcessUtilization(gpu, 0)[0].smUtil", 7),
        (
            "processes=[{pid: 5, used_memory_mib: 1}]",
            "ComputeRunningProcesses(gpu)[0].usedGpuMemory",
            1 << 20,
        ),
        ("processes=[{pid: 5, type: G}]", "ComputeRunningProcesses(gpu)", []),
    ],
)
def test_a_change_is_visible_when_the_ctl_returns(node, nvml, gpu, pairs, call, expected):
    node.do("set --gpu 0", *([pairs] if pairs.startswith("processes") else pairs.split()))
    assert eval(f"nvmlDeviceGet{call}", vars(nvml), {"gpu": gpu}) == expected


def test_the_c_sources_read_every_stored_field():
    """Some fields are read through a macro, which pastes their last part on."""
    source = "".join(path.read_text() for path in REPO.glob("native/nvml/*/*"))
    pasted = (
        "ecc.",
        "retired_pages.",
        "remapped_rows.avail",
        "clocks_throttle_reasons.",
        "utilization.",
        "power_smoothing.",
    )
    stored = [row.path for row in fields.DEVICE_ENTRY.fields if row.stored]
    unread = [path for path in stored if path.replace(".", "_") not in source]
    assert [path for path in unread if not path.startswith(pasted)] == []


@pytest.mark.parametrize(
    ("profile", "call"),
    [
        ("h100", "FanSpeed(gpu)"),
        ("h100", "RetiredPages(gpu, 0)"),
        ("t4", "RemappedRows(gpu)"),
        ("t4", "NvLinkState(gpu, 0)"),
        ("t4", "MigMode(gpu)"),
        ("a100", "MarginTemperature(gpu)"),
    ],
)
def test_support_follows_the_card(node, nvml, gpu, profile, call):
    node.load(profile)
    with pytest.raises(nvml.NVMLError_NotSupported):
        eval(f"nvmlDeviceGet{call}", vars(nvml), {"gpu": gpu})


def test_identity_and_placement(nvml, gpu):
    pci = nvml.nvmlDeviceGetPciInfo(gpu)
    assert (pci.busId, pci.busIdLegacy) == ("00000000:53:00.0", "0000:53:00.0")
    assert nvml.nvmlSystemGetCudaDriverVersion() == 13000
    assert nvml.nvmlDeviceGetSupportedGraphicsClocks(gpu, 2619)[:2] == [1980, 1965]
    assert nvml.nvmlDeviceGetCpuAffinity(gpu, 1)[0] == (1 << min(64, os.cpu_count())) - 1
    assert nvml.nvmlDeviceGetNvLinkRemotePciInfo(gpu, 5).busId == "00000000:E1:00.0"
    with pytest.raises(nvml.NVMLError_InvalidArgument):
        nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(gpu)
    with pytest.raises(nvml.NVMLError_NotFound):
        nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, 0)


def test_field_values_agree_with_the_getters(node, nvml, gpu):
    node.do(
        "set --gpu 0 ecc.errors.aggregate.double_bit.register_file=4 remapped_rows.uncorrectable=2"
    )
    assert field(nvml, gpu, nvml.NVML_FI_DEV_ECC_DBE_AGG_REG) == 4
    assert field(nvml, gpu, nvml.NVML_FI_DEV_ECC_DBE_AGG_TOTAL) == 4
    assert field(nvml, gpu, nvml.NVML_FI_DEV_ECC_DBE_VOL_TOTAL) == 0
    assert field(nvml, gpu, nvml.NVML_FI_DEV_REMAPPED_UNC) == 2
    assert field(nvml, gpu, nvml.NVML_FI_DEV_POWER_INSTANT) == nvml.nvmlDeviceGetPowerUsage(gpu)
    assert field(nvml, gpu, nvml.NVML_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT) == -8


def test_fabric_info_in_every_version(node, nvml, gpu):
    node.load("gb200").do("fabric-health --gpu 0 route_unhealthy")
    oldest = nvml.c_nvmlGpuFabricInfo_t()
    newest = nvml.c_nvmlGpuFabricInfo_v3_t()
    nvml.nvmlDeviceGetGpuFabricInfo(gpu, ctypes.byref(oldest))
    nvml.nvmlDeviceGetGpuFabricInfoV(gpu, ctypes.byref(newest))
    assert (oldest.state, oldest.cliqueId) == (newest.state, newest.cliqueId) == (3, 2)
    assert newest.healthSummary == nvml.NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY


def test_nvlink_errors_climb_on_the_chosen_links_and_all_processes_agree(node, nvml, gpu):
    node.do("nvlink-error --gpu 0 250 --links 0,3,7")
    first = eventually(lambda: nvml.nvmlDeviceGetNvLinkErrorCounter(gpu, 3, 0))
    other = (
        "nvmlInit(); print(nvmlDeviceGetNvLinkErrorCounter(nvmlDeviceGetHandleByIndex(0), 3, 0))"
    )
    assert first <= int(node.python(other).stdout) <= field(nvml, gpu, 161, 3)
    assert [link for link in range(18) if field(nvml, gpu, 162, link)] == [0, 3, 7]
    before = field(nvml, gpu, 163, 3)
    node.do("nvlink-error --gpu 0 1 --links 3")
    assert field(nvml, gpu, 163, 3) >= before
    node.do("nvlink-error --gpu 0 0")
    assert field(nvml, gpu, 163, 3) == 0


def test_energy_and_throttle_time_climb(node, nvml, gpu):
    node.do("throttle --gpu 0 power")
    energy = nvml.nvmlDeviceGetTotalEnergyConsumption(gpu)
    eventually(lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(gpu) > energy)
    eventually(lambda: nvml.nvmlDeviceGetViolationStatus(gpu, 0).violationTime)
    assert nvml.nvmlDeviceGetViolationStatus(gpu, 1).violationTime == 0


@pytest.mark.parametrize(
    ("pattern", "low", "high"), [("steady", 20, 60), ("idle", 20, 30), ("busy", 50, 60)]
)
def test_dynamic_metrics_keep_to_their_bands(node, nvml, pattern, low, high):
    metrics = {
        "temperature": {"base_c": 90, "variance_c": 8},
        "power": {"base_mw": 690000, "variance_mw": 50000},
        "utilization": {"pattern": pattern, "gpu_min": 20, "gpu_max": 60},
    }
    node.load(gpus=72, device_defaults={"dynamic_metrics": metrics})
    gpus = [nvml.nvmlDeviceGetHandleByIndex(n) for n in range(72)]
    for values, least, most in (
        ({nvml.nvmlDeviceGetTemperature(gpu, 0) for gpu in gpus}, 82, 95),
        ({nvml.nvmlDeviceGetPowerUsage(gpu) for gpu in gpus}, 640000, 700000),
        ({nvml.nvmlDeviceGetUtilizationRates(gpu).gpu for gpu in gpus}, low, high),
    ):
        assert len(values) > 5
        assert least <= min(values) <= max(values) <= most


def test_ramp_and_burst_move_with_time(node, nvml, gpu):
    metrics = {
        "temperature": {"base_c": 40, "ramp_c": 20, "ramp_period_sec": 1},
        "utilization": {"pattern": "burst", "burst_period_sec": 1},
    }
    node.load(device_defaults={"dynamic_metrics": metrics})
    seen = set()

    def has_seen_it_all():
        load = nvml.nvmlDeviceGetUtilizationRates(gpu).gpu
        band = "idle" if load <= 25 else "busy" if load >= 75 else "between"
        seen.update((nvml.nvmlDeviceGetTemperature(gpu, 0), band))
        return len(seen) >= 5

    eventually(has_seen_it_all)
    assert seen == {40, 50, 60, "idle", "busy"}


def test_processes_agree_on_a_dynamic_reading(node, nvml, gpu):
    node.load(
        device_defaults={"dynamic_metrics": {"power": {"base_mw": 450000, "variance_mw": 200000}}}
    )

    def agree_within_one_period():
        before = nvml.nvmlDeviceGetPowerUsage(gpu)
        other = float(node.query("power.draw"))
        if nvml.nvmlDeviceGetPowerUsage(gpu) != before:
            return False
        assert other == pytest.approx(before / 1000, abs=0.006)
        return True

    for _ in range(3):
        eventually(agree_within_one_period)
        time.sleep(0.25)
