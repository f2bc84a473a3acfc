# Copyright: The Decaf contributors
# SPDX-License-Identifier: Apache-2.0
"""Tell a misspelt variable of Decaf's from a variable of the user's own."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping

from ._playbooks import OWN_VARIABLES, ROLES

PREFIXES = ("decaf", *ROLES)
# Other people's roles have variables with the other prefixes, such as slurm_gres_config.
DISTINCTIVE_PREFIXES = ("decaf", "nvml_mock", "node_agent")
IDLE_WORDS = {"file", "path", "name", "id", "index", "url", "list"}
LEAST_SIMILARITY = 0.8


def split(name: str) -> tuple[str, str]:
    """Return a name's prefix, which is empty unless it is Decaf's, and the rest of it."""
    folded = name.lower().replace("-", "_")
    for prefix in PREFIXES:
        if folded.startswith(f"{prefix}_"):
            return prefix, folded.removeprefix(f"{prefix}_")
    return "", folded


def meant_by(name: str, valid_names: Iterable[str]) -> list[str]:
    """Return the valid names that this one may be a misspelling of, the most alike first."""
    matches = [valid for valid in sorted(valid_names) if _is_misspelling(name, valid)]
    return sorted(matches, key=lambda valid: -_similarity(name.lower(), valid))


def used_by_user(scopes: Iterable[Mapping[str, object]]) -> set[str]:
    """Return the names that another variable's template uses, or that the user lists as theirs."""
    names = set()
    for variables in scopes:
        for text in set(_texts_in(variables)):
            for expression in re.findall(r"(?s)\{[{%].*[%}]\}", text):
                names.update(re.findall(r"\w+", expression))
        for text in _texts_in(variables.get(OWN_VARIABLES)):
            names.update(re.findall(r"[\w-]+", text))
    return names


def is_registered(value: object) -> bool:
    """Say whether a variable holds the result of a task, which is nobody's input."""
    return isinstance(value, Mapping) and "changed" in value


def _is_misspelling(name: str, valid: str) -> bool:
    prefix, rest = split(name)
    valid_prefix, valid_rest = split(valid)
    if not prefix:  # dcaf_gpu
        start = rest.removesuffix(valid_rest)
        return start != rest and _is_typo(start.rstrip("_"), valid_prefix)
    if prefix != valid_prefix:  # decaf_profile
        return prefix == "decaf" and valid_prefix == "node_agent" and rest == valid_rest
    if _is_typo(rest, valid_rest):  # decaf_scorcard
        return True
    if prefix not in DISTINCTIVE_PREFIXES:
        return False
    # node_agent_gpus, or decaf_scorecard_file
    words = _words(rest) - IDLE_WORDS
    return bool(words) and words <= _words(valid_rest)


def _is_typo(text: str, valid: str) -> bool:
    return sorted(text) == sorted(valid) or _similarity(text, valid) >= LEAST_SIMILARITY


def _similarity(text: str, other: str) -> float:
    return difflib.SequenceMatcher(None, text, other).ratio()


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in text.split("_")}


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, dict) and not is_registered(value):
        for item in value.values():
            yield from _texts_in(item)
