"""A fleet that the released commit has installed, upgraded by one `site`."""

import json

import pytest

from decaf_lab.lab import Lab
from support.plays import Fleet
from support.released import Release

pytestmark = [pytest.mark.lab, pytest.mark.xdist_group("released")]
FAULTS = {"gpu-1": "double-bit-ecc", "gpu-2": "row-remap-failure"}
READINGS = (
    "nvidia-smi --format=csv,noheader --query-gpu=uuid,ecc.errors.uncorrected.aggregate.total"
    ",remapped_rows.uncorrectable,remapped_rows.failure"
)


@pytest.fixture
def lab():
    lab = Lab("released")
    try:
        lab.up(len(FAULTS))
        yield lab
    finally:
        lab.down()


def test_one_site_upgrades_it_and_keeps_its_damage_and_journals(lab, tmp_path):
    def stored(host):
        status, history = (
            json.loads(lab.ssh(host, f"nvml-mock-ctl --json {x}").stdout)
            for x in ("status", "history")
        )
        return status["overrides"], history["faults"], lab.ssh(host, READINGS).stdout

    playbooks = Release().source / "playbooks"
    old, new = Fleet.in_lab(tmp_path, lab), Fleet.in_lab(tmp_path, lab)
    old.environment["ANSIBLE_COLLECTIONS_PATH"] = str(playbooks / "collections")
    old.play(playbooks / "site.yml")
    for host, fault in FAULTS.items():
        ctl = "sudo nvml-mock-ctl"
        assert not lab.ssh(
            host, f"{ctl} fault add --gpu 0 {fault} && {ctl} gpu-reset --gpu 0"
        ).returncode
        assert lab.ssh(host, "nvidia-smi -q").returncode  # The release had no -q.
    before = {host: stored(host) for host in FAULTS}
    assert ", 1, 0, No\n" in before["gpu-1"][2]
    assert ", Yes\n" in before["gpu-2"][2]

    assert new.changes("site") == set(FAULTS)
    assert {host: stored(host) for host in FAULTS} == before
    for host in FAULTS:
        works = "nvidia-smi -q && systemctl is-active nvidia-persistenced && nvml-mock-ctl doctor"
        assert not (done := lab.ssh(host, works)).returncode, done.stdout[-2000:]
    assert not new.changes("site")
