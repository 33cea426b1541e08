"""Everything that an iteration of a loop can change outside the UB, and what it will be on later iterations."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import Any, NoReturn

import msgspec
import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.iterations import Affine, Batch, Unbatchable, line
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.hardware.registers import Origin, Tracked, UpperRegister
from npurig_emulator.ascendc.hardware.stack import Variable
from npurig_emulator.ascendc.hardware.tape import moved
from npurig_emulator.ascendc.translate.batched.carried import Carried

_MAX_CELLS = 4096
_SECOND = "second"
_Layout = tuple[int, int, bytearray | None]


class CarriedRead(Unbatchable):
    """An iteration reads what the one before it has left in the register with this number."""

    def __init__(self, register: int) -> None:
        self.register = register


class _Stale:
    """In place of what the iteration before has left. Any use shows that the iterations depend on each other."""

    def __init__(self, register: int | None = None) -> None:
        self._register = register

    def _used(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Unbatchable if self._register is None else CarriedRead(self._register)

    __bool__ = __eq__ = __ne__ = __getattr__ = __getitem__ = __contains__ = __iter__ = __array__ = _used
    __array_ufunc__ = None


class _Fields(MutableMapping[str, Any]):
    """What `vars` is to other library objects, for one that is a struct. Its keys never change."""

    def __init__(self, struct: msgspec.Struct) -> None:
        self._struct = struct

    def __getitem__(self, name: str) -> Any:
        return getattr(self._struct, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._struct, name, value)

    def __delitem__(self, name: str) -> None:
        raise TypeError("a struct keeps its fields")

    def __iter__(self) -> Iterator[str]:
        return iter(self._struct.__struct_fields__)

    def __len__(self) -> int:
        return len(self._struct.__struct_fields__)

    def clear(self) -> None:
        """There is no key to take away that `update` would not put back."""


class Snapshot:
    """Copies of a loop's locals, and of the variables and library objects that they lead to."""

    def __init__(self, held: list[Any]) -> None:
        self.cells: list[tuple[Any, Any]] = [(held, held[:])]
        self.registers: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self.layouts: list[tuple[Variable, _Layout]] = []
        seen, pending, size = set(), held[:], 0
        while pending and size <= _MAX_CELLS:
            value = pending.pop()
            if type(value) is tuple:
                value = value[0]
            elif isinstance(value, UpperRegister):
                value = value.pair
            if id(value) in seen:
                continue
            seen.add(id(value))
            if type(value) is Variable:
                size += len(value)
                self.cells.append((value, dict(value)))
                self.layouts.append((value, _layout(value)))
                pending += value.values()
            elif isinstance(value, Native) and isinstance(value, msgspec.Struct):
                self.cells.append((_Fields(value), msgspec.structs.asdict(value)))
            elif isinstance(value, Native):
                (self.registers if isinstance(value, Tracked) else self.cells).append((vars(value), vars(value).copy()))
        self.complete = size <= _MAX_CELLS


def _layout(variable: Variable) -> _Layout:
    """All of a variable but its cells."""
    return variable.defined, variable.typed, variable.raw and bytearray(variable.raw)


class Habit:
    """What one iteration did to the cells of a snapshot that was taken just before it."""

    def __init__(self, before: Snapshot) -> None:
        self.steps: dict[tuple[int, Any], int] = {}
        self.stale: dict[tuple[int, Any], Any] = {}
        for number, (now, old) in enumerate(before.cells):
            for key in _keys(old):
                new = now[key] if isinstance(now, list) else now.get(key)
                if new is not old[key] and (step := _step(old[key], new)) != 0:
                    if step is None:
                        self.stale[number, key] = _Stale()
                    else:
                        self.steps[number, key] = step
        self.rewritten = [_stale_register(number, old, now) for number, (now, old) in enumerate(before.registers)]
        self.carried: set[int] = set()
        """Those of the rewritten registers that a batch has found to be read first."""


