"""A crash keeps the overrides, so one that crashed a simulator would do so for ever."""

import pytest

from decaf_agent.core.context import AgentContext, ReconcileContext
from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators import registry
from decaf_model import store
from decaf_model.base import document
from decaf_model.base.kinds import Int
from decaf_model.base.tree import put
from decaf_model.faults import entries, xids
from decaf_model.node.history import Message
from decaf_model.spec import agent_settings, overrides, profile
from decaf_model.spec.host import HostFacts
from decaf_model.spec.resolve import resolve


def extremes(field):
    yield None
    if field.reading:
        yield "N/A"
    if isinstance(field.kind, Int):
        yield from (field.kind.low, field.kind.high)


def layers():
    for field in overrides.LAYER.fields:
        for value in extremes(field):
            layer = {}
            put(layer, field.path, value)
            yield layer
    yield from ({block: None} for block in overrides.LAYER.keys if block != "pci")


@pytest.mark.parametrize(
    "text", ["extends: h100", "system: {driver_version: '1.0'}\ndevice_defaults: {name: x}"]
)
def test_every_simulator_copes_with_every_extreme(tmp_path, text):
    path = tmp_path / "profile.yaml"
    path.write_text(text)
    resolved = resolve(profile.load(str(path)), HostFacts("node-a", 2, gpu_count=1), "test")
    settings = agent_settings.read(
        {"host_root": str(tmp_path), "kernel_log": "", "feature_gates": "IMEXDownload=false"}, {}
    )
    simulators = registry.build(AgentContext(settings, HostRoot(settings.host_root)))
    here = store.Store.in_folder(str(tmp_path), print)
    for layer in layers():
        parsed = entries.parse(document.dump({"all": layer}).encode(), "test")
        node = here.with_profile(None, "node-a", resolved, None).with_overrides(parsed)
        context = ReconcileContext(here.publish(node), full_resync=True)
        for simulator in simulators:
            context.staged.update(simulator.staged(context))
        applied = {path for simulator in simulators for path in simulator.applied(context)}
        assert {"/dev/nvidia0", "/var/run/cdi/nvidia.yaml"} <= applied, layer
        assert "None" not in "".join(
            xids.introduction(context.gpus[0], Message(1, 0, 79, {}, 1), [])
        ), layer
