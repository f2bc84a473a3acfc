"""Each command of the ctl, as nvidia-smi then shows it."""

import pytest

DYNAMIC = {
    "temperature": {"base_c": 50, "variance_c": 5, "ramp_c": 10},
    "power": {"base_mw": 400000, "variance_mw": 50000},
    "utilization": {"pattern": "steady", "gpu_min": 10, "gpu_max": 80},
}
SRAM = "ecc.errors.uncorrected.aggregate.sram"
HEALTH = "fabric.health.summary,fabric.health.bandwidth,fabric.health.route_unhealthy"


@pytest.mark.parametrize("metrics", [None, DYNAMIC], ids=["static", "dynamic"])
@pytest.mark.parametrize(
    ("lines", "fields", "shown"),
    [
        ("temp --gpu 0 85", "temperature.gpu,temperature.gpu.tlimit", "85, 2"),
        ("temp --gpu 0 0", "temperature.gpu", "0"),
        ("temp --gpu 0 200", "temperature.gpu", "200"),
        ("power --gpu all 350; fan --gpu 0 60", "index,power.draw,fan.speed", "0, 350.00, 60"),
        ("power --gpu 0 9000", "power.draw", "9000.00"),
        ("power --gpu 0 50", "power.draw", "50.00"),
        ("util --gpu 0 0", "utilization.gpu,utilization.memory", "0, 0"),
        (
            "util --gpu 0 90; clocks --gpu 0 1200; throttle --gpu 0 thermal; pstate --gpu 0 8",
            "utilization.gpu,clocks.sm,clocks.gr,clocks_throttle_reasons.hw_thermal_slowdown,pstate",
            "90, 1200, 1200, Active, P8",
        ),
        ("clocks --gpu 0 1200", "clocks.mem,clocks.video", "2619, 765"),
        (
            "throttle --gpu 0 thermal; throttle --gpu 0 none",
            "clocks_throttle_reasons.active",
            "0x0000000000000000",
        ),
        ("temp --gpu 0 60; temp --gpu all 70", "temperature.gpu", "70"),
        ("temp --gpu all 70; temp --gpu 0 60", "temperature.gpu", "60"),
        ("pstate --gpu 0 2; pstate --gpu all 8; reset --gpu 0", "pstate", "P0"),
        (
            "set --gpu 0 thermal.temperature_gpu_c=60 utilization.gpu=7",
            "temperature.gpu,utilization.gpu",
            "60, 7",
        ),
        (
            "set --gpu 0 dynamic_metrics.temperature.base_c=85 dynamic_metrics.temperature.ramp_c=0"
            " dynamic_metrics.temperature.variance_c=0",
            "temperature.gpu",
            "85",
        ),
        (
            "set --gpu 0 memory.used_bytes=1073741824 memory.free_bytes=41264611328",
            "memory.used,memory.free",
            "1024, 39353",
        ),
        ("set --gpu 0 ecc.mode_current=disabled", f"ecc.mode.current,{SRAM}", "Disabled, [N/A]"),
        (
            "set --gpu 0 remapped_rows.availability_histogram.low=3",
            "remapped_rows.histogram.low",
            "3",
        ),
        (
            "set --gpu 0 clocks_throttle_reasons.counters.sw_power_cap_us=1234",
            "clocks_event_reasons_counters.sw_power_cap",
            "1234",
        ),
        ("set --gpu 0 pcie=null", "pcie.link.gen.max", "[N/A]"),
        (
            "sram-ecc --gpu 0 --type secded --source sm --threshold-exceeded 4",
            f"{SRAM}.secded,ecc.errors.uncorrected.volatile.sram,{SRAM}.sm,{SRAM}.thresholdExceeded",
            "4, 4, 4, Yes",
        ),
        ("sram-ecc --gpu 0 4 --source sm; sram-ecc --gpu 0 2", f"{SRAM}.sm,{SRAM}.other", "0, 2"),
        (
            "sram-ecc --gpu 0 --type correctable 12",
            f"ecc.errors.corrected.volatile.sram,ecc.errors.corrected.aggregate.total,{SRAM}.other",
            "12, 12, 0",
        ),
        ("sram-ecc --gpu all 4; sram-ecc --gpu 0 0", SRAM, "0"),
        ("fabric-health --gpu 0 route_unhealthy", HEALTH, "Unhealthy, Full, True"),
        ("fabric-health --gpu 0 degraded_bandwidth", HEALTH, "Limited Capacity, Degraded, False"),
        (
            "fabric-health --gpu 0 degraded_bandwidth route_recovery",
            f"{HEALTH},fabric.health.route_recovery_in_progress",
            "Unhealthy, Degraded, False, True",
        ),
        (
            "fabric-health --gpu 0 no_partition",
            "fabric.health.incorrect_configuration",
            "No Partition",
        ),
        (
            "set --gpu all fabric.health_summary=healthy; fabric-health --gpu 0 route_unhealthy",
            "fabric.health.summary",
            "Unhealthy",
        ),
        (
            "pstate --gpu 0 3; fabric-health --gpu 0 route_unhealthy; fabric-health --gpu 0 healthy",
            f"{HEALTH},pstate",
            "Healthy, Full, False, P3",
        ),
        ("pstate --gpu 0 3; fail --gpu 0 --mode lost; fail --gpu 0 --mode healthy", "pstate", "P3"),
        ("fail --gpu all --mode lost; fail --gpu 0 --mode healthy", "index", "0"),
    ],
)
def test_a_command_shows(node, metrics, lines, fields, shown):
    node.load(device_defaults={"dynamic_metrics": metrics})
    for line in lines.split(";"):
        node.do(line)
    assert node.query(fields) == shown


@pytest.mark.parametrize(
    ("alias", "bit"),
    [
        *zip(["idle", "app_clocks", "power", "hw_slowdown", "sync_boost"], range(5)),
        *zip(["sw_thermal", "thermal", "power_brake", "display_clocks"], range(5, 9)),
    ],
)
def test_throttle_aliases(node, alias, bit):
    node.do(f"throttle --gpu 0 {alias}")
    assert int(node.query("clocks_event_reasons.active"), 16) == 1 << bit


def test_uncorrectable_ecc_after_one_call(node):
    node.do("fail --gpu 0 --mode ecc_uncorrectable --after-calls 1 --xid 79")
    field = "ecc.errors.uncorrected.aggregate.total"
    assert int(node.query(field)) > 0
    assert node.query(field, gpu=1) == "0"


def test_all_gpus_lost(node):
    node.do("fail --gpu all --mode lost")
    done = node.smi()
    assert (done.returncode, done.stdout.count("GPU is lost")) == (15, 8)


def test_a_uuid_is_a_target(node):
    uuid = "GPU-12345678-1234-1234-1234-123456780000"
    node.load(devices=[{"index": 5, "uuid": uuid}])
    node.do(f"fail --gpu {uuid} --mode fallen_off_bus")
    assert [node.smi("-i", n).returncode for n in (4, 5, uuid)] == [0, 15, 15]
