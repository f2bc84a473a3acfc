"""modprobe: load a module with those that it needs, or unload them."""

from __future__ import annotations

from decaf_agent.commands.kmod_base import NOT_PERMITTED, ModuleCommand
from decaf_agent.driver import kernel_modules
from decaf_model.changes import lifecycle
from decaf_model.node.lifecycle import CORE, NEEDS
from decaf_model.node.node import Node


class Modprobe(ModuleCommand):
    names = ("modprobe",)
    needs_root = True
    changes_node = True
    needs_holders = True
    short_options = "arnDqvfsbi"
    long_options = (
        "all",
        "remove",
        "remove-holders",
        "remove-dependencies",
        "first-time",
        "dry-run",
        "show",
        "show-depends",
        "quiet",
        "verbose",
        "force",
        "syslog",
        "use-blacklist",
        "ignore-install",
        "ignore-remove",
    )

    def parse(self, arguments: list[str]) -> None:
        super().parse(arguments)
        self._removes = self.has("-r", "--remove")
        self._removes_users = self.has("--remove-holders", "--remove-dependencies")
        self._must_be_first = self.has("--first-time")
        self._shows_depends = self.has("-D", "--show-depends")
        self._is_verbose = self._shows_depends or self.has("-v", "--verbose")
        self._is_dry_run = self._shows_depends or self.has("-n", "--dry-run", "--show")
        if self._is_dry_run:
            self.changes_node = False
        self._parameters: list[str] = []
        if not self._removes and not self.has("-a", "--all"):
            self._parameters = self.operands[1:]
            del self.operands[1:]

    def run(self, node: Node) -> Node:
        for operand in self.operands:
            module = self.simulated_module(operand, *self._parameters)
            if not module:
                continue
            if self._parameters:
                self.request.stderr("modprobe: WARNING: Decaf's modules ignore parameters\n")
            node = self._remove(node, module) if self._removes else self._insert(node, module)
            if self.request.exit_code:
                break
        return node

    def _insert(self, node: Node, module: str) -> Node:
        """Load a module, after those that it needs."""
        failure = f"modprobe: ERROR: could not insert '{module}'"
        missing = self._missing_for(node, module)
        if not missing and self._must_be_first:
            self.request.fail(f"{failure}: Module already in kernel")
        for needed in missing:
            if self._is_verbose:
                self.request.stdout(f"insmod {kernel_modules.file_of(needed)} \n")
            if self._is_dry_run:
                continue
            if not self.request.is_privileged:
                self.request.fail(f"{failure}: {NOT_PERMITTED}")
                return node
            if needed != CORE and node.installed_version != node.driver_version:
                cause = "another version of the driver is loaded"
                line = f"{failure}: Invalid argument"
                return self.refuse(node, "module-load", needed, cause, line)
            node = kernel_modules.load(self.request, node, needed)
            if needed not in node.modules:
                self.request.fail(f"{failure}: No such device")
                return node
        return node

    def _missing_for(self, node: Node, module: str) -> list[str]:
        if self._shows_depends:  # It lists the loaded ones too.
            node = node._replace(driver_state=node.driver_state._replace(modules=()))
        return lifecycle.missing_for(node, module)

    def _remove(self, node: Node, module: str) -> Node:
        """Unload a module, and then those that it needed, as far as nothing else uses them."""
        if module not in node.modules:
            if self._must_be_first:
                self.request.fail(f"modprobe: FATAL: Module {module} is not in kernel.")
            return node
        if self._removes_users:
            for user in lifecycle.dependents(node, module):
                node = self._remove(node, user)
            if self.request.exit_code or module not in node.modules:
                return node
        if self.use_count(node, module):
            line = f"modprobe: FATAL: Module {module} is in use."
            return self.refuse(node, "module-unload", module, "in use", line)
        unused: str | None = module
        while unused and not self.request.exit_code and not self.use_count(node, unused):
            if self._is_verbose:
                self.request.stdout(f"rmmod {unused}\n")
            if not self._is_dry_run:
                node = self.unload(node, unused)
            unused = NEEDS[unused]
        return node
