"""HAMi's resources, by the worked examples of its mock plugin's manual."""

import asyncio
import json

import pytest

from decaf_model.base.errors import DecafError
from decaf_model.base.logs import Problems
from decaf_schedulers import rpc
from decaf_schedulers.hami import cards, kubelet, vendors
from decaf_schedulers.nvml.monitor import GpuState, NodeState
from decaf_schedulers.nvml.reading import DeviceInfo, GpuMetrics, GpuReading

CHIP = "{chipName: 910B4, resourceName: h.com/n, resourceMemoryName: h.com/mem, resourceCoreName: h.com/core}"
NVIDIA = "nvidia: {resourceCountName: n.com/n, resourceMemoryName: n.com/mem, resourceCoreName: n.com/core, resourceMemoryPercentageName: n.com/pct%s}"
HYGON = "hygon: {resourceCountName: y.com/n, resourceMemoryName: y.com/mem%s}"
A100 = '[{"id":"GPU-MOCK-0","count":10,"devmem":81920,"devcore":100,"type":"NVIDIA-A100-SXM4-80GB","health":true,"numa":0,"mode":"hami-core"}]'
ASCEND = json.dumps(
    [
        {"id": f"MOCK-{n}", "count": 4, "devmem": 32768, "devcore": 20, "health": True}
        for n in (0, 1)
    ]
)
DCU = "DCU-MOCK-0,2,16384,100,Z100L,0,true,0,hami-core:DCU-MOCK-1,2,16384,100,Z100L,1,true,1,hami-core:"


def offered(config, annotation):
    """Return the number of healthy units of each resource, by its name without the domain."""
    (vendor,), soft_mode = vendors.parse(config.encode(), "config")
    resources = cards.resources(vendor, cards.decode(vendor, annotation), soft_mode=soft_mode)
    counts = {}
    for name, units in resources.items():
        healthy_shares = sum(card.shares for card in units.cards if card.is_healthy)
        counts[name.partition("/")[2]] = units.total + healthy_shares
    return counts


@pytest.mark.parametrize(
    ("config", "annotation", "expected"),
    [
        (NVIDIA % "", A100, {"n": 10, "mem": 81920, "core": 100, "pct": 100}),
        (NVIDIA % ", memoryFactor: 4", A100, {"n": 10, "mem": 20480, "core": 100, "pct": 100}),
        (NVIDIA % "", A100.replace('"health":true,', ""), {"n": 0, "mem": 0, "core": 0, "pct": 0}),
        (
            f"vnpus: {{hamiVnpuCore: true, configs: [{CHIP}]}}",
            ASCEND,
            {"n": 8, "mem": 65536, "core": 200},
        ),
        (f"vnpus: {{configs: [{CHIP}]}}", ASCEND, {"n": 8, "mem": 65536}),
        (f"vnpus: [{CHIP}]", ASCEND, {"n": 8, "mem": 65536}),
        (HYGON % ", resourceCoreName: y.com/core", DCU, {"n": 2, "mem": 32768, "core": 200}),
        (HYGON % "", DCU.replace("true", "false", 1), {"n": 1, "mem": 16384}),
    ],
)
def test_the_worked_examples(config, annotation, expected):
    assert offered(config, annotation) == expected


def test_annotations_are_written_in_each_vendor_s_own_form():
    (hygon, chip), _ = vendors.parse(f"{HYGON % ''}\nvnpus: [{CHIP}]".encode(), "")
    assert hygon.annotation == "hami.io/node-dcu-register"
    assert cards.encode(hygon, cards.decode(hygon, DCU)) == DCU
    assert chip.annotation == "hami.io/node-register-Ascend910B4"
    written = json.loads(cards.encode(chip, cards.decode(chip, ASCEND)))
    assert [card["index"] for card in written] == [0, 1]


