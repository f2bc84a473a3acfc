"""Work out containerd's new files from its present ones. Nothing here changes the host."""

from __future__ import annotations

import fnmatch
import glob
import os
from collections.abc import Iterator
from typing import NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from decaf_agent.core.hostroot import HostRoot
from decaf_agent.simulators.containerd import toolkit
from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, get, merge

OLD_CRI, NEW_CRI = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
NRI = "io.containerd.nri.v1.nri"
HANDLER = "nvidia"
RUNC = {"runtime_type": "io.containerd.runc.v2"}
HEADING = "# Written by Decaf's node-agent, which removes it when it stops.\n"
BOM = "\ufeff"
FIRST_WITH_CDI, FIRST_TO_MERGE = (1, 7), (2, 1)
MAX_FILES = 256


class Plan(NamedTuple):
    main: str
    drop_in: str
    runc: str


class Paths(NamedTuple):
    main: str
    drop_in: str


def read(root: HostRoot, path: str) -> str | None:
    data = files.read_optional(root.path(path))
    if data and len(data) > files.MAX_BYTES:
        raise DecafError("the file is larger than the limit of 4 MiB", path)
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        raise DecafError("containerd reads only UTF-8; save it so", path) from None


def parse(text: str, path: str) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(text.removeprefix(BOM))
    except (TOMLKitError, RecursionError) as error:
        raise DecafError(f"not valid TOML: {error}; correct it", path) from None


def plan(
    root: HostRoot, paths: Paths, original: str | None, release: tuple[int, ...], nri: str
) -> Plan:
    """`original` is the main file without Decaf's import, and `release` is containerd's version."""
    if release < FIRST_WITH_CDI:
        found = ".".join(map(str, release))
        raise DecafError(f"CDI needs containerd 1.7, and this host has {found}; upgrade it")
    document = parse(original or "", paths.main)
    if not document:
        document["version"] = 2 if release < (2, 0) else 3
    main = document.unwrap()
    version = main.get("version")
    if not isinstance(version, int) or version < 2:
        raise DecafError(
            "needs `version = 2` or later; config version 1 cannot be extended", paths.main
        )
    if {OLD_CRI, NEW_CRI} & set(_texts(main, "disabled_plugins", paths.main)):
        raise DecafError("disabled_plugins has the CRI; take it out", paths.main)
    # From 2.2 on the default config lists conf.d, but only the imports of a file are followed.
    if not any(fnmatch.fnmatch(paths.drop_in, x) for x in _imports(main, paths.main)):
        document.setdefault("imports", []).append(paths.drop_in)

    merges = release >= FIRST_TO_MERGE
    plugins: Tree = {}
    for layer in _layers(root, paths, main):
        plugins = merge(plugins, layer) if merges else {**plugins, **layer}
    own, runc = _own_tables(plugins, OLD_CRI if version == 2 else NEW_CRI, nri)
    if not merges:  # An imported table replaces a plugin's whole table, so carry that along.
        own = {name: merge(plugins.get(name, {}), table) for name, table in own.items()}
    drop_in = HEADING + tomlkit.dumps({"version": version, "plugins": own})
    return Plan(_dump(document, original or ""), drop_in, runc)


def _own_tables(plugins: Tree, cri: str, nri: str) -> tuple[Tree, str]:
    runc = merge(RUNC, get(plugins.get(cri), "containerd.runtimes.runc", {}))
    handler = merge(runc, {"options": {"BinaryName": toolkit.LAUNCHER}})
    # Naming one runtime drops the built-in runc, so that is named too.
    runtimes = {"default_runtime_name": HANDLER, "runtimes": {"runc": runc, HANDLER: handler}}
    tables: Tree = {cri: {"enable_cdi": True, "containerd": runtimes}}
    if nri:
        tables[NRI] = {"disable": False, "socket_path": nri}
    return tables, get(runc, "options.BinaryName", "")


def _layers(root: HostRoot, paths: Paths, main: Tree) -> Iterator[Tree]:
    """The `plugins` table of each file but Decaf's, in the order that containerd loads them."""
    queue, seen = [(paths.main, main)], set(paths)
    while queue:
        path, table = queue.pop(0)
        plugins = table.get("plugins", {})
        if not isinstance(plugins, dict) or not all(isinstance(x, dict) for x in plugins.values()):
            raise DecafError("plugins: expected a table for each plugin", path)
        yield plugins
        for pattern in _imports(table, path):
            for found in sorted(glob.glob(glob.escape(root.folder) + pattern)):
                if (name := found.removeprefix(root.folder)) not in seen:
                    seen.add(name)
                    queue.append((name, parse(read(root, name) or "", name).unwrap()))
            if len(seen) > MAX_FILES:
                raise DecafError(f"imports more than the limit of {MAX_FILES} files", paths.main)


def _texts(table: Tree, key: str, path: str) -> list[str]:
    values = table.get(key, [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise DecafError(f"{key}: expected a list of text", path)
    return values


def _imports(table: Tree, path: str) -> list[str]:
    folder = os.path.dirname(path)
    return [os.path.normpath(os.path.join(folder, x)) for x in _texts(table, "imports", path)]


def _dump(document: tomlkit.TOMLDocument, like: str) -> str:
    text = tomlkit.dumps(document)
    if "\r\n" in like:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return BOM * like.startswith(BOM) + text


def without_import(text: str, paths: Paths) -> str:
    """For a main file that someone has edited since Decaf did."""
    document = parse(text, paths.main)
    if paths.drop_in not in _texts(document.unwrap(), "imports", paths.main):
        return text
    document.setdefault("imports", []).remove(paths.drop_in)
    if not document["imports"]:
        del document["imports"]
    return _dump(document, text)


def default_handler(dump: str) -> object:
    plugins = parse(dump, "containerd config dump").unwrap().get("plugins", {})
    return get(plugins.get(NEW_CRI) or plugins.get(OLD_CRI), "containerd.default_runtime_name")