class Guess:
    """That the coming iterations keep a habit. It may come from any earlier run of the loop, since it is verified."""

    def __init__(self, habit: Habit, now: Snapshot) -> None:
        self._cells, self._registers, self._layouts = now.cells, now.registers, now.layouts
        self._steps, self._stale, self._rewritten = habit.steps, habit.stale, habit.rewritten
        self._carried_numbers = habit.carried
        self._carried: Carried | None = None

    def carry(self, register: int) -> bool:
        """Guess this register's values too. Says whether that is news."""
        known, self._carried = register in self._carried_numbers, None
        self._carried_numbers.add(register)
        return not known

    def withdraw(self) -> None:
        for cells, kept in self._cells + self._registers:
            if isinstance(cells, list):
                cells[:] = kept
            else:
                cells.clear()
                cells.update(kept)
        for variable, (defined, typed, raw) in self._layouts:
            variable.defined, variable.typed, variable.raw = defined, typed, raw and bytearray(raw)

    def install(self, batch: Batch) -> None:
        """Give every cell its values at the start of each iteration."""
        self.withdraw()
        for (number, key), step in self._steps.items():
            cells = self._cells[number][0]
            cells[key] = _moved(cells[key], Affine(0, step, batch))
        for (number, key), stale in self._stale.items():
            self._cells[number][0][key] = stale
        for (attributes, _), stale in zip(self._registers, self._rewritten, strict=True):
            attributes.update(stale)
        if self._carried_numbers:
            if not self._carried or self._carried.iterations != batch.iterations:
                registers = {number: self._registers[number] for number in self._carried_numbers}
                self._carried = Carried(registers, batch.iterations)
            self._carried.install(batch)

    def settle(self, core: Core, batch: Batch) -> None:
        """Raise unless the iterations bore the guess out, and leave the values that the last iteration ends with."""
        if any(_layout(variable) != kept for variable, kept in self._layouts):
            raise Unbatchable
        if self._carried:
            self._carried.verify(core)
        for number, (cells, kept) in enumerate(self._cells):
            if _keys(cells) != _keys(kept):
                raise Unbatchable
            for key in _keys(kept):
                value, step = cells[key], self._steps.get((number, key), 0)
                if (number, key) in self._stale:
                    cells[key] = kept[key] if value is self._stale[number, key] else _last(value, batch)
                elif step or value is not kept[key]:
                    if not _follows(kept[key], value, step):
                        raise Unbatchable
                    cells[key] = _last(value, batch)
        self._settle_registers(core, batch)

    def _settle_registers(self, core: Core, batch: Batch) -> None:
        for (attributes, kept), stale in zip(self._registers, self._rewritten, strict=True):
            for key, value in attributes.items():
                if key not in stale:
                    if value is not kept[key]:
                        raise Unbatchable
                elif value is stale[key]:
                    attributes[key] = kept[key]
                elif key == "data" and isinstance(value, np.ndarray):
                    attributes[key] = moved(core, _last_row, value)
                else:
                    attributes[key] = _last_of_register(key, value, batch)


def _keys(cells: list[Any] | dict[str, Any]) -> Any:
    return range(len(cells)) if isinstance(cells, list) else cells.keys()


def _stale_register(number: int, old: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """A register is written whole, so if one attribute has changed, none may be read. Likewise its second half."""
    own = [key for key in now if key != _SECOND]
    stale: dict[str, Any] = {}
    if any(now[key] is not old[key] for key in own):
        stale = {key: _Stale(number if "data" in own else None) for key in own}  # a mask cannot be carried
    if now.get(_SECOND) is not old.get(_SECOND):
        stale[_SECOND] = {**{key: _Stale() for key in own}, _SECOND: None}
    return stale


def _position(old: Any, new: Any) -> tuple[Any, Any] | None:
    """The two as integers, if they are integers or point into one buffer."""
    if type(old) is Pointer and type(new) is Pointer and old.buffer is new.buffer:
        return old.offset, new.offset
    return (old, new) if type(old) is int and type(new) in (int, Affine) else None


def _step(old: Any, new: Any) -> int | None:
    pair = _position(old, new)
    return pair[1] - pair[0] if pair else None


def _follows(first: Any, ends: Any, step: int) -> bool:
    pair = _position(first, ends)
    return pair is not None and line(pair[1]) == (pair[0] + step, step)


def _moved(value: Any, distance: Affine) -> Any:
    if isinstance(value, Pointer):
        return Pointer(value.buffer, distance + value.offset)
    return distance + value


def _last(value: Any, batch: Batch) -> Any:
    if isinstance(value, Affine):
        return value.at(batch.iterations - 1)
    if isinstance(value, Pointer):
        return Pointer(value.buffer, _last(value.offset, batch))
    if value is None or isinstance(value, int | float | np.generic):
        return value
    raise Unbatchable


def _last_row(rows: Array) -> Array:
    last: Array = rows if rows.ndim == 1 else rows[-1]
    return last


def _last_of_register(key: str, value: Any, batch: Batch) -> Any:
    if isinstance(value, _Stale):
        value._used()
    if isinstance(value, np.ndarray):
        return _last_row(value)
    if isinstance(value, Origin):
        return value._replace(pointer=_last(value.pointer, batch))
    if isinstance(value, dict):  # the second half, or a mask's cache
        return {name: _last_of_register(name, each, batch) for name, each in value.items()} if key == _SECOND else {}
    return value
