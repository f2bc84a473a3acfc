"""Write C that calls every function of the library, for native/tests/calls.h."""

import re

from support import header

# These would end the sweep's own session or event set.
NOT_SWEPT = re.compile(r"nvml(Init|Shutdown|ErrorString|EventSetFree|GpmSampleFree|InternalGet)")
UNDECLARED = re.compile("nvmlGetBlacklist|.*UnrepairableMemoryFlag$")  # It has their newer names.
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
    virtualization: {host_vgpu_mode: sriov, licensed_product: Workstation}
    platform: {hostname: rack-1, fabric_guid: "0xab"}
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


def argument(place, kind, name, parameters, structs):
    """Return the C expression that the sweep passes for one parameter."""
    base = kind.replace("*", "").replace("const", "").strip()
    if "*" not in kind:
        if re.search(r"(?i)length$|size$|^valuesCount", name):
            return "trial.capacity"
        named = {"nvmlDevice_t": "trial.gpu", "nvmlEventSet_t": "trial.set"}
        named.update(nvmlGpuInstance_t="trial.instance", nvmlComputeInstance_t="trial.compute")
        named.update(nvmlGpmSample_t="trial.sample")
        return "0" if name == "timeoutms" else named.get(base, "trial.choice")
    if kind.startswith("const char"):
        return f'trial.nulls >> {place} & 1 ? NULL : "0000:29:00.0"'
    count = "64" if base == "char" and len(parameters) == 2 and place == 1 else "trial.capacity"
    if re.search("Instance(Placement)?_t", base) and parameters[-1][1] == "count":
        count = "7"  # The caller makes room for as many as the profile allows.
    if name == "pstates":  # Its size is in bytes.
        return f"block({place}, 1, trial.capacity, '-')"
    members = structs.get(base, ())
    if members and "FieldValue" not in base and not any("int *" in k for k, _ in parameters):
        count = "1"
    if "version" in members[:1]:
        filled = "v"
    elif base == "unsigned int":
        filled = "n"
    else:
        filled = "-"
    if base in WITH_INPUTS:
        filled = "V" if filled == "v" else "0"
    if "FieldValue" in base:
        filled = "f"
    return f"block({place}, sizeof({base}), {count}, '{filled}')"


def source(nvidia_header, driver):
    """Return the sweep's C source. `driver` is the header that has the program's entry."""
    prototypes = header.prototypes(nvidia_header)
    structs = header.structs(nvidia_header)
    names = [name for name in header.exported() if not NOT_SWEPT.match(name)]
    names = [name for name in names if not UNDECLARED.match(name)]
    calls = []
    for number, name in enumerate(names):
        parameters = prototypes[name]
        arguments = ", ".join(
            argument(place, kind, parameter, parameters, structs)
            for place, (kind, parameter) in enumerate(parameters)
        )
        kinds = {kind for kind, _ in parameters}
        has_handle = bool({"nvmlDevice_t", "nvmlGpuInstance_t", "nvmlComputeInstance_t"} & kinds)
        has_pointer = any("*" in kind for kind in kinds)
        calls.append(
            f'if (is_chosen({number})) check_result("{name}", {name}({arguments}), {has_handle:d}, {has_pointer:d}, &answered[{number}]);'
        )
    shown = [f'if (answered[{number}]) puts("{name}");' for number, name in enumerate(names)]
    lines = [
        f'#include "{nvidia_header}"\n#include "{driver}"\nstatic bool answered[{len(names)}];'
    ]
    lines += [
        "static void call_everything(void) {",
        *calls,
        "}\nstatic void print_answered(void) {",
        *shown,
        "}",
    ]
    return "\n".join(lines)


def enrich(node):
    """Give every part of the state something to hold, and return a client's environment."""
    batch = node.folder / "rich.yaml"
    batch.write_text(RICH)
    node.load("gb200").do("apply", batch)
    return {"MOCK_NVML_CONFIG": str(node.config)}
