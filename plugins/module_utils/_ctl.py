# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Call the host's nvml-mock-ctl, which alone judges values."""

from __future__ import annotations

import json
import os
import subprocess

from ._host import MOCK_ROOT, ManagedHost, Result, Task, TaskError, last_line

NOT_INSTALLED = "Decaf is not installed on this host; run the playbook decaf.gpu.site first"


def is_installed(host: ManagedHost) -> bool:
    return os.path.exists(host.command("nvml-mock-ctl"))


def is_up(host: ManagedHost) -> bool:
    config = host.path(f"{MOCK_ROOT}/driver/config/config.yaml")
    return is_installed(host) and os.path.exists(config)


def call(task: Task, host: ManagedHost, *words: str, data: object = None) -> Result:
    """Run the ctl with `data` as its input, pass on its warnings, and return its answer."""
    if not is_installed(host):
        raise TaskError(NOT_INSTALLED)
    process = subprocess.run(
        [host.command("nvml-mock-ctl"), "--json", *words],
        input=json.dumps(data, ensure_ascii=False, default=str).encode(errors="replace"),
        # The root alone picks the node, whatever the session's variables say.
        env={key: value for key, value in os.environ.items() if not key.startswith("MOCK_NVML_")},
        capture_output=True,
        check=False,
    )
    try:
        answer: Result = json.loads(process.stdout)
    except ValueError:
        cause = last_line(process.stderr.decode(errors="replace"))
        raise TaskError(f"nvml-mock-ctl ended with {process.returncode}: {cause}") from None
    raise_for_error(answer)
    for warning in answer.pop("warnings"):
        task.warn(warning)
    return answer


def raise_for_error(answer: Result) -> None:
    """Fail with the ctl's error, if its answer is one."""
    if "error" not in answer:
        return
    if answer["where"] and not answer["where"].startswith("standard input"):
        raise TaskError(f"{answer['where']}: {answer['error']}")
    raise TaskError(answer["error"])


def with_diff(answer: Result) -> Result:
    return {**answer, "diff": {"before": answer["before"], "after": answer["after"]}}


def batch_of(changes: list[Result], *, exclusive: bool) -> Result:
    return {"version": 1, "exclusive": exclusive, "changes": changes}


def change(task: Task, host: ManagedHost, *words: str, data: object = None, adds: bool) -> Result:
    """Run a command that changes the node. `adds` is the guess for a host with no Decaf yet."""
    if task.check_mode and not is_installed(host):
        task.warn("Decaf is not installed on this host yet, so the values were not checked")
        return {"changed": adds}
    if task.check_mode:
        words += ("--dry-run",)
    return with_diff(call(task, host, *words, data=data))


def apply(
    task: Task,
    host: ManagedHost,
    changes: list[Result],
    *,
    exclusive: bool = False,
    definitions: list[Result] | None = None,
) -> Result:
    """Apply a list of changes to the node as one."""
    adds = any(map(_adds_something, changes))
    batch = batch_of(changes, exclusive=exclusive)
    if definitions:
        batch["definitions"] = definitions
    return change(task, host, "apply-for-module", data=batch, adds=adds)


def _adds_something(request: Result) -> bool:
    return request.get("state") != "absent" and request["command"] != "reset"


def gpu_flag(task: Task) -> str:
    return f"--gpu={','.join(task.params['gpu'])}"
