# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""What Decaf's action plugins share."""

from __future__ import annotations

import os

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..module_utils._host import Result, TaskError
from ._source import make_importable

make_importable()

from decaf_model.base.errors import DecafError, explain, some_of

__all__ = ["Action", "Result", "some_of"]

PLAIN_CONNECTIONS = ("ansible.plugins.connection.ssh", "ansible.plugins.connection.local")


class Action(ActionBase):
    argument_spec: dict[str, Result]

    def act(self, args: Result, task_vars: Result) -> Result:
        """Do the task with its checked arguments, and return its result."""
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: Result | None = None) -> Result:
        super().run(tmp, task_vars)
        args = self.validate_argument_spec(self.argument_spec)[1]
        try:
            return self.act(args, task_vars or {})
        except (DecafError, OSError) as error:
            return {"failed": True, "changed": False, "msg": explain(error)}
        except TaskError as error:
            return {"failed": True, "changed": False, "msg": str(error)}
        finally:
            if not self._task.async_val:
                self._remove_tmp_path(self._connection._shell.tmpdir)

    def connection_takes_input(self) -> bool:
        """Say whether a command of this task can get its data on standard input."""
        # Other connections keep to modules. Mitogen's, for one, has its own way to be quick.
        is_plain = type(self._connection).__module__ in PLAIN_CONNECTIONS
        return is_plain and bool(self._is_pipelining_enabled("new", bool(self._task.async_val)))

    def find(self, name: str, fix: str = "give a path on the controller") -> str:
        """Find a file or folder on the controller: where `copy` looks, else from the working one.

        The playbooks are in the collection, so nothing of the user's is beside them.
        """
        try:
            return str(self._find_needle("files", name))
        except AnsibleError:
            if os.path.exists(name):
                return os.path.abspath(name)
            raise TaskError(f"cannot find {name!r}; {fix}") from None

    def send(self, path: str, name: str) -> str:
        """Copy a file to the host for this task only, and return its path there."""
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        remote_path = str(self._connection._shell.join_path(folder, name))
        self._transfer_file(path, remote_path)
        self._fixup_perms2((folder, remote_path))
        return remote_path
