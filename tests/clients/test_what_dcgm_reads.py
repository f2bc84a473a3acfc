"""The field ids and calls that DCGM 4.6 uses. The numbers and layouts are from its source."""

import ctypes
import sys

import pynvml

from decaf_model.base import native
from support.tools import eventually, run

# Less the retired pages, 30 and 31, which no GPU has from Ampere on.
SPANS = "1-16 18-27 32-59 74-83 91 96-119 138-139 142-145 147 160-163 165 170-173 186 201-204 206-215 219-222 230-271"
ENDS = [[*map(int, span.split("-"))] for span in SPANS.split()]
IDS = [number for ends in ENDS for number in range(ends[0], ends[-1] + 1)]
EFFECTIVE_BER = 220
SYMBOL_BER = 222
FIRST_BIN = 235
LAST_BIN = 250
ALL_LINKS = 2**32 - 1


def read(gpu, number, scope=0):
    (got,) = pynvml.nvmlDeviceGetFieldValues(gpu, [(number, scope)])
    return None if got.nvmlReturn else got.value.ullVal


def rate(raw):
    return (raw >> 8 & 0xF) * 10.0 ** -(raw & 0xFF)


def test_every_field_that_the_hardware_has_answers(node, gpu):
    fifth = {*range(201, 223), *range(231, 269)}.intersection(IDS)
    of_c2c = {170, 171, 172}
    # ECC counts of the caches, the register file and texture memory, which end with Turing.
    too_old = {*range(7, 11), *range(13, 17), *range(18, 22), *range(24, 28)}
    assert len(IDS) == 166
    assert {n for n in IDS if read(gpu, n) is None} == fifth | of_c2c | too_old
    node.load("gb200")
    assert {n for n in IDS if read(gpu, n) is None} == too_old


def test_a_degraded_link_shows_in_its_own_figures(node, gpu):
    node.load("gb200", nvlink={"defaults": {"counter_seed": 1000}})
    assert (read(gpu, 201), read(gpu, 204)) == (4000, 1000 * 1024)
    # DCGM takes 15e-255 for no errors, and expects the exponent 238 in the sum over 18 links.
    assert (read(gpu, SYMBOL_BER, 3), read(gpu, SYMBOL_BER, ALL_LINKS) & 0xFFF) == (
        0xFFF,
        0xF00 + 238,
    )
    assert (read(gpu, LAST_BIN, 3), read(gpu, FIRST_BIN, 18)) == (0, None)
    clean = read(gpu, FIRST_BIN, 3)
    node.do("fault add --gpu 0 nvlink-degraded --link 3")
    eventually(lambda: read(gpu, LAST_BIN, 3))
    assert read(gpu, FIRST_BIN, 3) > clean
    assert 1e-12 < rate(read(gpu, EFFECTIVE_BER, 3)) < 1e-10  # 10 errors in 425 Gbit.
    assert (read(gpu, LAST_BIN, 4), read(gpu, EFFECTIVE_BER, 4)) == (0, 0xFFF)


def test_power_smoothing_follows_the_limit_and_the_administrator(node, nvml, gpu):
    node.load("gb200").do("set --gpu 0 power_smoothing.profile.floor_percent=50")
    assert [read(gpu, n) for n in (254, 255, 259, 265)] == [1200, 600, 5, 0xFFFFFFFF]
    nvml.nvmlDeviceSetPowerManagementLimit(gpu, 1_000_000)
    node.do("set --gpu 0 power_smoothing.admin_override.floor_percent=80")
    assert [read(gpu, n) for n in (254, 255, 260, 265)] == [1000, 800, 50, 80]


def test_the_unrepairable_flag_has_two_names_and_two_layouts(node, gpu):
    node.do("set --gpu 0 ecc.unrepairable_memory=true")
    library = ctypes.CDLL(native.path(native.LIBRARY))
    bare = (ctypes.c_uint * 2)()
    versioned = (ctypes.c_uint * 2)(1 << 24 | 8)
    assert library.nvmlDeviceGetUnrepairableMemoryFlag_v1(gpu, bare) == 0
    assert library.nvmlDeviceGetUnrepairableMemoryFlag(gpu, versioned) == 0
    assert ([*bare], [*versioned]) == ([1, 0], [1 << 24 | 8, 1])
    assert library.nvmlDeviceGetUnrepairableMemoryFlag(gpu, bare) == 25


LISTENER = """
import subprocess
from ctypes import *
nvml = CDLL("libnvidia-ml.so.1")
def call(name, *members):
    request = type("Request", (Structure,), {"_fields_": [(f"m{n}", type(x)) for n, x in enumerate((c_uint(), *members))]})(0, *members)
    request.m0 = 1 << 24 | sizeof(request)
    return getattr(nvml, f"nvmlSystem{name}")(byref(request)), request
def listen(types):
    events = c_uint64(call("EventSetCreate", c_uint64())[1].m1)
    return call("RegisterEvents", c_uint64(types), events)[0] or events
def wait(events, room=4):
    data = (c_uint64 * 8)()
    result, request = call("EventSetWait", c_uint(10), events, c_void_p(addressof(data)), c_uint(room), c_uint())
    return result or [(data[2 * n], hex(data[2 * n + 1] & 0xFFFFFFFF)) for n in range(request.m5)]
def smi(line):
    return subprocess.run(["nvidia-smi", *line.split()], capture_output=True).returncode
nvml.nvmlInitWithFlags(3)
both, binds = listen(3), listen(2)
print(listen(4), wait(both))
for line in ("-pm 0", "drain -p 0000:64:00.0 -m 1", "drain -p 0000:64:00.0 -r", "drain -d"):
    assert smi(line) == 0, line
print(wait(both, 1), wait(both), wait(both), wait(binds), wait(listen(3)))
print(call("EventSetFree", both)[0], wait(both), smi("-r -i 0"))
nvml.nvmlDeviceGetHandleByIndex_v2(0, byref(c_void_p()))
print(smi("-r -i 0"))
"""


def test_a_client_that_attaches_no_gpu_hears_of_its_unbinding_and_binding(agent):
    """The driver's id for a GPU is its domain, bus and device, in 16, 8 and 8 bits."""
    agent.start()
    environment = {**agent.node.environment, "PATH": str(agent.driver / "usr/bin")}
    assert run(sys.executable, "-Sc", LISTENER, env=environment).stdout.splitlines() == [
        "2 10",
        "[(1, '0x6400')] [(2, '0x6400')] 10 [(2, '0x6400')] 10",
        "0 2 0",
        "255",
    ]


def test_a_gpu_with_no_fabric_says_so_in_its_state(node, nvml, gpu):
    """`dcgmi diag` fails a GPU on which the call itself gives NOT_SUPPORTED."""
    node.load("t4")
    info = nvml.c_nvmlGpuFabricInfo_v3_t()
    nvml.nvmlDeviceGetGpuFabricInfoV(gpu, ctypes.byref(info))
    assert (info.state, info.status, info.healthMask) == (
        nvml.NVML_GPU_FABRIC_STATE_NOT_SUPPORTED,
        0,
        0,
    )
