"""A fleet's journals as one JSON document, and as a page that shows that document."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import string
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

VERSION = 1
PAGE = Path(__file__).parent
SCRIPTS = ("parts.js", "score.js", "page.js")
Result = dict[str, Any]


def _host(name: str, found: Mapping[str, Any]) -> Result:
    if "faults" not in found:
        problem = "unreachable" if found.get("unreachable") else found.get("msg", "no answer")
        return {"host": name, "problem": problem, "complete": False, "gpus": []}
    return {"host": name, "problem": None, "complete": found["complete"], "gpus": found["gpus"]}


def gathered(hosts: Mapping[str, Mapping[str, Any]], title: str) -> Result:
    faults = [{"host": name, **x} for name, found in hosts.items() for x in found.get("faults", ())]
    now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    return {
        "version": VERSION,
        "title": title,
        "made": now.replace("+00:00", "Z"),
        "hosts": [_host(name, hosts[name]) for name in sorted(hosts)],
        "faults": sorted(faults, key=lambda fault: (fault["start"] or "", fault["host"])),
    }


def write(folder: Path, texts: Mapping[str, str], *, dry_run: bool) -> list[str]:
    """No file is replaced until all are written."""
    folder = folder.absolute()
    if not dry_run:
        folder.mkdir(parents=True, exist_ok=True)
        partial = {name: folder / f".{name}.partial" for name in texts}
        try:
            for name, text in texts.items():
                partial[name].write_text(text, encoding="utf-8")
            for name in texts:
                os.replace(partial[name], folder / name)
        finally:
            for path in partial.values():
                path.unlink(missing_ok=True)
    return [str(folder / name) for name in texts]


def as_json(report: Result) -> str:
    return json.dumps(report, indent=1) + "\n"


def as_page(report: Result) -> str:
    """Users' text is only in the data, which the script shows as text. The page's policy lets no
    other script run, and nothing be fetched.
    """
    parts = {kind: (PAGE / f"page.{kind}").read_text("utf-8") for kind in ("html", "css")}
    parts["js"] = "".join((PAGE / name).read_text("utf-8") for name in SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(parts["js"].encode()).digest()).decode()
    data = json.dumps(report, separators=(",", ":"), check_circular=False).replace("<", "\\u003c")
    return string.Template(parts["html"]).substitute(parts, digest=digest, data=data)
