"""NVML's setters, through nvidia-ml-py: they hold for the whole node, and validate."""

import os
import shutil
import subprocess
import sys

import pytest

from decaf_model import store
from support.tools import eventually, require, run

GPU = "nvmlInit(); gpu = nvmlDeviceGetHandleByIndex(0)"


def call(nvml, gpu, text):
    return eval(f"nvmlDevice{text}", vars(nvml), {"gpu": gpu})


def reload_driver(node):
    here = store.Store.in_folder(str(node.folder), print)
    here.restart(here.published(), {})


@pytest.mark.parametrize(
    ("setter", "getter", "expected", "shown"),
    [
        (
            "SetPowerManagementLimit(gpu, 250000)",
            "GetEnforcedPowerLimit(gpu)",
            250000,
            {"power.enforced_limit_mw": 250000},
        ),
        (
            "SetPersistenceMode(gpu, 0)",
            "GetPersistenceMode(gpu)",
            0,
            {"persistence_mode": "disabled"},
        ),
        ("SetComputeMode(gpu, 2)", "GetComputeMode(gpu)", 2, {"compute_mode": "prohibited"}),
        ("SetEccMode(gpu, 0)", "GetEccMode(gpu)", [1, 0], {"ecc.mode_pending": "disabled"}),
        ("SetAccountingMode(gpu, 1)", "GetAccountingMode(gpu)", 1, {"accounting.mode": "enabled"}),
        (
            "SetApplicationsClocks(gpu, 1593, 360)",
            "GetClock(gpu, 0, 1)",
            360,
            {"clocks.graphics_app": 360},
        ),
        (
            "SetGpuLockedClocks(gpu, 5000, 9000)",
            "GetClockInfo(gpu, 1)",
            1980,
            {"clocks.graphics_locked_min": 1980},
        ),
        (
            "SetMemoryLockedClocks(gpu, 0, 1600)",
            "GetClockInfo(gpu, 2)",
            1600,
            {"clocks.memory_locked_min": 1593},
        ),
        (
            "SetAPIRestriction(gpu, 0, 0)",
            "GetAPIRestriction(gpu, 0)",
            0,
            {"clocks.app_restricted": "disabled"},
        ),
    ],
)
def test_a_setting_reaches_other_processes_and_outlives_a_change(
    node, nvml, gpu, setter, getter, expected, shown
):
    other = nvml.nvmlDeviceGetHandleByIndex(1)
    before = call(nvml, other, getter)
    node.python(f"{GPU}; nvmlDevice{setter}")
    assert call(nvml, gpu, getter) == expected != before
    node.do("temp --gpu 0 50")
    node.do("reset")
    assert (call(nvml, gpu, getter), call(nvml, other, getter)) == (expected, before)
    assert shown.items() <= node.do("status")["gpus"][0]["settings"].items()


@pytest.mark.parametrize(
    ("setter", "code"),
    [
        ("SetPowerManagementLimit(gpu, 199999)", 2),
        ("SetPowerManagementLimit(gpu, 700001)", 2),
        ("SetComputeMode(gpu, 4)", 2),
        ("SetComputeMode(gpu, 1)", 3),
        ("SetApplicationsClocks(gpu, 2619, 1501)", 2),
        ("SetGpuLockedClocks(gpu, 900, 800)", 2),
        ("SetAutoBoostedClocksEnabled(gpu, 1)", 3),
        ("SetFanSpeed_v2(gpu, 0, 50)", 2),
        ("CreateGpuInstance(gpu, 19)", 3),
    ],
)
def test_a_refused_setter_changes_nothing(node, nvml, gpu, setter, code):
    before = node.state.read_bytes()
    with pytest.raises(nvml.NVMLError) as refusal:
        call(nvml, gpu, setter)
    assert (refusal.value.value, node.state.read_bytes() == before) == (code, True)


