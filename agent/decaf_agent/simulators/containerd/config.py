"""Work out containerd's new files from what it says its config is. Nothing here changes the host.

How imports are matched, merged and migrated differs from release to release, so none of that is
copied here. `containerd config dump` gives the site's config, and then judges the new files.
"""

from __future__ import annotations

import os
from typing import NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from decaf_agent.core.hostroot import HostRoot
from decaf_model.base import files
from decaf_model.base.errors import DecafError
from decaf_model.base.tree import Tree, flatten, get, merge
from decaf_model.spec import toolkit_paths

OLD_CRI, NEW_CRI = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
NRI = "io.containerd.nri.v1.nri"
HANDLER = "nvidia"
RUNC_SHIM = "io.containerd.runc.v2"
HEADING = "# Written by Decaf's node-agent, which removes it when it stops.\n"
BOM = "\ufeff"
FIRST_WITH_CDI = (1, 7)


class ConfigTexts(NamedTuple):
    main: str
    drop_in: str


class Paths(NamedTuple):
    main: str
    drop_in: str


class Goal:
    """What containerd must dump once it has Decaf's file. `site` is its dump without that file."""

    def __init__(self, site: Tree, nri_socket: str) -> None:
        if {OLD_CRI, NEW_CRI} & set(site.get("disabled_plugins") or ()):
            raise DecafError("disabled_plugins in containerd's config has the CRI; take it out")
        self.site = site
        self._cri = NEW_CRI if NEW_CRI in site.get("plugins", {}) else OLD_CRI
        table = site.get("plugins", {}).get(self._cri)
        if not table:
            raise DecafError("this containerd was built without the CRI")
        default = _default_runtime(table)
        self.runc = _low_level_runtime(table, default)
        handler = merge(default, {"options": {"BinaryName": toolkit_paths.LAUNCHER}})
        cri: Tree = {
            "containerd": {"default_runtime_name": HANDLER, "runtimes": {HANDLER: handler}}
        }
        if "enable_cdi" in table:  # The newest containerd has no such switch.
            cri["enable_cdi"] = True
        self._changes = {self._cri: cri}
        if nri_socket:
            self._changes[NRI] = {"disable": False, "socket_path": nri_socket}
        self._target = merge(site["plugins"], self._changes)

    def differences(self, dump: Tree) -> list[str]:
        """Return the plugins' settings in which a dump is not what it must be."""
        target = flatten(self._target)
        actual = flatten(dump["plugins"])
        names = target.keys() | actual.keys()
        return sorted(name for name in names if target.get(name) != actual.get(name))

    def has_handler(self, dump: Tree) -> bool:
        """Return whether a dump has Decaf's handler at all."""
        path = f"containerd.runtimes.{HANDLER}.options.BinaryName"
        return bool(get(dump["plugins"].get(self._cri), path) == toolkit_paths.LAUNCHER)

    def drop_in(self, version: int) -> str:
        """Return a file with Decaf's changes alone, for a main file of that config version."""
        tables = dict(self._changes)
        if version == 2:
            tables[OLD_CRI] = tables.pop(self._cri)
        return _drop_in(version, tables)

    def whole_drop_in(self, version: int, dump: Tree) -> str:
        """Return a file with the whole table of each plugin that the short file has disturbed.

        Before containerd 2.1, an imported table replaces a plugin's.
        """
        tables = {}
        for name, table in self._target.items():
            if name in self._changes or dump["plugins"].get(name) != table:
                tables[name] = table
        return _drop_in(version, tables)


def _drop_in(version: int, tables: Tree) -> str:
    return HEADING + tomlkit.dumps({"version": version, "plugins": tables})


def _default_runtime(cri: Tree) -> Tree:
    """Return the table of the runtime that pods get now, which the new handler takes over."""
    name = get(cri, "containerd.default_runtime_name")
    runtime = (get(cri, "containerd.runtimes") or {}).get(name)
    if runtime is None:
        raise DecafError(f"containerd's default runtime, {name}, has no table; add one")
    shim = runtime.get("runtime_type") or RUNC_SHIM
    if "runc" not in shim:
        raise DecafError(
            f"containerd's default runtime, {name}, is of type {shim}, in which NVIDIA's runtime"
            f" cannot run; make one of type {RUNC_SHIM} the default, or ask for GPUs by CDI name"
        )
    return {**runtime, "runtime_type": shim}


def _low_level_runtime(cri: Tree, default: Tree) -> str:
    """Return the program that NVIDIA's runtime is to call, or nothing for the usual one."""
    program: str = get(default, "options.BinaryName", "")
    if _is_nvidia_runtime(program):  # The site has set it up already.
        program = get(cri, "containerd.runtimes.runc.options.BinaryName", "")
    return "" if _is_nvidia_runtime(program) else program


def _is_nvidia_runtime(program: str) -> bool:
    return os.path.basename(program).startswith(toolkit_paths.RUNTIME)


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


class MainFile:
    """The site's main file, or None if it has none. `release` is containerd's version."""

    def __init__(self, text: str | None, paths: Paths, release: tuple[int, ...]) -> None:
        if release < FIRST_WITH_CDI:
            number = ".".join(map(str, release))
            raise DecafError(f"CDI needs containerd 1.7, and this host has {number}; upgrade it")
        original = text or ""
        document = parse(original, paths.main)
        if not document:
            document["version"] = 2 if release < (2, 0) else 3
        version = document.unwrap().get("version")
        if not isinstance(version, int) or version < 2:
            raise DecafError(
                "needs `version = 2` or later; config version 1 cannot be extended", paths.main
            )
        self.version = version
        self.as_it_is = _text_like(original, document)
        if paths.drop_in not in _imports(document, paths.main):
            document.setdefault("imports", []).append(paths.drop_in)
        self.with_import = _text_like(original, document)


def _imports(document: tomlkit.TOMLDocument, path: str) -> list[str]:
    values = document.unwrap().get("imports", [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise DecafError("imports: expected a list of text", path)
    return values


def _text_like(original: str, document: tomlkit.TOMLDocument) -> str:
    """Return the document's text, with the original's line ends and byte order mark."""
    text = tomlkit.dumps(document)
    if "\r\n" in original:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return BOM + text if original.startswith(BOM) else text


def without_import(text: str, paths: Paths) -> str:
    """Return a main file without Decaf's import, for one that someone has edited since."""
    document = parse(text, paths.main)
    if paths.drop_in not in _imports(document, paths.main):
        return text
    document.setdefault("imports", []).remove(paths.drop_in)
    if not document["imports"]:
        del document["imports"]
    return _text_like(text, document)
