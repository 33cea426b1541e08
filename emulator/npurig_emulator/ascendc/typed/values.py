"""Run-time values, and the helpers that emitted code calls.

Numbers and enums are Python numbers, kept in their type's range. Records and arrays are lists. A pointer to the
stack is a `Slot`, one to device memory is a `memory.Pointer`, and a null one is 0. None is a value never set.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np

from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import types

_Native = TypeVar("_Native", bound="Native")


class Native:
    """The base of library objects. Copying one copies its attributes, as C++ copies members."""

    def clone(self: _Native) -> _Native:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def assign(self, other: Any) -> None:
        self.__dict__.update(other.clone().__dict__)


class View:
    """A record or an array that is kept as bytes."""

    def clone(self) -> Any:
        raise NotImplementedError

    def assign(self, value: Any) -> Any:
        raise NotImplementedError


class Slot(NamedTuple):
    """Where a value lives: `cells[at]`."""

    cells: Any
    at: int

    def get(self, place: Place) -> Any:
        return known(self.cells[self.at], place, "the value behind a reference")

    def set(self, value: Any) -> Any:
        self.cells[self.at] = value
        return value


def clone(value: Any) -> Any:
    if isinstance(value, list):
        return [clone(part) for part in value]
    return value.clone() if isinstance(value, Native | View) else value


def overwrite(target: Any, value: Any) -> Any:
    """Assign to an object in place, so that references to it and to its parts stay true."""
    if isinstance(target, Native):
        target.assign(value)
        return target
    if isinstance(target, View):
        return target.assign(value)
    for index, part in enumerate(value):
        if isinstance(part, list | Native | View):
            overwrite(target[index], part)
        else:
            target[index] = part
    return target


def known(value: Any, place: Place, name: str) -> Any:
    if value is None:
        raise place.finding("uninitialized", f"{name} is read before it is set")
    return value


def checked(slot: Slot, place: Place) -> Slot:
    if not slot:
        raise place.finding("out-of-bounds", "a null pointer is dereferenced")
    if not 0 <= slot.at < len(slot.cells):
        raise place.finding("out-of-bounds", f"index {slot.at} is outside an array of {len(slot.cells)}")
    return slot


def advance(slot: Slot, count: int) -> Slot:
    return slot and Slot(slot.cells, slot.at + count)


def quotient(left: int, right: int, place: Place) -> int:
    if right == 0:
        raise place.fault("integer division by zero")
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def remainder(left: int, right: int, place: Place) -> int:
    return left - quotient(left, right, place) * right


def shift_count(count: int, bits: int, place: Place) -> int:
    if not 0 <= count < bits:
        raise place.fault(f"a {bits}-bit value is shifted by {count}, which C++ leaves undefined")
    return count


def float_quotient(left: float, right: float) -> float:
    return float(np.float64(left) / right)


def truncate(value: float, to: types.Scalar, place: Place) -> int:
    low, high = to.limits
    if not (math.isfinite(value) and low <= int(value) <= high):
        raise place.fault(f"{value} does not fit {to}, so C++ leaves the conversion undefined")
    return int(value)
