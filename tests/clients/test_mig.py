"""MIG, through the ctl, the profile, nvidia-ml-py and the agent."""

import ctypes
import itertools
import os

import pytest

from support.tools import eventually


def devices(nvml, gpu):
    """Return the profile and the UUID of each MIG device of a GPU."""
    parts = []
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        try:
            part = nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
        except nvml.NVMLError_NotFound:
            break
        parts.append((nvml.nvmlDeviceGetName(part).split()[-1], nvml.nvmlDeviceGetUUID(part)))
    return parts


def test_a_layout_from_the_profile(node, nvml, gpu):
    layout = [
        {"profile": "1g.10gb", "count": 2},
        {"profile_id": 5, "compute_instances": ["1c", "2c"]},
    ]
    node.load(device_defaults={"mig": {"mode_current": "enabled", "gpu_instances": layout}})
    parts = devices(nvml, gpu)
    assert [name for name, _ in parts] == ["2c.4g.40gb", "1c.4g.40gb", "1g.10gb", "1g.10gb"]
    gpus = node.do("status")["gpus"]
    assert parts == [(device["name"], device["uuid"]) for device in gpus[0]["mig_devices"]]
    uuids = set()
    for status in gpus:
        uuids.update(device["uuid"] for device in status["mig_devices"])
    assert len(uuids) == 32
    assert f"\n  MIG 1g.10gb     Device  2: (UUID: {parts[2][1]})\n" in node.smi("-L").stdout
    part = nvml.nvmlDeviceGetHandleByUUID(parts[2][1])
    assert (nvml.nvmlDeviceGetIndex(part), nvml.nvmlDeviceGetMemoryInfo(part).total) == (
        2,
        9984 << 20,
    )
    assert nvml.nvmlDeviceGetIndex(nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(part)) == 0
    node.do("mig --gpu 0 --disable")
    with pytest.raises(nvml.NVMLError_InvalidArgument):
        nvml.nvmlDeviceGetName(part)


def test_uuids_are_stable_and_the_command_is_idempotent(node, nvml, gpu):
    node.do("mig --gpu 0 3g.40gb 1g.10gb")
    first = devices(nvml, gpu)
    assert not node.do("mig --gpu 0 19,9")["changed"]
    node.do("mig --gpu 0 --disable")
    assert node.do("mig --gpu 0 19 9 --dry-run")["changed"]
    assert devices(nvml, gpu) == []
    nvml.nvmlDeviceSetMigMode(gpu, 1)
    for profile, compute in ((9, 2), (19, 0)):
        nvml.nvmlGpuInstanceCreateComputeInstance(
            nvml.nvmlDeviceCreateGpuInstance(gpu, profile), compute
        )
    assert devices(nvml, gpu) == first
    assert not node.do("mig --gpu 0 19 9")["changed"]


def test_the_library_and_the_model_agree_on_what_fits(node, nvml, gpu):
    node.load(gpus=1)
    for ids in itertools.combinations_with_replacement((0, 5, 9, 14, 15, 20, 19), 3):
        node.do("mig --gpu 0")
        created = 0
        for number in ids:
            if nvml.nvmlDeviceGetGpuInstanceRemainingCapacity(gpu, number):
                created += bool(nvml.nvmlDeviceCreateGpuInstance(gpu, number))
        # The library, like the driver, never moves an instance to make room.
        fits = node.attempt("mig --gpu 0 --dry-run", *ids).code == 0
        assert fits == (created == 3), ids


