"""The base of the objects that the library keeps in a kernel's variables."""

from __future__ import annotations

from typing import Any, TypeVar

_Native = TypeVar("_Native", bound="Native")


class Native:
    """Copying one copies its attributes, as C++ copies members."""

    __slots__ = ()  # so that a `msgspec.Struct` can be one

    def clone(self: _Native) -> _Native:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def assign(self, other: Any) -> None:
        self.__dict__.update(other.clone().__dict__)

    def declared_at(self, home: object) -> None:
        """`home` stands for the declaration of the variable that holds it."""
