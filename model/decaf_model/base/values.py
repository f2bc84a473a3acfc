"""`Value` is typing.NamedTuple, but for how long a class takes to make.

That one compiles a constructor and every annotation. For the model's thirty classes this is a
tenth of a ctl command's time, on every host of a fleet.
"""

from __future__ import annotations

from operator import itemgetter
from typing import TYPE_CHECKING

__all__ = ["Value"]

if TYPE_CHECKING:
    from typing import NamedTuple as Value
else:

    class _Fields(type):
        def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, object]) -> type:
            made = super().__new__(cls, name, bases, {**body, "__slots__": ()})
            made._fields = fields = tuple(made.__annotations__)
            made._places = {field: place for place, field in enumerate(fields)}
            made._defaults = tuple(body.get(field, _REQUIRED) for field in fields)
            made._required = sum(field not in body for field in fields)
            for place, field in enumerate(fields):
                setattr(made, field, property(itemgetter(place)))
            return made

    _REQUIRED = object()

    class Value(tuple, metaclass=_Fields):
        __annotations__ = {}

        def __new__(cls, *values: object, **named: object) -> Value:
            if len(values) == len(cls._fields) and not named:
                return tuple.__new__(cls, values)
            made = tuple.__new__(cls, values + cls._defaults[len(values) :])
            made = made._replace(**named) if named else made
            is_short = len(values) < cls._required and any(x is _REQUIRED for x in made)
            if is_short or len(made) > len(cls._fields):
                raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")
            return made

        def __getnewargs__(self) -> tuple[object, ...]:
            return tuple(self)

        def __repr__(self) -> str:
            return f"{type(self).__name__}({self._asdict()})"

        _make = classmethod(tuple.__new__)

        def _replace(self, **named: object) -> Value:
            values, places = list(self), self._places
            for field, value in named.items():
                values[places[field]] = value
            return tuple.__new__(type(self), values)

        def _asdict(self) -> dict[str, object]:
            return dict(zip(self._fields, self))
