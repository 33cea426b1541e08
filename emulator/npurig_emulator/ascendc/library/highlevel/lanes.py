"""Running a high-level call that works lane by lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Flags
from npurig_emulator.ascendc.hardware.operands import Values, all_known
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel import habits
from npurig_emulator.ascendc.library.highlevel.work import Work, rounded, wide
from npurig_emulator.ascendc.library.memory.forms import spelled
from npurig_emulator.ascendc.library.memory.reserve import spoil_reserve

FLOATS = "f16 f32"
_CHIPS = {2201: "910B", 3510: "950", 2002: "310P", 3002: "310B"}


def chip_type(site: Site, types: str, on_950: str = "", chips: str = "910B 950 310P", name: str = "T") -> np.dtype[Any]:
    """A type argument of a call that the manual gives to `chips`. The 950 takes `on_950` besides."""
    if _CHIPS[site.chip.arch] not in chips.split():
        raise site.place.not_modelled(f"{site.name} on {site.chip.name}", ", since Huawei's manual does not list it")
    listed = f"{types} {on_950}".split() if site.chip.arch == 3510 else types.split()
    return site.element(name, " ".join(each if each == "bool" else spelled(each) for each in listed)).dtype


class Range(NamedTuple):
    """The inputs for which Huawei's manual promises a result."""

    text: str
    outside: Callable[[Array], Flags]

    @classmethod
    def between(cls, low: float, high: float) -> Range:
        return cls(f"values from {low} to {high}", lambda x: (x < low) | (x > high))


@dataclass(frozen=True)
class Lanes:
    """One place of call. `compute` gets floats as float64, and its result is rounded once."""

    site: Site
    dtype: np.dtype[Any]
    compute: Callable[..., Array]
    precision: np.dtype[Any] | None = None
    """The type to whose last places a card approximates the result. None if it gives the same bits."""
    range: Range | None = None
    habit: Callable[[int], habits.Habit] | None = None
    """Of the count, in place of the table's."""
    result: np.dtype[Any] | None = None
    wrong_in_place: Callable[..., Flags] | None = None
    """Of the sources: the lanes that go wrong if the result replaces the first."""

    def run(self, core: Core, target: Tensor, sources: Sequence[Any], shared: Tensor | None, count: int | None) -> None:
        """A source is a tensor or a number. With no `count`, the first tensor's size counts."""
        site, dtype, result = self.site, self.dtype, self.result or self.dtype
        tensors = [each for each in sources if isinstance(each, Tensor)]
        count = max(tensors[0].size, 0) // dtype.itemsize if count is None else count
        habit = self.habit(count) if self.habit else habits.habit(site.name, site.chip.arch, dtype, count)
        reuses = habit.reusing and site.value("isReuseSource")
        start = target.start(site.place).address
        with Work(
            core,
            site,
            shared,
            scratch=habit.reusing if reuses else habit.scratch,
            touches=habit.touches(count),
            in_place=all(tensors[each].start(site.place).address != start for each in habit.apart),
            barriers=habit.barriers,
        ) as work:
            given = [self._values(work, each, count) for each in sources]
            if self.range:
                given[0] = work.within(given[0], self.range.outside(given[0].data), self.range.text)
            if self.wrong_in_place and sources[0] is tensors[0] and tensors[0].start(site.place).address == start:
                wrong = self.wrong_in_place(*(each.data for each in given))
                given[0] = work.within(given[0], wrong, "positive, finite values in place")
            computed = self.compute(*(each.data for each in given))
            data = rounded(core, computed, result) if is_float(result) else computed.astype(result)
            work.write(target, result, count, Values(data, all_known(*(each.known for each in given))))
            if site.name in habits.SELECTING:
                spoil_reserve(core, site)
            if reuses:
                work.spoil(tensors[0], dtype, count)
            if self.precision:
                work.approximate(self.precision)

    def _values(self, work: Work, source: Any, count: int) -> Values:
        if isinstance(source, Tensor):
            data, known = work.read(source, self.dtype, count)
        else:
            data, known = source if isinstance(source, np.ndarray) else arithmetic.scalar(source, self.dtype), None
        return Values(wide(data) if is_float(data.dtype) else data, known)
