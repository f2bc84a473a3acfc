"""A user's own fault, from its file through the role, the modules and a campaign to its score."""

import json
import time

from support.manual import blocks
from support.node import Node
from support.plays import remote_tasks
from support.tools import REPO, eventually

CABLE = blocks(REPO / "docs/own-faults.md", "yaml")[0]
CAMPAIGN = """
name: drill
definitions: [carried.yaml]
steps:
  - {fault: carried, gpu: 2, cure: replacement}
  - {fault: inline, gpu: "0000:53:00.0"}
"""
TEMPLATED = "{name: carried, cure: restart, xids: [{code: 54, text: '{{ 7 * 7 }} {% x %}'}]}"


def test_from_a_file_to_its_score(fleet):
    folder = fleet.folder
    node = Node(folder / "one/var/lib/nvml-mock/driver/config")
    (folder / "cable.yaml").write_text(CABLE)
    inline = {"name": "inline", "cure": "gpu-reset", "readings": {"vbios_version": None}}
    fleet.variables["node_agent_fault_definitions"] = ["cable.yaml", inline]
    fleet.play("site")
    converged = remote_tasks(fleet.play("site"))
    assert [result.get("changed") for result in converged] == [False]

    (folder / "by-module.yaml").write_text(CABLE.replace("loose-cable", "by-module"))
    define = {"decaf.gpu.fault_definition": {"src": "by-module.yaml"}}
    results = fleet.tasks(
        {**define, "check_mode": True},
        define,
        define,
        {"decaf.gpu.fault": {"name": "by-module", "gpu": 4}},
        {"decaf.gpu.fault": {"name": "hang", "gpu": 5, "cure": "replacement"}},
        {"decaf.gpu.xid": {"code": 13, "gpu": "0000:64:00.0", "text": "As it was"}},
        {"decaf.gpu.fault_definition": {"name": "by-module", "state": "absent"}},
    )
    assert [result["changed"] for result in results] == [True, True, False, *[True] * 4]
    fleet.play("inject", decaf_fault="inline", decaf_gpu=6, decaf_cure="restart")

    (folder / "drills").mkdir()
    (folder / "drills/carried.yaml").write_text(TEMPLATED)
    (folder / "drills/drill.yml").write_text(CAMPAIGN)
    fleet.play("campaign", decaf_campaign="drills/drill.yml", decaf_lead=0)
    eventually(lambda: len(node.do("history --campaign drill")["faults"]) == 2)
    fired = time.time()
    history = node.do("history")
    assert sorted(
        (episode["gpu"], episode["fault"], episode.get("cure", "")) for episode in history["faults"]
    ) == [
        (0, "inline", ""),
        (1, "xid", ""),
        (2, "carried", "replacement"),
        (4, "by-module", ""),
        (5, "hang", "replacement"),
        (6, "inline", "restart"),
    ]
    assert history["defined"] == ["inline", "loose-cable"]
    assert "{{ 7 * 7 }} {% x %}" in json.dumps(history["definitions"])

    node.do("reset --gpu 0,2")
    times = f"{fired},{time.time()}"
    (folder / "alerts.csv").write_text(
        f"alertname,instance,gpu,start,end\nGpuXid54,one,2,{times}\nGpuUnhealthy,one,0,{times}\n"
    )
    fleet.play("score", decaf_alerts="alerts.csv", decaf_report_campaign="drill")
    rows = json.loads((folder / "decaf-report/score.json").read_text())["faults"]
    (row,) = [row for row in rows if row["fault"] == "carried"]
    assert (row["detection"], row["least_step"], row["repair"]) == (
        "found",
        "replacement",
        "right",
    )
