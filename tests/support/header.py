"""Read prototypes and types out of C headers."""

import re

from decaf_model.base import native
from support.tools import run


def preprocessed(header):
    return re.sub(r"\s+", " ", run("cc", "-E", "-P", header).stdout)


def exported():
    return run("nm", "-D", "--defined-only", "-j", native.path(native.LIBRARY)).stdout.split()


def prototypes(header):
    """Return each function's parameters, as (type, name). A renamed call has both its names."""
    declared = {}
    for name, text in re.findall(r"nvmlReturn_t (nvml\w+) ?\(([^)]*)\) ?;", preprocessed(header)):
        parameters = [re.fullmatch(r" ?(.*?) ?(\w+) ?", part).groups() for part in text.split(",")]
        declared[name] = [] if text.strip() == "void" else parameters
    renamed = re.findall(r"#define (nvml\w+) +(nvml\w+)", header.read_text())
    return {**{old: declared[new] for old, new in renamed if new in declared}, **declared}


def structs(header):
    """Return the members of each struct and union that has no other inside, by each of its names."""
    text = preprocessed(header)
    members_by_name = {}
    for body, names in re.findall(r"typedef (?:struct|union)[ \w]*\{([^{}]*)\} ?([^;]*);", text):
        members = re.findall(r"(\w+)(?:\[[^;,]*\])? ?[;,]", body)
        members_by_name.update(dict.fromkeys(re.findall(r"\w+", names), members))
    for known, alias in re.findall(r"typedef (\w+) (\w+);", text):
        if known in members_by_name:
            members_by_name[alias] = members_by_name[known]
    return members_by_name


def constants(header):
    bodies = " ".join(re.findall(r"enum \{([^}]*)\}", preprocessed(header)))
    return re.findall(r"\b(?:NVML_|nvml)\w+", bodies)
