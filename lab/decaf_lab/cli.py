"""The command decaf-lab. It uses only the standard library, so it runs from the collection."""

from __future__ import annotations

import argparse
import json
import os
import sys
from pathlib import Path

from decaf_lab.lab import Lab, labs
from decaf_lab.shell import LabError


def _up(args: argparse.Namespace) -> None:
    lab = Lab(args.name, say=lambda line: print(line, file=sys.stderr, flush=True))
    packages = [x for given in args.packages for x in given.replace(",", " ").split()]
    changed = lab.up(args.hosts, as_vms=args.kind == "vm", packages=packages)
    if args.inventory:
        args.inventory.write_text(json.dumps(lab.inventory, indent=2))
    print("changed" if changed else "ok")


def _down(args: argparse.Namespace) -> None:
    print("changed" if Lab(args.name).down() else "ok")


def _running(name: str) -> Lab:
    if not (lab := Lab(name)).hosts:
        raise LabError(f"no lab {name} is up; start it with `decaf-lab up {name}`")
    return lab


def _ssh(args: argparse.Namespace) -> None:
    if args.host not in (lab := _running(args.name)).hosts:
        raise LabError(f"lab {args.name} has gpu-1 to {lab.hosts[-1]}, and no {args.host!r}")
    os.execvp("ssh", ["ssh", "-F", str(lab.ssh_config), "--", args.host, *args.command])


def _inventory(args: argparse.Namespace) -> None:
    print(json.dumps(_running(args.name).inventory, indent=2))


def _list(_: argparse.Namespace) -> None:
    print(f"{'NAME':22}{'HOSTS':7}{'KIND':11}{'STATE':12}PACKAGES")
    for lab in labs():
        made = lab.recipe or {}
        line = f"{lab.name:22}{len(lab.hosts):<7}{made.get('kind', '-'):11}{lab.state:12}"
        print(line + (",".join(made.get("packages", ())) or "-"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="decaf-lab", description="systemd hosts on this machine.")
    commands = parser.add_subparsers(required=True, dest="action")
    made = {}
    for name, action, about in (
        ("up", _up, "Boot the hosts gpu-1, gpu-2, ..., unless they are up already."),
        ("ssh", _ssh, "Open a shell on a host, or run a command there."),
        ("inventory", _inventory, "Print an inventory for Ansible."),
        ("list", _list, "Show the labs of this machine."),
        ("down", _down, "Remove a lab, or what a killed `up` has left of one."),
    ):
        made[name] = commands.add_parser(name, help=about, description=about)
        made[name].set_defaults(run=action)
        if name != "list":
            made[name].add_argument("name", help="The lab's name.")
    # For older scripts, both are also taken before the action, and by `down`.
    for own, is_first in ((parser, True), (made["up"], False), (made["down"], False)):
        for flag, kind, choices, default in (
            ("--hosts", int, None, 3),
            ("--kind", str, ["container", "vm"], "container"),
        ):
            own.add_argument(
                flag,
                type=kind,
                choices=choices,
                default=default if is_first else argparse.SUPPRESS,
                help=f"Default: {default}." if own is made["up"] else argparse.SUPPRESS,
            )
    made["up"].add_argument(
        "--packages", action="append", default=[], help="More Debian packages, with commas between."
    )
    made["up"].add_argument("--inventory", type=Path, help="Write one to this .json file.")
    made["ssh"].add_argument("host")
    made["ssh"].add_argument("command", nargs=argparse.REMAINDER)
    return parser


def main() -> None:
    args = _parser().parse_args()
    try:
        if os.geteuid():
            raise LabError("the lab needs root, to make namespaces and cgroups")
        args.run(args)
    except (LabError, OSError) as error:
        sys.exit(f"decaf-lab: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
