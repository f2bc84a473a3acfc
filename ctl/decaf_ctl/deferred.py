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
        __import__(self.__name__)
        return getattr(sys.modules[self.__name__], name)


def _when_called(module: str, name: str) -> Callable[..., object]:
    def call(*arguments: object, **options: object) -> object:
        if isinstance(sys.modules.get(module), _Deferred):
            del sys.modules[module]
        __import__(module)
        return getattr(sys.modules[module], name)(*arguments, **options)

    return call


def spare_click() -> None:
    """Import click. Of the names that it takes from these modules, the ctl uses only functions."""
    if "click" in sys.modules:
        return
    stand_ins = {
        "inspect": "",
        "gettext": "gettext ngettext",
        "datetime": "datetime",
        "threading": "",
        "click.termui": "clear confirm echo_via_pager edit getchar launch pause progressbar prompt"
        " secho style unstyle",
    }
    for name, taken in stand_ins.items():
        module = _Deferred(name)
        vars(module).update({each: _when_called(name, each) for each in taken.split()})
        if name == "threading":  # The very class that the real module hands on from C.
            vars(module)["local"] = __import__("_thread")._local
        sys.modules.setdefault(name, module)
    __import__("click")
    for name in stand_ins:
        if isinstance(sys.modules.get(name), _Deferred):
            del sys.modules[name]
