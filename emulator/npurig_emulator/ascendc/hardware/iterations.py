"""Many iterations of a loop run as one: the integers that differ between them, and the proof of independence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array

MAX_SWEEPS = 300
"""Each access of a batch is compared with each other one, so their number is bounded."""


class Unbatchable(Exception):
    """Running these iterations at once cannot be shown equal to running them in order."""


class Split(Unbatchable):
    """The first `iterations` iterations behave alike, and the next does not."""

    def __init__(self, iterations: int) -> None:
        self.iterations = iterations


class Retry(Unbatchable):
    """The attempt has shown how to make a better guess about the same iterations."""


class Sweep(NamedTuple):
    """The UB bytes that one instruction touches: `size` of them at `start`, moving by `step` on each iteration.

    With no step, they lie anywhere in those `size` bytes on any iteration.
    """

    start: int
    size: int
    step: int | None
    writes: bool
    home: object = None
    """The register that it loads or stores."""

    def bounds(self, iterations: int) -> tuple[int, int]:
        travel = (self.step or 0) * (iterations - 1)
        return self.start + min(travel, 0), self.start + max(travel, 0) + self.size


class Batch:
    """One attempt. Its integers must behave alike for `lookahead` iterations more than it runs."""

    def __init__(self, iterations: int, lookahead: int = 0) -> None:
        self.iterations, self.horizon = iterations, iterations + lookahead
        self.accesses: list[Any] = []
        """What the core's observers are to hear if the attempt succeeds."""
        self.trace: Callable[..., None] | None = None
        """If set, it makes each call that touches only registers, as `trace(run, core, arguments)`."""
        self._sweeps: list[tuple[Sweep, int, int]] = []
        self._overwritten: list[tuple[Array, Any, Array]] = []
        self._postponed: list[tuple[Callable[[], None], tuple[Array, ...]]] = []

    def postpone(self, store: Callable[[], None], *changed: Array) -> None:
        """A store that nothing overlaps waits for `commit`, and so needs no copy of what it overwrites."""
        self._postponed.append((store, changed))

    def commit(self) -> None:
        for store, _ in self._postponed:
            store()
        self._postponed = []

    def remember(self, array: Array, index: Any) -> None:
        """Call before changing `array[index]`."""
        self._overwritten.append((array, index, array[index].copy()))

    def undo(self) -> None:
        for array, index, old in reversed(self._overwritten):
            array[index] = old

    def admit(self, sweep: Sweep) -> None:
        """Raise unless it is all the same to this access that earlier instructions have run later iterations too."""
        if len(self._sweeps) >= MAX_SWEEPS or (
            sweep.writes and sweep.step is not None and abs(sweep.step) < sweep.size
        ):
            raise Unbatchable
        low, high = sweep.bounds(self.iterations)
        for earlier, earlier_low, earlier_high in self._sweeps:
            if low < earlier_high and earlier_low < high:
                if not self._independent(earlier, sweep):
                    raise Unbatchable
                if earlier.writes and not sweep.writes:
                    self._catch_up()
        self._sweeps.append((sweep, low, high))

    def _catch_up(self) -> None:
        for _, changed in self._postponed:
            for array in changed:
                self.remember(array, ...)
        self.commit()

    def _independent(self, first: Sweep, second: Sweep) -> bool:
        if not (first.writes or second.writes or first.home == second.home):
            return True
        if first.step is None or first.step != second.step:
            return False
        if not first.step:
            return True  # both are loads
        if first.writes:
            return all(lag == 0 for lag in self._lags(first, second))
        # The barrier check knows a load by its first byte, and remembers a register's last load of each byte.
        head = first._replace(size=1)
        if not second.writes:
            return all(lag >= 0 for lag in self._lags(head, second._replace(size=1)))
        return all(lag >= 0 for lag in self._lags(first, second)) and all(lag == 0 for lag in self._lags(head, second))

    def _lags(self, first: Sweep, second: Sweep) -> tuple[int, ...]:
        """The least and the most iterations by which `second` follows `first` when they share a byte."""
        assert first.step
        gap, step = first.start - second.start, abs(first.step)
        least = max((gap - second.size) // step + 1, 1 - self.iterations)
        most = min((gap + first.size - 1) // step, self.iterations - 1)
        return () if least > most else (least, most) if first.step > 0 else (-most, -least)


class Affine:
    """The integer `start + step * iteration`. It stands in for an int in the same code that runs one iteration.

    A question that has one answer on all iterations gets that answer. Any other raises `Split` or `Unbatchable`.
    """

    __slots__ = ("batch", "start", "step")
    __array_ufunc__ = None

    def __init__(self, start: int, step: int, batch: Batch) -> None:
        self.start, self.step, self.batch = start, step, batch

    def at(self, iteration: int) -> int:
        return self.start + self.step * iteration

    def _like(self, start: int, step: int) -> Any:
        return Affine(start, step, self.batch) if step else start

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if max(abs(self.start), abs(self.at(self.batch.iterations))) >= 1 << 62:
            raise Unbatchable
        column: Array = (self.start + self.step * np.arange(self.batch.iterations, dtype=np.int64))[:, None]
        return column if dtype is None else column.astype(dtype)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int):
            return Affine(self.start + other, self.step, self.batch)
        start, step = line(other)
        return self._like(self.start + start, self.step + step)

    def __sub__(self, other: Any) -> Any:
        start, step = line(other)
        return self._like(self.start - start, self.step - step)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return self._like(-self.start, -self.step)

    def __pos__(self) -> Any:
        return self

    def __mul__(self, other: Any) -> Any:
        return self._like(self.start * _fixed(other), self.step * other)

    def __lshift__(self, count: Any) -> Any:
        return self * (1 << _fixed(count))

    def __rshift__(self, count: Any) -> Any:
        return self // (1 << _fixed(count))

    def __floordiv__(self, divisor: Any) -> Any:
        if _fixed(divisor) <= 0:
            raise Unbatchable
        whole = self.start // divisor
        if self.step % divisor == 0:
            return self._like(whole, self.step // divisor)
        self._below(whole * divisor + (divisor if self.step > 0 else 0))
        return whole

    def __mod__(self, divisor: Any) -> Any:
        return self - self // divisor * divisor

    def __and__(self, mask: Any) -> Any:
        if _fixed(mask) & mask + 1:
            raise Unbatchable
        if 0 <= self.start <= mask and 0 <= self.start + self.step * (self.batch.horizon - 1) <= mask:
            return self
        return self % (mask + 1)

    __radd__, __rmul__, __rand__ = __add__, __mul__, __and__

    def _below(self, limit: int) -> bool:
        answer = self.start < limit
        if answer != (self.at(self.batch.horizon - 1) < limit):
            distance = limit - 1 - self.start if answer else self.start - limit
            raise Split(distance // abs(self.step) + 1)
        return answer

    def __lt__(self, other: Any) -> bool:
        if isinstance(other, int):
            return self._below(other)
        difference = self - other
        return difference._below(0) if isinstance(difference, Affine) else bool(difference < 0)

    def __le__(self, other: Any) -> bool:
        return self.__lt__(other + 1)

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        iteration, rest = divmod(-self.start, self.step)
        if not rest and 0 <= iteration < self.batch.horizon:
            raise Split(max(iteration, 1))
        return True

    def __eq__(self, other: object) -> bool:
        return not self - other

    def __ne__(self, other: object) -> bool:
        return bool(self - other)


def line(value: Any) -> tuple[int, int]:
    """An integer's value on the first iteration, and what each iteration adds."""
    return (value.start, value.step) if isinstance(value, Affine) else (_fixed(value), 0)


def _fixed(value: Any) -> int:
    if not isinstance(value, int):
        raise Unbatchable
    return value
