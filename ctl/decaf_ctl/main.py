"""Where nvml-mock-ctl starts. Imports are most of a command's time, so this keeps them few."""

from __future__ import annotations

import gc
import os
import sys

# What Decaf's modules run, on every host of a fleet. It needs no parser of command lines.
OF_A_MODULE = ["--json", "apply-for-module"]
PLAIN_STATUS = (["status"], ["--json", "status"], ["status", "--json"])


def _apply_for_a_module(*, dry_run: bool) -> int:
    import json

    from decaf_ctl.node import NodeFolder
    from decaf_model.base import document, files
    from decaf_model.base.errors import DecafError, explain, one_line
    from decaf_model.changes.batch import Batch

    warnings: list[str] = []
    try:
        data = sys.stdin.buffer.read(files.MAX_BYTES + 1)
        document.require_within_limit(data, "")
        item = document.wrap(json.loads(data, parse_float=str))
        outcome = NodeFolder(None, None, warnings.append).change(Batch.read(item), dry_run=dry_run)
    except (DecafError, OSError, json.JSONDecodeError) as error:
        print(json.dumps({"error": explain(error), "where": ""}))
        return 1
    distinct_warnings = list(dict.fromkeys(map(one_line, warnings)))
    print(json.dumps({**outcome.to_json(), "warnings": distinct_warnings}))
    return 0


def run(words: list[str]) -> int:
    """Run a command line, and return its exit code."""
    from decaf_ctl import shortcut
    from decaf_ctl.session import COMPLETE, Session
    from decaf_model.base.errors import DecafError, describe

    session = Session()
    change = None if COMPLETE in os.environ else shortcut.read(words, session)
    if not change and words not in PLAIN_STATUS:
        from decaf_ctl import cli

        return cli.run(words)
    try:
        if change:
            syntax, values = change
            session.change(syntax.batch(values, session.warn))
        else:
            from decaf_ctl import status

            session.json = "--json" in words
            status.show(session, ["all"])
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the last flush.
    except DecafError as error:
        session.fail(error)
    except OSError as error:
        session.fail(DecafError(describe(error)))
    else:
        return 0
    return 1


def main() -> None:
    gc.disable()
    words = sys.argv[1:]
    if words in (OF_A_MODULE, [*OF_A_MODULE, "--dry-run"]):
        code = _apply_for_a_module(dry_run=words != OF_A_MODULE)
    else:
        code = run(words)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # Taking the interpreter down would free what is about to go anyway.
