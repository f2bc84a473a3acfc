"""What the schedulers' roles write, on a node in a folder."""

import os

from support.tools import run


def test_files_are_written_checked_and_put_back(fleet, tmp_path):
    root = tmp_path / "one"
    plugin = tmp_path / "their-plugin"
    gres = root / "etc/slurm/gres.conf"
    gres.parent.mkdir(parents=True)
    shared = root / "etc/shared.conf"
    shared.write_bytes(b"the site's own\r\n")
    shared.chmod(0o640)
    os.setxattr(shared, "user.label", b"theirs")
    if os.geteuid() == 0:
        os.chown(shared, 64030, 64030)
    gres.symlink_to("../shared.conf")

    def metadata():
        stat = gres.stat()
        return gres.readlink(), stat.st_uid, stat.st_mode, os.getxattr(gres, "user.label")

    before = metadata()
    plugin.write_text("#!/bin/sh\necho theirs\n")
    fleet.variables.update(
        decaf_slurm=True, decaf_nomad=True, slurm_gres_type="h100", node_agent_gpu_count=2
    )
    fleet.play("site", "--check")
    assert gres.read_text() == "the site's own\n"
    fleet.play("site", nomad_gpu_plugin=plugin.name)
    assert gres.read_text().endswith(
        "\nName=gpu Type=h100 File=/dev/nvidia1 Flags=nvidia_gpu_env\n"
    )
    assert metadata() == before
    assert run(root / "opt/nomad/data/plugins/nomad-device-nvidia").stdout == "theirs\n"
    results = fleet.play("site", nomad_gpu_plugin=plugin.name, node_agent_gpu_count=1)
    assert [
        result["changed"]
        for result in results
        if result["task"] == "Converge the plugin and its config"
    ] == [True]
    assert "takes UUIDs" in fleet.refusal("site", nomad_gpu_ignored_gpu_ids=['a"${b}'])
    assert fleet.changes("site", decaf_slurm=False, decaf_nomad=False) == {"one"}
    assert (gres.read_bytes(), (root / "opt/nomad").exists()) == (b"the site's own\r\n", False)
    assert metadata() == before
