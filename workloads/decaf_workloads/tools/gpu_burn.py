"""gpu_burn: multiplies matrices on every GPU, and compares the results with each other."""

from __future__ import annotations

import errno
import operator
import re
import sys
import time
from typing import NamedTuple

from decaf_model.base.errors import DecafError, quote
from decaf_workloads.core import notice
from decaf_workloads.core.burning import MATRIX_SIDE, USUAL_MEMORY_SHARE, Burn, Burner
from decaf_workloads.core.cuda import CudaError, Device
from decaf_workloads.core.flags import whole_number
from decaf_workloads.core.workload import Workload

NAMES = ("gpu_burn",)

HELP = f"""\
GPU Burn
Usage: gpu_burn [OPTIONS] [SECONDS]
{notice.NOTICE}

  -m X      Take X MB of each GPU's memory, or with X% that share of what is free. 90% if absent.
  -d        Doubles
  -tc       Tensor cores
  -l        List the GPUs
  -i N      Only GPU N
  -c FILE   The compare kernel, which Decaf does not read
  -stts T   Seconds from SIGTERM to SIGKILL, which Decaf does not need
  -h        Show this"""
USUAL_SECONDS = 10
SUMMARIES = 10
MIB = 1 << 20
_FLAG = re.compile(r"-(d|tc|l|h|-help|-version)|-(stts|m|i|c)(.*)")


class BurnOptions(NamedTuple):
    """`flags` has each that was given, with its value or empty text."""

    flags: dict[str, str]
    seconds: int | None

    @classmethod
    def read(cls, arguments: list[str]) -> BurnOptions:
        flags = {}
        seconds = None
        words = iter(arguments)
        for word in words:
            flag = _FLAG.fullmatch(word)
            if flag:
                flags[flag[1] or flag[2]] = "" if flag[1] else flag[3] or next(words, "")
            elif word.startswith("-") or seconds is not None:
                raise DecafError(f"unexpected {quote(word)}; -h lists the flags")
            else:
                seconds = whole_number(word, "the time", 1)
        return cls(flags, seconds)

    def memory_bytes(self, free_bytes: int) -> int:
        amount = self.flags.get("m")
        if amount is None:
            return int(free_bytes * USUAL_MEMORY_SHARE)
        if amount.endswith("%"):
            return free_bytes * whole_number(amount[:-1], "-m", 1, 100) // 100
        return whole_number(amount, "-m", 1) * MIB

    @property
    def matrix_bytes(self) -> int:
        return MATRIX_SIDE**2 * (8 if "d" in self.flags else 4)

    @property
    def rate_name(self) -> str:
        if "d" in self.flags:
            return "rates.fp64_tflops"
        return "rates.tf32_tflops" if "tc" in self.flags else "rates.fp32_tflops"


def main(name: str, arguments: list[str]) -> int:
    settings = BurnOptions.read(arguments)
    if settings.flags.keys() & {"h", "-help", "-version"}:
        print(notice.version_line("GPU Burn") if "-version" in settings.flags else HELP)
        return 0
    with Workload(name) as workload:
        print(notice.NOTICE)
        try:
            devices = workload.devices()
        except CudaError as error:
            print(f"cuInit returned {error.code} ({error.text})", file=sys.stderr)
            print(f"Couldn't init CUDA: {error.text}\nNo CUDA devices", file=sys.stderr)
            return errno.ENODEV
        if "l" in settings.flags:
            for device in devices:
                print(f"ID {device.ordinal}: {device.name}, {device.total_bytes // 10**6}MB")
            return 0
        return _burn(workload, settings, devices)


def _burn(workload: Workload, settings: BurnOptions, devices: list[Device]) -> int:
    seconds = settings.seconds or USUAL_SECONDS
    if settings.seconds is None:
        print("Run length not specified in the command line. ", end="")
    print(f"Using compare file: {settings.flags.get('c', 'compare.ptx')}")
    print(f"Burning for {seconds} seconds.")
    for device in devices:
        print(f"GPU {device.ordinal}: {device.name} (UUID: {device.uuid})")
    if "i" in settings.flags:
        devices = [devices[whole_number(settings.flags["i"], "-i", 0, len(devices) - 1)]]

    burn = Burn(workload, operator.attrgetter(settings.rate_name))
    burn.start({device: _take_memory(workload, settings, device) for device in devices})
    reported = set()
    errors = dict.fromkeys(burn.burners, 0)
    faulty = set()
    summaries = 1
    for elapsed in burn.run(seconds):
        for burner in burn.burners:
            errors[burner] += burner.wrong_values
            if burner.error and burner not in reported:
                reported.add(burner)
                when = "Failure during compute" if burner.products else "Couldn't init a GPU test"
                print(f"{when}: Error (gpu_burn-drv.cpp): {burner.error.text}", file=sys.stderr)
            if burner.error or burner.wrong_values:
                faulty.add(burner)
        print(_progress(100 * elapsed / seconds, errors), end="", flush=True)
        if elapsed * SUMMARIES >= seconds * summaries:
            summaries += 1
            errors = dict.fromkeys(errors, 0)
            print(f"\n\tSummary at:   {time.strftime('%a %b %e %T %Z %Y')}\n")
    if len(reported) == len(devices):
        print("\n\nNo clients are alive!  Aborting", file=sys.stderr)
        return errno.ENOMEDIUM

    print("\nKilling processes with SIGTERM (soft kill)")
    burn.wait_for_hung()
    print(f"done\n\nTested {len(devices)} GPUs:")
    for number, burner in enumerate(burn.burners):
        print(f"\tGPU {number}: {'FAULTY' if burner in faulty or burner.error else 'OK'}")
    return 0


def _take_memory(workload: Workload, settings: BurnOptions, device: Device) -> int:
    """Say how much of a device's memory the test takes, and return that."""
    free_bytes = workload.free_bytes(device)
    size = settings.memory_bytes(free_bytes)
    matrices = size // settings.matrix_bytes
    if "m" in settings.flags and matrices < 3:
        raise DecafError("Low mem for result. aborting.")
    kind = "using DOUBLES" if "d" in settings.flags else "using FLOATS"
    print(
        f"Initialized device {device.ordinal} with {device.total_bytes // MIB} MB of memory"
        f" ({free_bytes // MIB} MB available, using {size // MIB} MB of it), {kind}"
        + (", using Tensor Cores" if "tc" in settings.flags else "")
    )
    each = f"{settings.matrix_bytes} bytes each"
    print(f"Results are {each}, thus performing {max(0, matrices - 2)} iterations")
    return max(size, 3 * settings.matrix_bytes)


def _progress(percent: float, errors: dict[Burner, int]) -> str:
    done, counts, temperatures = [], [], []
    for burner, count in errors.items():
        done.append(
            f"{-1 if burner.error else int(burner.products)} ({burner.gflops:.0f} Gflop/s) "
        )
        if burner.error:
            counts.append("-1  (DIED!)")
        else:
            counts.append(f"{count}  (WARNING!)" if count else "0 ")
        temperatures.append(f"{burner.sensors.celsius} C " if burner.sensors.celsius else "-- ")
    columns = ("- ".join(column) for column in (done, counts, temperatures))
    return "\r{:.1f}%  proc'd: {}  errors: {}  temps: {}".format(percent, *columns)
