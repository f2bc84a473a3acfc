"""The built-in profiles of rented GPUs, against figures from captures of the real ones."""

import pytest

from support.clients import SMI_SUITES, Smi
from support.node import ctl

# The name, the PCI ids, total and reserved MiB, the most watts, the highest MHz, and the NVLinks.
CARDS = {
    "h200": ("NVIDIA H200", 0x2335, 0x18BE, 143771, 614, 700, 1980, 3201, 18),
    "a100-80gb": ("NVIDIA A100-SXM4-80GB", 0x20B2, 0x1463, 81920, 768, 400, 1410, 1593, 12),
    "h100-nvl": ("NVIDIA H100 NVL", 0x2321, 0x1839, 95830, 509, 400, 1785, 2619, 12),
    "l4": ("NVIDIA L4", 0x27B8, 0x16EE, 23034, 469, 72, 2040, 6251, 0),
    "a10g": ("NVIDIA A10G", 0x2237, 0x152F, 23028, 439, 300, 1710, 6251, 0),
    "v100": ("Tesla V100-SXM2-32GB", 0x1DB5, 0x1249, 32768, 274, 300, 1530, 877, 6),
    "rtx-pro-6000": (
        "NVIDIA RTX PRO 6000 Blackwell Server Edition",
        0x2BB5,
        0x204E,
        97887,
        635,
        600,
        2430,
        12481,
        0,
    ),
}


@pytest.mark.parametrize("name", CARDS)
def test_a_card_is_as_it_was_captured(node, nvml, gpu, name):
    node.load(name)
    pci = nvml.nvmlDeviceGetPciInfo(gpu)
    memory = nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2)
    memory_mhz = nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_MEM)
    (links,) = nvml.nvmlDeviceGetFieldValues(gpu, [nvml.NVML_FI_DEV_NVLINK_LINK_COUNT])
    assert CARDS[name] == (
        nvml.nvmlDeviceGetName(gpu),
        pci.pciDeviceId >> 16,
        pci.pciSubSystemId >> 16,
        memory.total >> 20,
        -(-memory.reserved >> 20),
        nvml.nvmlDeviceGetPowerManagementLimitConstraints(gpu)[1] // 1000,
        nvml.nvmlDeviceGetSupportedGraphicsClocks(gpu, memory_mhz)[0],
        memory_mhz,
        links.value.uiVal,
    )


def test_the_v100_s_links_lead_back(node, nvml):
    node.load("v100")
    gpus = [nvml.nvmlDeviceGetHandleByIndex(n) for n in range(8)]
    index = {nvml.nvmlDeviceGetPciInfo(gpu).busId: n for n, gpu in enumerate(gpus)}
    ends = [
        (n, index[nvml.nvmlDeviceGetNvLinkRemotePciInfo(gpu, link).busId])
        for n, gpu in enumerate(gpus)
        for link in range(6)
    ]
    assert [far for _, far in ends[:6]] == [1, 2, 3, 3, 4, 4]
    assert sorted(ends) == sorted((far, near) for near, far in ends)


@pytest.mark.parametrize("version", SMI_SUITES)
@pytest.mark.parametrize(
    ("name", "row"), [("v100", "X NV1 NV1 NV2 NV2 PHB PHB PHB"), ("l4", "X" + " PHB" * 7)]
)
def test_nvidia_s_own_output_is_imported_as_the_same_node(node, tmp_path, version, name, row):
    smi = Smi(node.load(name), version)
    printed = {"q": smi("-q"), "topo": smi("topo -m"), "nvlink": smi("nvlink -s")}
    assert printed["topo"].splitlines()[1].split()[1:9] == row.split()
    memory = smi("-q -d MEMORY,ECC").partition("Driver")[2]
    for key, text in printed.items():
        (tmp_path / key).write_text(text)
    flags = [f"--{key}={tmp_path / key}" for key in ("topo", "nvlink")]
    outcome = ctl("profile", "import", "--keep-identifiers", tmp_path / "q", *flags)
    assert outcome.code == 0, outcome.err
    node.config.write_text(outcome.out)
    node.do("reset")
    assert (smi("topo -m"), smi("nvlink -s")) == (printed["topo"], printed["nvlink"])
    assert smi("-q -d MEMORY,ECC").partition("Driver")[2] == memory
