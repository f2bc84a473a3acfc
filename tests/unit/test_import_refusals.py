"""An import keeps the ill health that a capture shows, or fails."""

import pytest

from support.node import ctl

UNKNOWN_SLICE = """<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices><mig_device>
<gpu_instance_id>1</gpu_instance_id></mig_device></mig_devices>"""


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("<gpu_recovery_action>Call Support</gpu_recovery_action>", "recovery_action"),
        ("<remapped_rows><remapped_row_unc>1,024</remapped_row_unc></remapped_rows>", "1,024"),
        ("<fabric><state>Stuck</state></fabric>", "fabric.state"),
        (UNKNOWN_SLICE, "MIG instances"),
    ],
)
def test_what_cannot_be_kept_is_named(tmp_path, body, named):
    capture = tmp_path / "node.xml"
    capture.write_text(
        '<nvidia_smi_log><gpu id="00000000:3B:00.0"><product_name>Card</product_name>'
        f"<product_architecture>Turing</product_architecture>{body}</gpu></nvidia_smi_log>"
    )
    outcome = ctl("profile", "import", capture)
    assert outcome.code != 0
    assert outcome.out == ""
    error = outcome.err.splitlines()[-1]
    assert named in error
    assert "node.xml" in error


@pytest.mark.parametrize("line", ["-q", "-q -x"])
def test_a_gpu_that_the_fabric_has_refused_is_imported_as_one(node, tmp_path, line):
    node.load(gpus=1).do("fault add --gpu 0 fabric-refused")
    capture = tmp_path / "capture"
    capture.write_text(node.smi(*line.split()).stdout)
    node.config.write_text(ctl("profile", "import", capture).out)
    node.do("reset")
    assert node.query("fabric.state,fabric.status") == "Completed, Insufficient Resources"