def test_a_caller_that_cannot_write_has_no_permission(node):
    node.state.chmod(0o444)
    require(os.geteuid() or shutil.which("setpriv"), "needs setpriv")
    prefix = (
        [] if os.geteuid() else [shutil.which("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    )
    code = f"from pynvml import *; {GPU}; nvmlDeviceSetComputeMode(gpu, 2)"
    done = run(*prefix, sys.executable, "-c", code, env=node.environment, check=False)
    assert "NoPermission" in done.stderr
    assert node.query("compute_mode") == "Default"


def test_the_last_writer_wins(node, nvml, gpu):
    nvml.nvmlDeviceSetComputeMode(gpu, 2)
    node.do("set --gpu all compute_mode=default")
    assert nvml.nvmlDeviceGetComputeMode(gpu) == 0
    nvml.nvmlDeviceSetComputeMode(gpu, 3)
    node.do("temp --gpu 0 50")
    assert nvml.nvmlDeviceGetComputeMode(gpu) == 3


def test_setters_and_the_ctl_lose_no_write(node, nvml):
    loop = "for n in range(1, 101): nvmlDeviceSetPowerManagementLimit(nvmlDeviceGetHandleByIndex({}), 300000 + n)"
    commands = (
        [sys.executable, "-c", f"from pynvml import *\nnvmlInit()\n{loop.format(n)}"]
        for n in range(3)
    )
    writers = [subprocess.Popen(command, env=node.environment) for command in commands]
    for celsius in range(30, 50):
        node.do(f"temp --gpu 0 {celsius}")
    assert [writer.wait(120) for writer in writers] == [0, 0, 0]
    assert [node.query("power.limit,temperature.gpu", n) for n in (0, 2)] == [
        "300.10, 49",
        "300.10, 29",
    ]


@pytest.mark.parametrize(("name", "mig"), [("a100", [1, 1]), ("h100", [0, 0])])
def test_a_driver_reload_keeps_what_the_inforom_holds(node, nvml, gpu, name, mig):
    node.load(name).do("mig --gpu 0 19")
    nvml.nvmlDeviceSetEccMode(gpu, 0)
    nvml.nvmlDeviceSetComputeMode(gpu, 2)
    for _ in range(2):
        reload_driver(node)
        assert (nvml.nvmlDeviceGetEccMode(gpu), nvml.nvmlDeviceGetMigMode(gpu)) == ([0, 0], mig)
    assert (nvml.nvmlDeviceGetComputeMode(gpu), node.do("status")["gpus"][0]["mig_devices"]) == (
        0,
        [],
    )


def test_cleared_counters_stay_cleared(node, nvml, gpu):
    def counts(device):
        return [nvml.nvmlDeviceGetTotalEccErrors(device, 1, scope) for scope in (0, 1)]

    node.do("sram-ecc --gpu all 4")
    nvml.nvmlDeviceClearEccErrorCounts(gpu, 0)
    assert counts(gpu) == [0, 4]
    node.do("temp --gpu 0 50")
    assert (counts(gpu), counts(nvml.nvmlDeviceGetHandleByIndex(1))) == ([0, 4], [4, 4])
    nvml.nvmlDeviceClearEccErrorCounts(gpu, 1)
    node.do("temp --gpu 0 51")
    assert counts(gpu) == [0, 0]


def test_clearing_one_link_leaves_the_others(node, nvml, gpu):
    def errors(device, link):
        return nvml.nvmlDeviceGetNvLinkErrorCounter(device, link, 0)

    node.do("nvlink-error --gpu all 1000000000")
    eventually(lambda: errors(gpu, 0))
    nvml.nvmlDeviceResetNvLinkErrorCounters(gpu, 0)
    node.do("nvlink-error --gpu all 0.000001")
    assert errors(gpu, 0) < errors(gpu, 1) == errors(nvml.nvmlDeviceGetHandleByIndex(1), 0)


def test_a_limit_caps_the_draw_and_energy_never_falls(node, nvml, gpu):
    node.do("power --gpu 0 650")
    before = eventually(lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(gpu))
    nvml.nvmlDeviceSetPowerManagementLimit(gpu, 200000)
    node.do("temp --gpu 0 50")
    assert nvml.nvmlDeviceGetPowerUsage(gpu) == 200000
    assert nvml.nvmlDeviceGetTotalEnergyConsumption(gpu) >= before
    published = store.Store.in_folder(str(node.folder), print).published()
    assert published.history.of(0).rate_counters["energy_mj"].rate == 200000


def test_accounting_remembers_ended_processes(node, nvml, gpu):
    nvml.nvmlDeviceSetAccountingMode(gpu, 1)
    for line in ("add --pid 5 --memory 9 --sm-util 7", "add --pid 6", "remove --pid 5"):
        node.do(f"process {line} --gpu 0")
    stats = nvml.nvmlDeviceGetAccountingStats(gpu, 5)
    assert (stats.isRunning, stats.maxMemoryUsage, stats.gpuUtilization) == (0, 9 << 20, 7)
    assert nvml.nvmlDeviceGetAccountingPids(gpu) == [5, 6]
    nvml.nvmlDeviceClearAccountingPids(gpu)
    node.do("temp --gpu 0 50")
    assert nvml.nvmlDeviceGetAccountingPids(gpu) == [6]


def test_memory_follows_processes(node, nvml, gpu):
    before = nvml.nvmlDeviceGetMemoryInfo(gpu)
    node.do("process add --gpu all --pid 5 --memory 80000")
    after = nvml.nvmlDeviceGetMemoryInfo(gpu)
    assert after.used - before.used == before.free - after.free == 80000 << 20
    assert not node.do("process add --gpu all --pid 5 --memory 80000")["changed"]
    assert "has 1079 MiB free" in node.attempt("process add --gpu 0 --pid 6 --memory 2000").err
    nvml.nvmlDeviceSetComputeMode(gpu, 3)
    assert "exclusive_process" in node.attempt("process add --gpu 0 --pid 6").err
    assert node.do("process remove --gpu all --pid 5")["after"] == {"version": 1}
    assert nvml.nvmlDeviceGetMemoryInfo(gpu).free == before.free


def test_gpm_and_samples_follow_the_load(node, nvml, gpu):
    node.do("util --gpu 0 80")
    get = nvml.c_nvmlGpmMetricsGet_t(version=1, numMetrics=2)
    get.sample1 = nvml.nvmlGpmSampleGet(gpu, nvml.nvmlGpmSampleAlloc())
    node.do("util --gpu 0 40")
    get.sample2 = nvml.nvmlGpmSampleGet(gpu, nvml.nvmlGpmSampleAlloc())
    get.metrics[0].metricId = nvml.NVML_GPM_METRIC_SM_UTIL
    get.metrics[1].metricId = 9999
    nvml.nvmlGpmMetricsGet(get)
    assert (get.metrics[0].value, get.metrics[1].nvmlReturn) == (60, 2)
    assert nvml.nvmlDeviceGetSamples(gpu, 1, 0)[1][-1].sampleValue.uiVal == 40


def test_peers_and_neighbours(node, nvml, gpu):
    other = nvml.nvmlDeviceGetHandleByIndex(1)
    assert nvml.nvmlDeviceGetP2PStatus(gpu, other, 2) == 0
    assert len(nvml.nvmlDeviceGetTopologyNearestGpus(gpu, 50)) == 7
    assert len(nvml.nvmlSystemGetTopologyGpuSet(0)) == 8
    looked_up = nvml.nvmlDeviceGetHandleByUUIDV(
        nvml.nvmlDeviceGetUUID(other), nvml.NVML_UUID_TYPE_ASCII
    )
    assert nvml.nvmlDeviceGetIndex(looked_up) == 1
    node.load("t4")
    assert [nvml.nvmlDeviceGetP2PStatus(gpu, other, kind) for kind in (0, 2)] == [0, 5]


@pytest.mark.parametrize(
    ("pairs", "setter", "getter", "expected"),
    [
        (
            "fan.count=2 fan.speed_percent=35",
            "DeviceSetFanSpeed_v2(gpu, 1, 80)",
            "DeviceGetFanSpeedRPM(gpu)",
            2400,
        ),
        (
            "thermal.target_temperature_c=80",
            "DeviceSetTemperatureThreshold(gpu, 5, 70)",
            "DeviceGetTemperatureThreshold(gpu, 5)",
            70,
        ),
        (
            "clocks.max_offset=100",
            "DeviceSetGpcClkVfOffset(gpu, -50)",
            "DeviceGetGpcClkVfOffset(gpu)",
            -50,
        ),
        (
            "clocks.auto_boost=off",
            "DeviceSetAutoBoostedClocksEnabled(gpu, 1)",
            "DeviceGetAutoBoostedClocksEnabled(gpu)[0]",
            1,
        ),
        (
            "conf_compute.mode=on",
            "SystemSetConfComputeKeyRotationThresholdInfo(55)",
            "SystemGetConfComputeKeyRotationThresholdInfo().attackerAdvantage",
            55,
        ),
        (
            "persistence_mode=off",
            "DeviceModifyDrainState(nvmlDeviceGetPciInfo(gpu), 1)",
            "DeviceQueryDrainState(nvmlDeviceGetPciInfo(gpu))",
            1,
        ),
        ("egm=on", "SystemSetNvlinkBwMode(3)", "SystemGetNvlinkBwMode()", 3),
        (
            "egm=on",
            "DeviceSetNvLinkDeviceLowPowerThreshold(gpu, 99)",
            "DeviceGetFieldValues(gpu, [168])[0].value.uiVal",
            99,
        ),
        (
            "egm=on",
            "DeviceSetPowerManagementLimit_v2(gpu, 1, 2000000)",
            "DeviceGetFieldValues(gpu, [(190, 1)])[0].value.uiVal",
            2000000,
        ),
    ],
)
def test_the_rarer_setters(node, nvml, gpu, pairs, setter, getter, expected):
    node.load("gb200").do(f"set --gpu 0 {pairs}")
    eval(f"nvml{setter}", vars(nvml), {"gpu": gpu})
    node.do("temp --gpu 0 50")
    assert eval(f"nvml{getter}", vars(nvml), {"gpu": gpu}) == expected


def test_energy_follows_the_mean_of_a_clamped_draw(node, nvml, gpu):
    def rate():
        published = store.Store.in_folder(str(node.folder), print).published()
        return published.history.of(0).rate_counters["energy_mj"].rate

    node.do(
        "set --gpu 0 dynamic_metrics.power.base_mw=700000 dynamic_metrics.power.variance_mw=100000"
    )
    assert rate() == 675000  # Half of the time at the limit, and half at a mean of 650 W.
    nvml.nvmlDeviceSetPowerManagementLimit(gpu, 650000)
    assert rate() == 643750
    node.do("temp --gpu 0 50")
    assert rate() == 643750


def test_the_newest_event_and_process_calls(node, nvml, gpu):
    events = nvml.nvmlEventSetCreate()
    nvml.nvmlDeviceRegisterEvents(gpu, 8, events)
    uuid = nvml.nvmlDeviceGetUUID(gpu)
    nvml.nvmlDeviceSetAccountingMode(gpu, 1)
    node.do("process add --gpu 0 --pid 5 --enc-util 12 --sm-util 3")
    assert [
        (sample.pid, sample.encUtil)
        for sample in nvml.nvmlDeviceGetProcessesUtilizationInfo(gpu, 0)
    ] == [(5, 12)]
    assert nvml.nvmlDeviceGetAccountingStats_v2(gpu, 5).gpuUtilization == 3
    node.do("fail --gpu 0 --mode lost --xid 79")
    event = nvml.c_nvmlEventSetWait_v3_t()
    nvml.nvmlEventSetWait_v3(events, event)
    assert (event.eventData, event.uuid) == (79, uuid)
