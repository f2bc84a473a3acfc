# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Call the host's nvml-mock-ctl, which alone judges values."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any

from ._host import MOCK_ROOT, ManagedHost, Result, TaskError

NOT_INSTALLED = "Decaf is not installed on this host; run the playbook decaf.gpu.site first"


def is_installed(host: ManagedHost) -> bool:
    return os.path.exists(host.command("nvml-mock-ctl"))


def is_up(host: ManagedHost) -> bool:
    config = host.path(f"{MOCK_ROOT}/driver/config/config.yaml")
    return is_installed(host) and os.path.exists(config)


def call(module: Any, host: ManagedHost, *words: str, data: object = None) -> Result:
    if not is_installed(host):
        raise TaskError(NOT_INSTALLED)
    done = subprocess.run(
        [host.command("nvml-mock-ctl"), "--json", *words],
        input=json.dumps(data, ensure_ascii=False, default=str).encode(errors="replace"),
        # The root alone picks the node, whatever the session's variables say.
        env={key: value for key, value in os.environ.items() if not key.startswith("MOCK_NVML_")},
        capture_output=True,
        check=False,
    )
    try:
        answer: Result = json.loads(done.stdout)
    except ValueError:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TaskError(f"nvml-mock-ctl ended with {done.returncode}: {cause}") from None
    for warning in checked(answer).pop("warnings"):
        module.warn(warning)
    return answer


def checked(answer: Result) -> Result:
    if "error" in answer:
        about_a_file = answer["where"] and not answer["where"].startswith("standard input")
        raise TaskError(
            f"{answer['where']}: {answer['error']}" if about_a_file else answer["error"]
        )
    return answer


def with_diff(answer: Result) -> Result:
    return {**answer, "diff": {"before": answer["before"], "after": answer["after"]}}


def batch_of(changes: list[Result], *, exclusive: bool) -> Result:
    return {"version": 1, "exclusive": exclusive, "changes": changes}


def change(module: Any, host: ManagedHost, *words: str, data: object = None, adds: bool) -> Result:
    """Run a command that changes the node. `adds` is the guess for a host with no Decaf yet."""
    if module.check_mode and not is_installed(host):
        module.warn("Decaf is not installed on this host yet, so the values were not checked")
        return {"changed": adds}
    return with_diff(call(module, host, *words, *["--dry-run"] * module.check_mode, data=data))


def apply(
    module: Any,
    host: ManagedHost,
    changes: list[Result],
    *,
    exclusive: bool = False,
    definitions: list[Result] | None = None,
) -> Result:
    adds = any(x.get("state") != "absent" and x["command"] != "reset" for x in changes)
    batch = batch_of(changes, exclusive=exclusive)
    if definitions:
        batch["definitions"] = definitions
    return change(module, host, "apply-for-module", data=batch, adds=adds)


def gpu_flag(module: Any) -> str:
    return f"--gpu={','.join(module.params['gpu'])}"
