"""What a capture shows comes out of NVML's public calls once it is imported."""

import ctypes

import pynvml
import pytest

from support.node import ctl

FIELD = {"average": 185, "instant": 186, "edpp": 274, "cbu": 28, "inactive": 302, "capping": 74}
L1, TEXTURE_SHARED, CBU, SRAM = 0, 5, 6, 7
ECC_ON = "<ecc_mode><current_ecc>Enabled</current_ecc></ecc_mode>"
POWER = """<gpu_power_readings><average_power_draw>{}</average_power_draw>
<instant_power_draw>71.50 W</instant_power_draw></gpu_power_readings>"""


@pytest.fixture
def load(node, gpu, tmp_path):
    def load(architecture, body, *flags):
        (tmp_path / "in.xml").write_text(
            f"""<nvidia_smi_log><gpu id="00000000:3B:00.0"><product_name>Card</product_name>
            <product_architecture>{architecture}</product_architecture>{body}</gpu></nvidia_smi_log>"""
        )
        outcome = ctl("profile", "import", tmp_path / "in.xml", *flags)
        assert "cannot use" not in outcome.err
        node.config.write_text(outcome.out)
        node.do("reset")

    return load


def answer(call, *arguments):
    """Return the result of an NVML call, or None where it is not supported."""
    try:
        return call(*arguments)
    except pynvml.NVMLError_NotSupported:
        return None


def field(gpu, number):
    (result,) = pynvml.nvmlDeviceGetFieldValues(gpu, [FIELD.get(number, number)])
    return None if result.nvmlReturn == pynvml.NVML_ERROR_NOT_SUPPORTED else result.value.ullVal