def test_placement_rules(node, nvml, gpu):
    def create(profile, start, size):
        place = nvml.c_nvmlGpuInstancePlacement_t(start, size)
        return nvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu, profile, ctypes.byref(place))

    node.do("mig --gpu 0")
    instance = create(14, 2, 2)
    place = nvml.c_nvmlComputeInstancePlacement_t(1, 1)
    compute = nvml.nvmlGpuInstanceCreateComputeInstanceWithPlacement(
        instance, 0, ctypes.byref(place)
    )
    assert nvml.nvmlComputeInstanceGetInfo(compute).placement.start == 1
    assert [
        nvml.nvmlGpuInstanceGetComputeInstanceRemainingCapacity(instance, n) for n in (0, 1)
    ] == [1, 0]
    with pytest.raises(nvml.NVMLError_InvalidArgument):
        create(14, 1, 2)
    with pytest.raises(nvml.NVMLError_InsufficientResources):
        create(9, 0, 4)
    assert [nvml.nvmlDeviceGetGpuInstanceRemainingCapacity(gpu, n) for n in (19, 9, 5)] == [5, 1, 0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mig --gpu all 4g.40gb 3g.40gb 19", "do not fit"),
        ("mig --gpu 0 20 20", "room for 1 of 1g.10gb+me"),
        ("mig --gpu 0 1g.5gb", "give one of 1g.10gb,"),
        ("mig --gpu all 19", "GPU 3: it is in use"),
        ("mig --gpu 0 19 --disable", "only one of"),
        ("set --gpu 0 mig.gpu_instances=[{profile_id:\t0,count:\t2}]", "room for 1"),
        ("process add --gpu 0 --pid 1 --gpu-instance-id 2", "no such MIG device"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(node, line, cause):
    node.do("process add --gpu 3 --pid 1")
    before = node.state.read_bytes()
    outcome = node.attempt("", *(word.replace("\t", " ") for word in line.split(" ")))
    assert (outcome.code, outcome.err.count("\n"), node.state.read_bytes() == before) == (
        1,
        1,
        True,
    )
    assert cause in outcome.err


def test_the_mode_is_pending_while_the_gpu_is_in_use(node, nvml, gpu):
    node.do("process add --gpu 0 --pid 1")
    assert nvml.nvmlDeviceSetMigMode(gpu, 1) == nvml.NVML_ERROR_IN_USE
    assert nvml.nvmlDeviceGetMigMode(gpu) == [0, 1]


def test_capability_files_and_the_cdi_spec_follow_a_change_at_run_time(agent):
    agent.start()
    access = agent.driver / "proc/driver/nvidia/capabilities/gpu1/mig/gi2/ci0/access"
    agent.node.python(
        "nvmlInit(); gpu = nvmlDeviceGetHandleByIndex(1); nvmlDeviceSetMigMode(gpu, 1)\n"
        "nvmlGpuInstanceCreateComputeInstance(nvmlDeviceCreateGpuInstance(gpu, 9), 2)"
    )
    eventually(access.exists)
    assert access.read_text().startswith("DeviceFileMinor: 157\n")
    assert (
        "\ngpu1/gi2/ci0/access 157\n"
        in (agent.driver / "proc/driver/nvidia-caps/mig-minors").read_text()
    )
    if os.geteuid() == 0:
        eventually((agent.driver / "dev/nvidia-caps/nvidia-cap157").is_char_device)
    (part,) = agent.node.do("status")["gpus"][1]["mig_devices"]
    needed = [f"/dev/nvidia{name}" for name in ("1", "-caps/nvidia-cap156", "-caps/nvidia-cap157")]
    assert eventually(lambda: agent.cdi_paths.get(part["uuid"])) == needed
    assert agent.cdi_paths["1:0"] == needed
    agent.node.do("mig --gpu 1 --disable")
    eventually(lambda: not access.parents[3].exists())
    eventually(lambda: part["uuid"] not in agent.cdi_paths)


def test_the_agent_saves_what_a_setter_cleared(agent):
    agent.start()
    agent.node.do("set --gpu 0 ecc.errors.volatile.single_bit.l2_cache=3")
    agent.node.python("nvmlInit(); nvmlDeviceClearEccErrorCounts(nvmlDeviceGetHandleByIndex(0), 0)")
    eventually(lambda: agent.node.overrides.read_text() == "version: 1\n")
