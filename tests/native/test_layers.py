"""Which C files may use which, read from the includes and from the built objects."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from decaf_model.base import native
from support.tools import REPO, need, run

NATIVE = REPO / "native"


def needed_objects(folder):
    """Map each C file to those that define the symbols which its object needs."""
    definers, needs = {}, {}
    for source in (NATIVE / folder).rglob("*.c"):
        built = Path(native.FOLDER, "objects", source.relative_to(NATIVE)).with_suffix(".o")
        needs[source] = []
        for line in run(need("nm"), "--extern-only", "--portability", built).stdout.splitlines():
            symbol, kind = line.split()[:2]
            if kind == "U":
                needs[source].append(symbol)
            else:
                definers[symbol] = source
    graph = {}
    for source, symbols in needs.items():
        graph[source] = {definers[symbol] for symbol in symbols if symbol in definers}
    return graph


def included_headers(folder):
    """Map each C file and header to the files that it includes in quotes."""
    graph = {}
    for source in (NATIVE / folder).rglob("*.[ch]"):
        names = re.findall(r'#include "(.+)"', source.read_text())
        graph[source] = {(source.parent / name).resolve() for name in names}
    return graph


def used_modules(folder):
    """Join both graphs. A C file and the header of its name are one module."""
    modules = {}
    for graph in (needed_objects(folder), included_headers(folder)):
        assert any(graph.values())
        for source, used in graph.items():
            module = source.with_suffix("")
            others = {path.with_suffix("") for path in used} - {module}
            modules.setdefault(module, set()).update(others)
    return modules


@pytest.mark.parametrize("folder", ["nvml", "cuda"])
def test_no_module_of_a_library_is_in_a_cycle(folder):
    TopologicalSorter(used_modules(folder)).prepare()


def test_no_file_of_nvidia_smi_is_in_a_cycle():
    """Its two main headers declare many files' functions, so each graph is taken alone."""
    TopologicalSorter(needed_objects("smi")).prepare()
    TopologicalSorter(included_headers("smi")).prepare()


def test_the_core_never_uses_the_api():
    modules = used_modules("nvml")
    assert {module.parent.name for module in modules} == {"core", "api"}
    for module, used in modules.items():
        if module.parent.name == "core":
            assert [other for other in used if other.parent.name == "api"] == [], module


def test_each_sub_command_of_nvidia_smi_has_a_file_of_its_own():
    commands = re.findall(r'\{"[a-z0-9-]+", run_(\w+)\}', (NATIVE / "smi/main.c").read_text())
    assert len(commands) >= 8
    for command in commands:
        assert f"\nvoid run_{command}(" in (NATIVE / f"smi/{command}.c").read_text()
