"""Any text from an inventory comes out of a unit's environment, a shell or TOML as it went in."""

import tomlkit
from hypothesis import strategies as st

from decaf_agent.simulators.containerd import config
from support.generated import for_all
from support.tools import REPO, run

TEXT = st.text("\"'\\$`%#;=[]{}() \n\ta\u00e9", max_size=12)


def test_the_environment_file(tmp_path, monkeypatch):
    """systemd reads it as sh does. tests/lab/test_systemd.py has systemd itself read one."""
    monkeypatch.syspath_prepend(REPO)
    from plugins.module_utils._service import environment_file, read_environment

    @for_all(30, 1000, TEXT.map(lambda text: text.replace("\n", "").replace("\t", "")))
    def law(text):
        written = environment_file({"A": text, "B": "b"})
        assert read_environment(written) == {"A": text, "B": "b"}
        assert run("sh", "-c", f'{written}printf %s "$A$B"', cwd=tmp_path).stdout == f"{text}b"

    law()


def test_containerd_s_files():
    runtimes = {"default_runtime_name": "runc", "runtimes": {"runc": {}}}
    dump = {"plugins": {config.OLD_CRI: {"containerd": runtimes}}}

    @for_all(30, 1000, TEXT)
    def law(text):
        paths = config.Paths("/etc/config.toml", f"/etc/{text}/50-mokka.toml")
        main = config.MainFile("version = 2\n", paths, (1, 7))
        assert tomlkit.parse(main.with_import) == {"version": 2, "imports": [paths.drop_in]}
        drop_in = config.Goal(dump, f"/{text}").drop_in(main.version)
        nri = tomlkit.parse(drop_in)["plugins"][config.NRI]
        assert nri == {"disable": False, "socket_path": f"/{text}"}

    law()