def filled(name, gpu, size, version=0):
    """Return the error or the struct's bytes, for a call that some nvidia-ml-py releases lack."""
    first_word = size | version << 24 if version else 0
    out = (ctypes.c_uint * (size // 4))(first_word)
    result = getattr(ctypes.CDLL("libnvidia-ml.so.1"), name)(gpu, out)
    return result or bytes(out)


def test_the_pci_class_the_board_and_the_boost_clock(load, gpu):
    load(
        "Pascal",
        """<multigpu_board>Yes</multigpu_board><board_id>0x3900</board_id>
        <pci><pci_base_class>3</pci_base_class><pci_sub_class>0</pci_sub_class></pci>
        <max_clocks><graphics_clock>1531 MHz</graphics_clock></max_clocks>
        <max_customer_boost_clocks><graphics_clock>1113 MHz</graphics_clock></max_customer_boost_clocks>""",
    )
    assert filled("nvmlDeviceGetPciInfoExt", gpu, 64, 1)[24:32] == b"\3\0\0\0\0\0\0\0"
    assert pynvml.nvmlDeviceGetMultiGpuBoard(gpu) == 1
    assert pynvml.nvmlDeviceGetBoardId(gpu) == 0x3900
    assert pynvml.nvmlDeviceGetMaxCustomerBoostClock(gpu, 0) == 1113
    assert pynvml.nvmlDeviceGetMaxClockInfo(gpu, 0) == 1531


def test_a_vgpu_guest(load, gpu):
    load(
        "Ada Lovelace",
        """<product_brand>NVIDIA RTX Virtual Workstation</product_brand><serial>N/A</serial>
        <pdi>N/A</pdi><platformInfo><module_id>N/A</module_id></platformInfo>
        <vgpu_software_licensed_product><licensed_product_name>Workstation</licensed_product_name>
        <license_status>Unlicensed (Restricted)</license_status></vgpu_software_licensed_product>""",
    )
    assert pynvml.nvmlDeviceGetBrand(gpu) == pynvml.NVML_BRAND_NVIDIA_VWS
    assert answer(pynvml.nvmlDeviceGetSerial, gpu) is None
    assert answer(pynvml.nvmlDeviceGetModuleId, gpu) is None
    assert filled("nvmlDeviceGetPdi", gpu, 16, 1) == pynvml.NVML_ERROR_NOT_SUPPORTED
    licence = pynvml.nvmlDeviceGetGridLicensableFeatures(gpu)
    feature = licence.gridLicensableFeatures[0]
    assert (licence.licensableFeaturesCount, feature.featureState) == (1, 0)
    assert feature.productName == "Workstation"


def test_ecc_counts_by_location_before_ampere(load, node, gpu):
    counts = "<l1_cache>N/A</l1_cache><l2_cache>2</l2_cache><cbu>3</cbu><total>5</total>"
    errors = f"<ecc_errors><aggregate><double_bit>{counts}</double_bit></aggregate></ecc_errors>"
    load("Volta", ECC_ON + errors)

    def counted():
        return [
            answer(pynvml.nvmlDeviceGetMemoryErrorCounter, gpu, 1, 1, location)
            for location in range(8)
        ]

    assert counted() == [None, 2, 0, 0, 0, None, 3, None]
    assert (field(gpu, "cbu"), pynvml.nvmlDeviceGetTotalEccErrors(gpu, 1, 1)) == (3, 5)
    pynvml.nvmlDeviceClearEccErrorCounts(gpu, 1)
    node.do("temp --gpu 0 50")
    assert counted() == [None, 0, 0, 0, 0, None, 0, None]


def test_from_ampere_on_a_location_shows_only_once_it_is_raised(node, gpu):
    def counted():
        locations = (L1, TEXTURE_SHARED, CBU, SRAM)
        return [
            answer(pynvml.nvmlDeviceGetMemoryErrorCounter, gpu, 0, 0, location)
            for location in locations
        ]

    assert counted() == [None, None, None, 0]
    node.do("set --gpu 0 ecc.errors.volatile.single_bit.l1_cache=4")
    assert counted() == [4, None, None, 0]


def test_identifiers(load, node, gpu):
    body = """<pdi>0xfedcba9876543210</pdi><platformInfo><slot_number>N/A</slot_number>
    <host_id>1</host_id><gpu_fabric_guid>0x00000000000001ab</gpu_fabric_guid></platformInfo>
    <inforom_bbx_flush><latest_timestamp>1970/01/02 00:00:00.250</latest_timestamp>
    <latest_duration>7 us</latest_duration></inforom_bbx_flush>"""
    load("Blackwell", body, "--keep-identifiers")
    pdi = (0xFEDCBA9876543210).to_bytes(8, "little")
    assert filled("nvmlDeviceGetPdi", gpu, 16, 1)[8:] == pdi
    platform = filled("nvmlDeviceGetPlatformInfo", gpu, 44, 2)
    assert (platform[4:20], platform[36]) == ((0x1AB).to_bytes(16, "little"), 255)
    when = ctypes.c_ulonglong()
    duration = ctypes.c_ulong()
    flush = ctypes.CDLL("libnvidia-ml.so.1").nvmlDeviceGetLastBBXFlushTime
    flush(gpu, ctypes.byref(when), ctypes.byref(duration))
    assert (when.value, duration.value) == (86_400_250_000, 7)
    load("Blackwell", body)
    assert filled("nvmlDeviceGetPdi", gpu, 16, 1)[8:] != pdi
    assert filled("nvmlDeviceGetHostname_v1", gpu, 64) == pynvml.NVML_ERROR_NOT_SUPPORTED
    node.do("set --gpu 0 platform.hostname=rack-7")
    assert filled("nvmlDeviceGetHostname_v1", gpu, 64).rstrip(b"\0") == b"rack-7"


def test_the_average_draw_holds_until_the_draw_changes(load, node, gpu):
    load("Hopper", POWER.format("70.25 W") + "<edpp_multiplier>100.00%</edpp_multiplier>")
    assert [field(gpu, name) for name in ("average", "instant", "edpp")] == [70250, 71500, 100]
    node.do("set --gpu 0 power.current_draw_mw=300000")
    assert [field(gpu, name) for name in ("average", "instant")] == [300000, 300000]
    load("Turing", POWER.format("N/A"))
    assert [field(gpu, name) for name in ("average", "instant", "edpp")] == [None, 71500, None]


def test_power_smoothing_values(node, gpu):
    node.do("set --gpu 0 power_smoothing.primary_floor_w=9 power_smoothing.delayed_supported=1")
    node.do("set --gpu 0 power_smoothing.admin_override.activation_offset_w=5")
    assert [field(gpu, number) for number in (275, 276, 280, 288)] == [9, None, 1, 5]


def test_counters_and_fabric_health(load, gpu):
    load(
        "Blackwell",
        """<clocks_event_reasons_counters><clocks_event_reasons_counters_sw_power_cap>12 us
        </clocks_event_reasons_counters_sw_power_cap></clocks_event_reasons_counters>
        <remapped_rows><remapped_row_corr>0</remapped_row_corr><remapped_row_unc>3</remapped_row_unc>
        <remapped_row_unc_inactive>2</remapped_row_unc_inactive></remapped_rows>
        <fabric><state>Completed</state><health><summary>Healthy</summary><bandwidth>N/A</bandwidth>
        <route_recovery_in_progress>N/A</route_recovery_in_progress>
        <route_unhealthy>N/A</route_unhealthy><access_timeout_recovery>False</access_timeout_recovery>
        <incorrect_configuration>N/A</incorrect_configuration>
        <partition_assigned>True</partition_assigned></health></fabric>""",
    )
    assert (field(gpu, "capping"), field(gpu, "inactive")) == (12_000, 2)
    fabric = filled("nvmlDeviceGetGpuFabricInfoV", gpu, 40, 3)
    assert (int.from_bytes(fabric[32:36], "little"), fabric[36]) == (2 << 6 | 1 << 12, 1)


def test_mig_instances_keep_their_ids_and_their_memory(load, gpu):
    device = """<mig_device><gpu_instance_id>{}</gpu_instance_id><device_attributes><shared>
    <multiprocessor_count>{}</multiprocessor_count><copy_engine_count>{}</copy_engine_count>
    </shared></device_attributes>
    <fb_memory_usage><total>{} MiB</total><used>{} MiB</used></fb_memory_usage>
    <bar1_memory_usage><total>{} MiB</total></bar1_memory_usage></mig_device>"""
    devices = device.format(3, 32, 2, 20096, 17, 12001) + device.format(9, 16, 1, 9984, 9, 6000)
    load(
        "Hopper",
        f"""<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices>{devices}</mig_devices>
        <fb_memory_usage><total>81559 MiB</total></fb_memory_usage>
        <bar1_memory_usage><total>131072 MiB</total></bar1_memory_usage>""",
    )
    parts = [pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, n) for n in range(2)]
    assert [pynvml.nvmlDeviceGetGpuInstanceId(part) for part in parts] == [3, 9]
    assert [-(-pynvml.nvmlDeviceGetMemoryInfo(part).used >> 20) for part in parts] == [17, 9]
    assert [pynvml.nvmlDeviceGetBAR1MemoryInfo(part).bar1Total >> 20 for part in parts] == [
        12001,
        6000,
    ]


def test_retired_pages_keep_their_addresses(load, gpu):
    pages = "".join(
        f"<retired_page_address>{address:#018x}</retired_page_address>" for address in (0xBB0, 0x37)
    )
    load(
        "Volta",
        f"""<retired_pages><double_bit_retirement><retired_count>2</retired_count>
        <retired_pagelist>{pages}</retired_pagelist></double_bit_retirement></retired_pages>""",
    )
    assert pynvml.nvmlDeviceGetRetiredPages(gpu, 1) == [0xBB0, 0x37]
