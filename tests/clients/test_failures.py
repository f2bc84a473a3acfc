"""Failures and their events."""

import ctypes
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from decaf_model.statefile import recorder

XID, DOUBLE_BIT = 8, 2


@pytest.fixture
def listen(nvml):
    def listen(*indexes, types=XID):
        events = nvml.nvmlEventSetCreate()
        for index in indexes:
            nvml.nvmlDeviceRegisterEvents(nvml.nvmlDeviceGetHandleByIndex(index), types, events)
        return events

    return listen


@pytest.fixture
def drain(nvml):
    def drain(events):
        """Return the Xids that are waiting, and then the error that ends them."""
        received = []
        while True:
            try:
                event = nvml.nvmlEventSetWait(events, 0)
            except nvml.NVMLError as error:
                return [*received, {10: "quiet", 15: "lost"}[error.value]]
            received.append(
                event.eventData if event.eventType == XID else f"type {event.eventType}"
            )

    return drain


@pytest.mark.parametrize("mode", ["lost", "fallen_off_bus"])
def test_a_lost_gpu_refuses_everything_until_it_is_healed(node, nvml, gpu, mode):
    uuid = nvml.nvmlDeviceGetUUID(gpu)
    node.do(f"fail --gpu 0 --mode {mode}")
    for call, argument in (
        (nvml.nvmlDeviceGetPowerUsage, gpu),
        (nvml.nvmlDeviceGetName, gpu),
        (nvml.nvmlDeviceGetHandleByIndex, 0),
        (nvml.nvmlDeviceGetHandleByUUID, uuid),
    ):
        with pytest.raises(nvml.NVMLError_GpuIsLost):
            call(argument)
    assert nvml.nvmlDeviceGetCount() == 8
    assert nvml.nvmlDeviceGetIndex(nvml.nvmlDeviceGetHandleByIndex(1)) == 1
    node.do("fail --gpu 0 --mode healthy")
    assert nvml.nvmlDeviceGetUUID(gpu) == uuid


def test_a_client_that_only_waits_gets_the_xid_and_then_lost(node, nvml, gpu, listen, drain):
    events = listen(0, 1)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(nvml.nvmlEventSetWait, events, 600_000)
        time.sleep(0.1)
        node.do("fail --gpu 0 --mode lost --xid 79")
        event = waiting.result(60)
    assert (event.eventType, event.eventData) == (XID, 79)
    assert event.gpuInstanceId == event.computeInstanceId == 0xFFFFFFFF
    assert ctypes.addressof(event.device.contents) == ctypes.addressof(gpu.contents)
    assert drain(events) == ["lost"]
    node.do("fail --gpu 1 --mode ecc_uncorrectable --xid 48")
    assert drain(events) == [48, "lost"]
    node.do("reset")
    assert drain(events) == ["quiet"]


def test_what_makes_a_new_event(node, listen, drain):
    events = listen(0)
    for line in ("--xid 79", "--xid 79", "--xid 48"):
        node.do(f"fail --gpu 0 --mode lost {line}")
        node.do("temp --gpu 0 50")
    node.do("fail --gpu 0 --mode healthy")
    node.do("fail --gpu 0 --mode lost --xid 48")
    assert drain(events) == [79, 48, 48, "lost"]


def test_each_set_gets_its_own_gpus_and_types_once_and_nothing_old(node, nvml, gpu, listen, drain):
    first = listen(0)
    second = listen(0)
    other = listen(1)
    ecc = listen(0, types=DOUBLE_BIT)
    empty = listen()
    node.do("fail --gpu 0 --mode ecc_uncorrectable --xid 48")
    nvml.nvmlDeviceRegisterEvents(gpu, XID, empty)
    assert drain(first) == drain(second) == [48, "quiet"]
    assert drain(ecc) == ["type 2", "quiet"]
    assert drain(first) == drain(other) == drain(empty) == drain(listen(0)) == ["quiet"]


def test_a_quiet_wait_blocks_for_its_timeout(nvml, listen):
    start = time.monotonic()
    with pytest.raises(nvml.NVMLError_Timeout):
        nvml.nvmlEventSetWait(listen(0), 150)
    assert time.monotonic() - start >= 0.15


def test_an_overrun_is_reported(node, listen, drain, monkeypatch, capfd):
    monkeypatch.setattr(recorder, "RING_SIZE", 2)
    events = listen(0)
    for xid in (1, 2, 3):
        node.do(f"fail --gpu 0 --mode lost --xid {xid}")
    assert drain(events) == [2, 3, "lost"]
    assert capfd.readouterr().err.count("lost events") == 1


def test_after_calls_counts_each_process_s_own_readings(node, nvml, gpu, listen, drain):
    events = listen(0)
    node.do("fail --gpu 0 --mode lost --after-calls 3 --xid 79")
    for _ in range(2):
        assert nvml.nvmlDeviceGetName(gpu)
        assert nvml.nvmlDeviceGetTemperature(gpu, 0) == 29
    assert drain(events) == ["quiet"]
    with pytest.raises(nvml.NVMLError_GpuIsLost):
        nvml.nvmlDeviceGetTemperature(gpu, 0)
    assert drain(events) == [79, "lost"]
    assert node.query("temperature.gpu") == "29"
    node.do("reset")
    node.do("fail --gpu 0 --mode lost --after-calls 3 --xid 79")
    assert nvml.nvmlDeviceGetTemperature(gpu, 0) == 29


def test_a_seeded_probability_repeats(node):
    node.do("set --gpu all failure.mode=lost failure.probability=0.05 failure.seed=7")
    program = """
import itertools, json
nvmlInit()
def survives(gpu):
    try:
        for calls in itertools.count():
            nvmlDeviceGetPowerUsage(gpu)
    except NVMLError_GpuIsLost:
        return calls
print(json.dumps([survives(nvmlDeviceGetHandleByIndex(n)) for n in range(8)]))
"""
    first, second = (json.loads(node.python(program).stdout) for _ in range(2))
    assert first == second
    assert len(set(first)) > 3


def test_uncorrectable_errors_climb_alike_in_every_process(node, nvml, gpu):
    node.do("fail --gpu 0 --mode ecc_uncorrectable")
    first = nvml.nvmlDeviceGetTotalEccErrors(gpu, 1, 0)
    time.sleep(0.25)
    other = int(node.query("ecc.errors.uncorrected.volatile.total"))
    assert 0 < first < other <= nvml.nvmlDeviceGetTotalEccErrors(gpu, 1, 0)
    assert nvml.nvmlDeviceGetTotalEccErrors(gpu, 0, 0) == 0
