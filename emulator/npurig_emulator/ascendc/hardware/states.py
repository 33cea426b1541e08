"""State that library modules keep on a core, or on a whole launch."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

_State = TypeVar("_State")


class _States(dict[type[Any], Any]):
    def __missing__(self, kind: type[Any]) -> Any:
        made = self[kind] = kind()
        return made


class _Lookup(Protocol):
    def __call__(self, kind: type[_State], /) -> _State: ...


class HoldsStates:
    def __init__(self) -> None:
        self._states = _States()
        self.state: _Lookup = self._states.__getitem__
        """The holder's one instance of a class, made when it is first asked for."""
