"""Read prototypes and types out of C headers."""

import re

from decaf_model.base import native
from support.tools import run


def preprocessed(header):
    return re.sub(r"\s+", " ", run("cc", "-E", "-P", header).stdout)


def exported():
    return run("nm", "-D", "--defined-only", "-j", native.path(native.LIBRARY)).stdout.split()


def prototypes(header):
    """Each function's parameters, as (type, name). A call that was renamed has both its names."""
    found = {}
    for name, text in re.findall(r"nvmlReturn_t (nvml\w+) ?\(([^)]*)\) ?;", preprocessed(header)):
        parameters = [re.fullmatch(r" ?(.*?) ?(\w+) ?", part).groups() for part in text.split(",")]
        found[name] = [] if text.strip() == "void" else parameters
    renamed = re.findall(r"#define (nvml\w+) +(nvml\w+)", header.read_text())
    return {**{old: found[new] for old, new in renamed if new in found}, **found}


def structs(header):
    """The members of each struct and union that has no other inside it, by each of its names."""
    text, found = preprocessed(header), {}
    for body, names in re.findall(r"typedef (?:struct|union)[ \w]*\{([^{}]*)\} ?([^;]*);", text):
        members = re.findall(r"(\w+)(?:\[[^;,]*\])? ?[;,]", body)
        found.update(dict.fromkeys(re.findall(r"\w+", names), members))
    for known, alias in re.findall(r"typedef (\w+) (\w+);", text):
        if known in found:
            found[alias] = found[known]
    return found


def constants(header):
    bodies = " ".join(re.findall(r"enum \{([^}]*)\}", preprocessed(header)))
    return re.findall(r"\b(?:NVML_|nvml)\w+", bodies)
