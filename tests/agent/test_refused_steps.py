"""A step that the kernel would refuse is in the journal, so that the score counts the attempt."""

from support.runbook import SECOND_GPU, Operator, with_a_bus
from support.tools import eventually


def steps(agent, *prefixes):
    return [
        (step["step"], step.get("target", step["gpu"]), step.get("refused"))
        for step in agent.node.do("history")["steps"]
        if step["step"].startswith(prefixes)
    ]


def test_a_module_that_does_not_load_and_a_gpu_that_drain_cannot_remove(agent):
    staged = agent.profile.with_name("staged")
    sh = Operator(agent.start("--staged-driver", staged))
    assert sh(f"nvidia-smi drain -p {SECOND_GPU} -r")[0]
    agent.write("590.48.01\n", staged)
    eventually(lambda: sh("modinfo -F version nvidia") == (0, "590.48.01"))
    assert sh("modprobe --dry-run nvidia_drm") == (0, "")
    assert sh("modprobe nvidia_drm")[1].endswith("Invalid argument")
    agent.node.do("fault add driver-not-loaded --cure reboot")
    assert sh("modprobe nvidia")[1].endswith("No such device")
    assert steps(agent, "pci", "module") == [
        ("pci-remove", 1, "it is not draining"),
        ("module-load", "nvidia_drm", "another version of the driver is loaded"),
        ("module-load", "nvidia", "no such device"),
    ]


def test_writes_to_sysfs_that_fail_or_are_given_up(agent):
    with with_a_bus(agent) as sh:
        agent.start("--expose=pci", prefix=sh.prefix)
        try:
            assert sh(sh.pci("bind"))[0]
            with sh.begin(sh.pci("remove")) as waiting:
                eventually(lambda: "non-zero usage count" in agent.kernel_log.read_text())
                waiting.terminate()
            assert sh("nvidia-smi -pm 0")[0] == 0
            assert sh(sh.pci("unbind")) == (0, "")
            assert sh(sh.pci("unbind"))[0]
            assert sh(sh.pci("bind")) == (0, "")
        finally:
            agent.stop()
    assert agent.kernel_log.read_text().count("non-zero usage count") == 1
    assert steps(agent, "pci") == [
        ("pci-bind", 1, "it is bound already"),
        ("pci-remove", 1, "held by persistence mode"),
        ("pci-unbind", 1, None),
        ("pci-unbind", 1, "it is not bound"),
        ("pci-bind", 1, None),
    ]
