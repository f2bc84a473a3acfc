"""Put off the imports that click makes for features which a command does not use.

They are a third of its import time. Any use of one, by anyone, loads the real module.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name == "__path__":  # `from MODULE import NAME` asks whether it is a package.
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(__import__(self.__name__), name)


def _when_called(module: str, name: str) -> Callable[..., object]:
    def call(*arguments: object) -> object:
        if isinstance(sys.modules.get(module), _Deferred):
            del sys.modules[module]
        return getattr(__import__(module), name)(*arguments)

    return call


def spare_click() -> None:
    """A class that click takes by name is the very one that the real module hands on from C."""
    for name, taken in {
        "inspect": {},
        "gettext": {name: _when_called("gettext", name) for name in ("gettext", "ngettext")},
        "datetime": {"datetime": __import__("_datetime").datetime},
        "threading": {"local": __import__("_thread")._local},
    }.items():
        vars(module := _Deferred(name)).update(taken)
        sys.modules.setdefault(name, module)
