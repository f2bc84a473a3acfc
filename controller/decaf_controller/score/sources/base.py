"""What a source of alerts is, and which there are."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

from decaf_controller.score.alerts import OPEN, Alert
from decaf_controller.score.scorecard import Scorecard
from decaf_model.base.errors import DecafError

FindFile = Callable[[str], str]  # From a name that the user gave to a path on the controller.


class SourceOption(NamedTuple):
    """An option of module `score`, and the variable that sets it in the playbook."""

    name: str
    variable: str
    help: str
    default: str | None = None
    is_secret: bool = False


class Reading(NamedTuple):
    """`origin` tells people where the alerts are from. The source had no data after `until`."""

    origin: str
    alerts: list[Alert]
    until: float = OPEN


class Source:
    """A subclass is registered by being defined. Giving the first of its `options` selects it."""

    options: ClassVar[tuple[SourceOption, ...]]

    def __init__(self, values: Mapping[str, str], card: Scorecard, find_file: FindFile) -> None:
        """`values` has each of its options by name, and is empty text for one that is not set."""
        self.values = values
        self.card = card
        self.find_file = find_file

    def read(self, start: float, end: float) -> Reading:
        """Return the alerts that fired in that time, and any others. Both are the controller's."""
        raise NotImplementedError


@functools.cache
def all_sources() -> list[type[Source]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return sorted(Source.__subclasses__(), key=lambda source: source.options[0].name)


def all_options() -> list[SourceOption]:
    return [option for source in all_sources() for option in source.options]


def select(values: Mapping[str, object], card: Scorecard, find_file: FindFile) -> Source:
    """Return the one source that these values of options ask for."""
    sources = all_sources()
    selected = [source for source in sources if values.get(source.options[0].name)]
    if len(selected) != 1:
        variables = " or ".join(source.options[0].variable for source in sources)
        raise DecafError(f"give one source of alerts: {variables}")
    texts = {
        option.name: str(values.get(option.name) or option.default or "")
        for option in selected[0].options
    }
    return selected[0](texts, card, find_file)
