"""Telegraf's nvidia_smi input, unmodified, on Decaf's nvidia-smi."""

import json

from decaf_model.base import native
from support.clients import telegraf_input
from support.tools import run

MOVED = {
    "overheat": ("temperature_gpu", 29, 91),
    "power-brake": ("clocks_current_sm", 345, 172),
    "pcie-degraded": ("pcie_link_width_current", 16, 8),
    "double-bit-ecc": ("remapped_rows_uncorrectable", 0, 1),
    "row-remap-pending": ("remapped_rows_pending", "No", "Yes"),
    "row-remap-failure": ("remapped_rows_failure", "No", "Yes"),
}


def test_it_passes_a_healthy_node_and_shows_faults(node):
    command = telegraf_input(), native.path(native.SMI)

    def gathered():
        lines = run(*command, env=node.environment).stdout.splitlines()
        return [
            metric["fields"] for metric in map(json.loads, lines) if metric["name"] == "nvidia_smi"
        ]

    healthy = gathered()
    assert len(healthy) == 8
    for name, (field, before, after) in MOVED.items():
        node.do(f"fault add --gpu 1 {name}")
        assert [gpu[field] for gpu in (healthy[1], *gathered()[:2])] == [before, before, after], (
            name
        )
        node.do("reset")
    node.do("fault add --gpu 1 power-reading-error")
    assert ["power_draw" in gpu for gpu in gathered()[:2]] == [True, False]
    node.do("fault add --gpu 1 fallen-off-bus")
    assert "exit status 255" in run(*command, env=node.environment, check=False).stderr
