"""Users' own faults and raised cures under a real agent."""

from support.manual import blocks
from support.runbook import Operator
from support.tools import REPO, eventually

CABLE = blocks(REPO / "docs/own-faults.md", "yaml")[0]


def origins(node):
    rows = node.do("fault list")["faults"]
    return {x["name"]: x["defined_by"] for x in rows if x.get("defined_by", "decaf") != "decaf"}


def test_the_agent_s_definitions_and_the_ctl_s(agent, tmp_path):
    given, other = tmp_path / "given.yaml", tmp_path / "other.yaml"
    agent.write(CABLE.replace("cure:", "cures:"), given)
    assert f"{given}:4: cures: unknown key" in agent.refusal("--faults", given)
    agent.write(CABLE, given)
    node = agent.start("--faults", given).node
    other.write_text(CABLE.replace("54", "55"))
    assert "node-agent defines it" in node.attempt("fault define", other).err
    other.write_text("{name: chatty, cure: none, log_on_init: ['NVRM: {process} opens {slot}']}")
    node.do("fault define", other)

    node.do("fault add --gpu 0 loose-cable")
    node.do("fault add --gpu 1 chatty")
    node.do("fault add --gpu 1 overheat --cure replacement")
    assert "54, Auxiliary power is not connected" in agent.kernel_log.read_text()
    assert 'fault="loose-cable",xid="54"' in agent.get("/metrics")[1]
    agent.smi("-L")
    eventually(lambda: "NVRM: nvidia-smi opens PCI:0000:64:00\n" in agent.kernel_log.read_text())

    agent.stop()
    agent.start("--faults", given)
    assert [x["faults"] for x in node.do("status")["gpus"]] == [["loose-cable"], ["overheat"]]
    assert origins(node) == {"chatty": "ctl", "loose-cable": "agent"}
    given.unlink()
    eventually(lambda: origins(node) == {"chatty": "ctl"})
    assert node.do("status")["gpus"][0]["cure"] == "replacement"


def test_a_raised_cure_holds_against_a_reload_and_the_fabric_manager(agent):
    node, sh = agent.start().node, Operator(agent)
    node.do("fault add fabric-manager-down --cure restart")
    assert sh("nv-fabricmanager")[0] == 1
    node.do("fault add driver-not-loaded --cure restart")
    refusal = "modprobe: ERROR: could not insert 'nvidia': No such device"
    assert sh("modprobe nvidia_uvm") == (1, refusal.replace("'nvidia'", "'nvidia_uvm'"))
    assert sh("modprobe nvidia") == (1, refusal)
    assert node.do("status")["gpus"][0]["faults"] == ["driver-not-loaded", "fabric-manager-down"]
    agent.stop()
    agent.start()
    assert [x["ended_by"] for x in node.do("history")["faults"]] == ["restart", "restart"]
