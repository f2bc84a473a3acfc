"""python -m decaf_lab up|down NAME"""

from __future__ import annotations

import argparse
import sys

from decaf_lab.lab import Lab
from decaf_lab.shell import LabError


def main() -> None:
    parser = argparse.ArgumentParser(prog="decaf_lab", description="Start or stop a lab.")
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("name")
    parser.add_argument("--hosts", type=int, default=3)
    parser.add_argument("--kind", choices=["container", "vm"], default="container")
    args = parser.parse_args()
    try:
        lab = Lab(args.name)
        changed = (
            lab.up(args.hosts, as_vms=args.kind == "vm") if args.action == "up" else lab.down()
        )
    except LabError as error:
        sys.exit(f"decaf_lab: {error}")
    print("changed" if changed else "ok")


if __name__ == "__main__":
    main()
