"""State that library modules keep on a core, or on a whole launch."""

from __future__ import annotations

from typing import Any, TypeVar

_State = TypeVar("_State")


class HoldsStates:
    def __init__(self) -> None:
        self._states: dict[type[Any], Any] = {}

    def state(self, kind: type[_State]) -> _State:
        """The holder's one instance of a class, made when it is first asked for."""
        try:
            found: _State = self._states[kind]
        except KeyError:
            found = self._states[kind] = kind()
        return found
