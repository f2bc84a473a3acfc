"""Decaf's own declarations against the nvml.h in NVIDIA's go-nvml."""

import re
from pathlib import Path

import pynvml

from decaf_model.base import native
from support import header
from support.tools import REPO, run

OUR_HEADER = REPO / "native/include/nvml_types.h"


def evaluate(expressions, include, folder):
    """Return the value of each C expression, as a program with this header prints it."""
    lines = "".join(f'printf("%lld\\n", (long long)({text}));\n' for text in expressions)
    program = (
        f'#include <stddef.h>\n#include <stdio.h>\n#include "{include}"\nint main() {{{lines}}}'
    )
    run("cc", "-w", "-x", "c", "-", "-o", folder / "print", input=program)
    return dict(zip(expressions, run(folder / "print").stdout.split()))


def test_every_size_offset_and_constant(nvidia_header, tmp_path):
    expressions = header.constants(OUR_HEADER)
    for name, members in header.structs(OUR_HEADER).items():
        expressions.append(f"sizeof({name})")
        for member in members:
            expressions += [f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"]
    assert len(expressions) > 300
    assert evaluate(expressions, OUR_HEADER, tmp_path) == evaluate(
        expressions, nvidia_header, tmp_path
    )


def test_every_signature(nvidia_header, tmp_path):
    """Compiled against NVIDIA's prototypes, a function that differs is an error."""
    (tmp_path / "nvml_types.h").symlink_to(nvidia_header)
    includes = [
        f"-I{folder}" for folder in (tmp_path, OUR_HEADER.parent, f"{native.FOLDER}/include")
    ]
    sources = (REPO / "native/nvml").glob("*/*.c")
    run("cc", "-fsyntax-only", "-w", "-D_GNU_SOURCE", *includes, *sources)
    assert set(header.exported()) - set(header.prototypes(nvidia_header)) == {
        "nvmlDeviceGetUnrepairableMemoryFlag",
        "nvmlErrorString",
        "nvmlInternalGetExportTable",
    }


def test_every_function_of_the_header_and_of_nvidia_ml_py_is_exported(nvidia_header):
    bound = re.findall(r'GetFunctionPointer\("(\w+)"\)', Path(pynvml.__file__).read_text())
    assert len(bound) > 400
    # Driver 590 exports these two, which the header knows only as old names of other calls.
    assert sum("Blacklist" in name for name in header.prototypes(nvidia_header)) == 2
    assert {*header.prototypes(nvidia_header), *bound} - set(header.exported()) == set()


def test_each_unanswered_function_knows_its_arguments(nvidia_header):
    """They are defined by a letter an argument, which the compiler cannot check."""
    prototypes = header.prototypes(nvidia_header)
    letters = {"nvmlDevice_t": "d", "nvmlGpuInstance_t": "i"}
    listed = (REPO / "native/nvml/api/unanswered.def").read_text()
    calls = re.findall(r'CALL\((\w+), "(.*)"', listed)
    assert calls
    for name, shape in calls:
        expected = ""
        for kind, _ in prototypes[name]:
            expected += "*" if "*" in kind else letters.get(kind, "-")
        assert re.sub("[opzZ]", "*", shape) == expected, name