@pytest.mark.parametrize(
    ("config", "annotation", "cause"),
    [
        ("vnpus: 7", "", "config:1: vnpus: expected a block"),
        (NVIDIA % "", "[{", "node-nvidia-register: not valid JSON"),
        (NVIDIA % "", A100.replace("81920", '"lots"'), r"node-nvidia-register: .0..devmem"),
        (HYGON % "", "a,b:", "node-dcu-register: expected id,count"),
    ],
)
def test_what_is_malformed_is_named(config, annotation, cause):
    with pytest.raises(DecafError, match=cause):
        offered(config, annotation)


def test_the_longest_list_fits_kubelet_s_limit_and_has_no_id_twice():
    encoded = kubelet.device_list(cards.Units(10**7))
    devices = kubelet.MESSAGES["Devices"].FromString(encoded).devices
    assert (4 << 20) - 20 < len(encoded) <= 4 << 20
    assert len({device.id for device in devices}) == kubelet.MAX_UNITS > 250_000


def test_it_waits_for_kubelet_registers_again_and_spreads_a_request(tmp_path_factory, caplog):
    folder = tmp_path_factory.mktemp("k")
    registered = []

    async def register(request):
        registered.append(request.endpoint)
        return {}

    async def allocate(ids):
        return {"cdi_devices": [{"name": name} for name in ids]}

    async def call(method, request, values, reply):
        message = kubelet.MESSAGES.make(request, values)
        path = f"{kubelet.PLUGIN}/{method}"
        return await rpc.call(f"{folder}/{registered[-1]}", path, message, kubelet.MESSAGES[reply])

    async def main():
        resource = kubelet.Resource("n.com/n", str(folder), Problems(), allocate)
        shares = (cards.CardShares("a", 2, True), cards.CardShares("b", 2, True))
        resource.units.set(cards.Units(cards=shares))
        await resource.keep_registered()
        methods = {
            "/v1beta1.Registration/Register": rpc.RpcMethod("Registration", "Empty", register)
        }
        for count in (1, 2):
            for socket in folder.iterdir():
                socket.unlink()
            await rpc.RpcService(kubelet.MESSAGES, methods).serve(f"{folder}/kubelet.sock")
            while len(registered) < count:
                await resource.keep_registered()
                await asyncio.sleep(0.01)
        choice = {"available": ["a::0", "a::1", "b::0", "b::1"], "size": 2}
        reply = await call("GetPreferredAllocation", "Choices", {"containers": [choice]}, "Chosen")
        (chosen,) = reply.containers
        allocated = await call(
            "Allocate", "Chosen", {"containers": [{"ids": list(chosen.ids)}]}, "Allocated"
        )
        return [device.name for device in allocated.containers[0].cdi_devices]

    assert asyncio.run(asyncio.wait_for(main(), 60)) == ["a", "b"]
    assert caplog.text.count("cannot register") == 1


@pytest.mark.parametrize(
    ("name", "in_sysfs", "expected"),
    [
        ("NVIDIA H100 80GB HBM3", "1\n", ("NVIDIA H100 80GB HBM3", 1)),
        ("Tesla T4", "-1\n", ("NVIDIA-Tesla T4", 0)),
    ],
)
def test_a_gpu_s_type_and_numa_node_are_as_hami_s_own_plugin_has_them(
    tmp_path, monkeypatch, name, in_sysfs, expected
):
    (tmp_path / "0000:3b:00.0").mkdir()
    (tmp_path / "0000:3b:00.0/numa_node").write_text(in_sysfs)
    monkeypatch.setattr(cards, "PCI_DEVICES", str(tmp_path))
    device = DeviceInfo("GPU-0", name, 1, 0, 0, 0)
    reading = GpuReading(device, None, "00000000:3B:00.0", GpuMetrics(), frozenset())
    state = NodeState(None, (GpuState(0, reading, frozenset()),))
    (vendor,), _ = vendors.parse((NVIDIA % "").encode(), "config")
    (card,) = cards.of_gpus(vendor, state)
    assert (card.type, card.numa) == expected
