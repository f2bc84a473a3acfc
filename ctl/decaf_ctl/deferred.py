"""Put off the imports that click makes for features which a command does not use.

They are a third of its import time. Any use of one, by anyone, loads the real module.
"""

from __future__ import annotations

import sys
from types import ModuleType


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name == "__path__":  # `from MODULE import NAME` asks whether it is a package.
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(__import__(self.__name__), name)


def spare_click() -> None:
    """What click takes by name is the very object that the real module would hand on from C."""
    for name, taken in {
        "inspect": {},
        "datetime": {"datetime": __import__("_datetime").datetime},
        "threading": {"local": __import__("_thread")._local},
    }.items():
        vars(module := _Deferred(name)).update(taken)
        sys.modules.setdefault(name, module)
