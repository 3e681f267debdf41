"""Provide `typing.NamedTuple` at a tenth of the cost for each class.

The standard one compiles a constructor and checks every annotation whenever a class is defined. A short run defines a
hundred, which made that a tenth of its time. Type checkers see the standard one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = ["NamedTuple"]

if TYPE_CHECKING:
    from typing import NamedTuple
else:
    from collections import _tuplegetter  # as in the standard one; a property takes three times as long

    class _WithFields(type):
        def __new__(cls, name, bases, namespace):
            fields = tuple(namespace.get("__annotations__", ()))
            defaults = {field: namespace[field] for field in fields if field in namespace}
            namespace |= {field: _tuplegetter(index, None) for index, field in enumerate(fields)}
            namespace |= {"__slots__": (), "__match_args__": fields, "_fields": fields, "_field_defaults": defaults}
            namespace |= {"_required": len(fields) - len(defaults), "_default_values": tuple(defaults.values())}
            return super().__new__(cls, name, bases, namespace)

    class NamedTuple(tuple, metaclass=_WithFields):
        """A tuple whose fields are the annotations of its subclass."""

        def __new__(cls, *values, **named):
            """Build the tuple from values by position and by name, and from the defaults."""
            if not named and cls._required <= len(values) <= len(cls._fields):
                values += cls._default_values[len(values) - cls._required :]
            else:
                rest, known = cls._fields[len(values) :], cls._field_defaults | named
                values += tuple([known[field] for field in rest if field in known])
                if len(values) != len(cls._fields) or named.keys() - rest:
                    raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")
            return tuple.__new__(cls, values)

        def __getnewargs__(self):
            return tuple(self)

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self._asdict().items())})"

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def _replace(self, **changes):
            replaced = tuple.__new__(type(self), map(changes.pop, self._fields, self))
            if changes:
                raise TypeError(f"{type(self).__name__} takes {', '.join(self._fields)}")
            return replaced
