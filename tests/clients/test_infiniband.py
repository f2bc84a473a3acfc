"""The real InfiniBand tools, under `exec`."""

import re

import pytest

from support.tools import BIN, need, require, run

PRELUDE = """
set -e
lid() { ibstat "$1" | awk '/Base lid/ { print $3 }'; }
await() { for _ in $(seq 600); do "$@" && return; sleep 0.05; done; exit 9; }
has() { grep -q "$2" "/sys/class/infiniband/mlx5_1/ports/1/$1"; }
fault() { nvml-mock-ctl fault "$@" >/dev/null; }
"""


def inside(script, mode="full", profile="h100", gpus=2):
    """Run a script on a throwaway node with InfiniBand, and return its output."""
    need("ibstat")
    need("ibv_devices")
    require(not run("unshare", "-rm", "true", check=False).returncode, "needs user namespaces")
    flags = [f"--profile={profile}", f"--gpus={gpus}", f"--ib-mode={mode}"]
    return run(BIN / "nvml-mock-ctl", "exec", *flags, "--", "sh", "-c", PRELUDE + script).stdout


@pytest.mark.parametrize(
    ("profile", "model", "rate"),
    [
        ("a100", "101b", "200 Gb/sec (4X HDR)"),
        ("h100", "1021", "400 Gb/sec (4X NDR)"),
        ("b200", "1021", "400 Gb/sec (4X NDR)"),
        ("gb200", "1021", "400 Gb/sec (4X NDR)"),
        ("gb300", "1023", "800 Gb/sec (4X XDR)"),
    ],
)
def test_sysfs_has_an_adapter_beside_each_gpu(profile, model, rate):
    shown = inside("ibstat; ibstatus; lspci -n; ! ibping -c 1 1", "sysfs", profile, 4)
    assert (shown.count("State: Active"), shown.count(rate)) == (4, 4)
    assert len(re.findall(f"0207: 15b3:{model}", shown)) == 4
    assert re.search(r"0302: 10de:.*\n.* 0207: 15b3", shown)


def test_off_and_a_profile_with_no_adapters_show_none():
    script = "! ls /sys/class/infiniband/mlx5_0; ! lspci -n | grep 15b3; ! fault add --gpu 0 ib-errors 2>&1"
    assert "its --ib-mode is off" in inside(script, "off")
    assert "has no InfiniBand adapters" in inside(script, "full", "t4")


def test_a_workload_moves_the_counters_that_sysfs_and_perfquery_share():
    shown = inside(
        """
        NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1 DECAF_SPEEDUP=20 all_reduce_perf -g 2 -b 8G -e 8G >/dev/null
        asked() { perfquery -x $(lid mlx5_1) | sed -n 's/^PortXmitData:\\.*//p'; }
        agree() { has counters/port_xmit_data "^$(asked)$"; }
        await agree; asked; perfquery -x -R $(lid mlx5_1); await has counters/port_xmit_data '^0$'
        """
    )
    assert int(shown) > 0


def test_every_tool_of_the_full_tier():
    shown = inside(
        "ibv_devices; sminfo; ibnetdiscover; iblinkinfo; perfquery -x; ibqueryerrors;"
        " ibping -f -c 3 $(lid mlx5_1); ibping -f -c 3 -G $(ibstat -p mlx5_1)"
    )
    guids = sorted(re.findall(r"mlx5_\d\s+(\w{16})", shown))  # It lists them as readdir does.
    assert sorted(re.findall(r"caguid=0x(\w+)", shown)) == guids != []
    assert shown.count("3 received, 0% packet loss") == 2
    for text in ("SMINFO_MASTER", "4xNDR", '"node-a mlx5_1"', "PortXmitData", "0 bad nodes found"):
        assert text in shown


def test_a_real_ibping_server_answers_in_the_agent_s_place():
    script = """
    ibping -S -C mlx5_1 >/dev/null & trap "kill $!" EXIT
    served() { ibping -c 1 $(lid mlx5_1) | grep "Pong from $(uname -n)"; }
    await served
    """
    assert inside(script).startswith("Pong from ")


def test_a_port_that_is_down_does_not_answer():
    shown = inside(
        """
        fault add --hca 1 ib-port-down; await has state DOWN
        ibstat mlx5_1; iblinkinfo; ibping -f -c 1 -t 100 $(lid mlx5_1); ! sminfo -C mlx5_1 -t 100
        fault remove --gpu 1; await has state ACTIVE; ibping -f -c 1 $(lid mlx5_1)
        """
    )
    assert re.search(
        r"(?s)State: Down.*Polling\s+Rate: 10\n.*Down/ Polling.*100% packet loss.* 0% packet loss",
        shown,
    )


def test_a_degraded_rate_and_a_flapping_link():
    shown = inside(
        """
        fault add --gpu 1 ib-rate-degraded; await has rate 1X; ibstatus mlx5_1; ibnetdiscover
        fault add --gpu 1 ib-link-flap; await has state DOWN; await has state ACTIVE
        await has counters/link_downed '[2-9]'; perfquery -C mlx5_1
        """
    )
    assert "100 Gb/sec (1X NDR)" in shown
    assert re.search(r'"node-a mlx5_1" lid \d+ 1xNDR(?s:.*)LinkDownedCounter:\.+[2-9]', shown)


def test_error_counters_climb_agree_and_clear():
    shown = inside(
        """
        sysfs() { cat /sys/class/infiniband/mlx5_1/ports/1/counters/symbol_error; }
        asked() { perfquery $(lid mlx5_1) | sed -n 's/^SymbolErrorCounter:\\.*//p'; }
        agree() { n=$(asked); [ "$n" -ge 300 ] && [ "$n" = "$(sysfs)" ] && echo "$n"; }
        cleared() { perfquery -R $(lid mlx5_1); [ "$(asked)" = 0 ] && sleep 0.1 && [ "$(sysfs)" = 0 ]; }
        fault add --gpu 1 ib-errors; await agree; await cleared; perfquery -C mlx5_0
        """
    )
    assert re.search(r"^\d+00\n(?s:.*)SymbolErrorCounter:\.+0\n", shown)


def test_by_default_a_profile_has_its_adapters():
    script = "ibstat -l; sminfo; PATH=/usr/sbin:/usr/bin ibv_devinfo -l"
    need("ibstat")
    shown = run(BIN / "nvml-mock-ctl", "exec", "--profile=h100", "--", "sh", "-c", script).stdout
    assert re.search(r"(?s)mlx5_7\n.*SMINFO_MASTER.*8 HCAs found", shown)


def test_ibv_devinfo_agrees_with_ibstat():
    shown = inside("ibstat mlx5_0; ibv_devinfo -v -d mlx5_0")
    guid, lid = re.search(r"(?s)Node GUID: 0x(\w+).*Base lid: (\d+)", shown).groups()
    fields = dict(re.findall(r"(?m)^\t+([\w\[\] ]+):\t+(.*)$", shown))
    assert fields["node_guid"].replace(":", "") == guid
    assert fields["GID[  0]"] == f"fe80:0000:0000:0000:{fields['node_guid']}"
    assert (fields["port_lid"], fields["vendor_part_id"]) == (lid, "4129")
    assert (fields["state"], fields["link_layer"]) == ("PORT_ACTIVE (4)", "InfiniBand")
    assert (fields["active_width"], fields["active_speed"]) == ("4X (2)", "100.0 Gbps (128)")
    assert "PORT_DOWN (1)" in inside("fault add --hca 1 ib-port-down; ibv_devinfo -d mlx5_1")
