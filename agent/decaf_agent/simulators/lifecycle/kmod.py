"""lsmod, modinfo, modprobe and rmmod, for NVIDIA's modules. The words are kmod's."""

from __future__ import annotations

import getopt

from decaf_agent.core.desk import Call, packet
from decaf_agent.core.simulator import Context
from decaf_agent.simulators import exposure, modules
from decaf_agent.simulators.lifecycle import holders
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import CORE, NEEDS
from decaf_model.node.node import Node
from decaf_model.store import read_clock

NOT_PERMITTED = "Operation not permitted"
_MODPROBE = (
    "all remove remove-holders remove-dependencies first-time dry-run show show-depends quiet"
    " verbose force syslog use-blacklist ignore-install ignore-remove"
)
_FIELD_OF = {"a": "author", "d": "description", "l": "license", "n": "filename", "p": "parm"}


class Kmod:
    """One run of a command. `options` are those given, without their dashes."""

    def __init__(self, context: Context, call: Call, node: Node) -> None:
        self._context, self._call, self.node = context, call, node
        self._program = call.words[0]
        self._options: dict[str, str] = {}
        self._spelt: list[str] = []

    def run(self) -> Node:
        try:
            getattr(self, f"_{self._program}")()
        except getopt.GetoptError as error:
            self._call.complain(f"{self._program}: {error}, for the modules that Decaf simulates")
        return self.node

    def _parse(self, short: str, long: str) -> list[str]:
        """Return the arguments, or none if the line asks for the help or the version."""
        names = [*long.split(), "help", "version"]
        given, rest = getopt.gnu_getopt(self._call.words[1:], f"{short}hV", names)
        self._options = {option.lstrip("-"): value for option, value in given}
        self._spelt = [word for pair in given for word in pair if word]
        if self._has("h", "help", "V", "version"):
            question = "--help" if self._has("h", "help") else "--version"
            self._call.packets.append(packet("k", [self._program, question]))
            return []
        return rest

    @property
    def _is_dry_run(self) -> bool:
        return self._has("n", "dry-run", "show", "D", "show-depends")

    def _has(self, *options: str) -> bool:
        return not self._options.keys().isdisjoint(options)

    def _ours(self, name: str, *rest: str) -> str | None:
        """The module's name. Any other is left to the host's own command."""
        if (module := name.replace("-", "_")) in NEEDS:
            return module
        self._call.packets.append(packet("k", [self._program, *self._spelt, name, *rest]))
        return None

    def _use_count(self, module: str) -> int:
        return holders.use_counts(self.node, self._context.desk.opened)[module]

    def _lsmod(self) -> None:
        if self._call.words[1:]:
            self._call.complain("Usage: lsmod")
            return
        self._call.say("Module                  Size  Used by\n")
        own = modules.lines(self.node, self._context.desk.opened)
        for line in (own + exposure.real_modules(self._context.root)).splitlines():
            name, size, count, users = line.split()[:4]
            users = ",".join(x for x in users.split(",") if x not in ("", "-", "[permanent]"))
            self._call.say(f"{name:<19} {size:>8}  {count} {users}".rstrip() + "\n")

    def _modinfo(self) -> None:
        names = self._parse("adlnp0F:", f"{' '.join(_FIELD_OF.values())} null field=")
        chosen = [_FIELD_OF.get(x, value or x) for x, value in self._options.items()]
        wanted = [field.lower() for field in chosen if field not in ("0", "null")][-1:]
        end = "\0" if self._has("0", "null") else "\n"
        for module in filter(None, map(self._ours, names)):
            for field, value in modules.information(self.node, module).items():
                label = "" if wanted else f"{field}=" if end == "\0" else f"{field + ':':<16}"
                if wanted in ([], [field]):
                    self._call.say(f"{label}{value}{end}")

    def _rmmod(self) -> None:
        for module in filter(None, map(self._ours, self._parse("fsv", "force syslog verbose"))):
            if module not in self.node.modules:
                self._call.complain(f"rmmod: ERROR: Module {module} is not currently loaded")
            elif self._use_count(module):
                users = " ".join(lifecycle.dependents(self.node, module))
                self._refuse(module, f"ERROR: Module {module} is in use{users and ' by: '}{users}")
            else:
                self._unload(module)

    def _modprobe(self) -> None:
        names = self._parse("arnDqvfsbi", _MODPROBE)
        removes = self._has("r", "remove")
        parameters = [] if removes or self._has("a", "all") else names[1:]
        for name in names[: len(names) - len(parameters)]:
            if not (module := self._ours(name, *parameters)):
                continue
            if parameters:
                self._call.complain("modprobe: WARNING: Decaf's modules ignore parameters", 0)
            (self._probe_out if removes else self._probe_in)(module)
            if self._call.code:
                return

    def _probe_in(self, module: str) -> None:
        shows_all = self._has("D", "show-depends")
        unloaded = self.node._replace(driver_state=self.node.driver_state._replace(modules=()))
        missing = lifecycle.missing_for(unloaded if shows_all else self.node, module)
        failure = f"modprobe: ERROR: could not insert '{module}'"
        if not missing and self._has("first-time"):
            self._call.complain(f"{failure}: Module already in kernel")
        for each in missing:
            if shows_all or self._has("v", "verbose"):
                self._call.say(f"insmod {modules.file_of(each)} \n")
            if self._is_dry_run:
                continue
            if not self._call.may_change:
                self._call.complain(f"{failure}: {NOT_PERMITTED}")
                return
            if each != CORE and self.node.installed_version != self.node.driver_version:
                self._call.complain(f"{failure}: Invalid argument")
                return
            self.node = load(self._call, self.node, each)
            if not self.node.modules:  # A fault that needs more than a reload keeps it out.
                self._call.complain(f"{failure}: No such device")
                return

    def _probe_out(self, module: str) -> None:
        """It goes on to those beneath, as far as nothing else uses them."""
        if module not in self.node.modules:
            if self._has("first-time"):
                self._call.complain(f"modprobe: FATAL: Module {module} is not in kernel.")
            return
        if self._has("remove-holders", "remove-dependencies"):
            for user in lifecycle.dependents(self.node, module):
                self._probe_out(user)
            if self._call.code or module not in self.node.modules:
                return
        if self._use_count(module):
            self._refuse(module, f"FATAL: Module {module} is in use.")
            return
        below: str | None = module
        while below and not self._call.code and not self._use_count(below):
            if self._has("v", "verbose", "D", "show-depends"):
                self._call.say(f"rmmod {below}\n")
            if not self._is_dry_run:
                self._unload(below)
            below = NEEDS[below]

    def _refuse(self, module: str, words: str) -> None:
        self._call.complain(f"{self._program}: {words}")
        if self._call.may_change and not self._is_dry_run:
            self.node = self._call.note(self.node, "module-unload", target=module, refused="in use")

    def _unload(self, module: str) -> None:
        if not self._call.may_change:
            words = f"could not remove module {module}: {NOT_PERMITTED}"
            self._call.complain(f"{self._program}: ERROR: {words}")
            return
        noted = self._call.note(self.node, "module-unload", target=module)
        self.node = lifecycle.unload(noted, module)


def load(call: Call, node: Node, module: str) -> Node:
    node = lifecycle.load(call.note(node, "module-load", target=module), module, read_clock())
    if module == CORE and node.modules:
        call.records.append(modules.loading(node))
    return node


def load_on_demand(call: Call, node: Node) -> Node:
    """As nvidia-modprobe does for any user's client. The fault stands for that failing."""
    may_load = not node.modules and not node.symptoms.no_driver and call.is_on_the_host
    return load(call, node, CORE) if may_load else node
