"""A decoded capture, and what a test may assert about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from npurig.profiling.assertions import matching, runs_of, untyped_lookalike, what_ran
from npurig.profiling.problems import Problem


@dataclass(frozen=True, eq=False)
class Profile:
    """One decoded capture. docs/reference/capture-tables.md lists the tables' columns.

    A `pattern` is an op's name, its type, or the aclnn function that launched it, and may have `*` and `?`.
    """

    folder: Path
    family: str
    devices: tuple[int, ...]
    synthetic: bool
    """True if the emulator wrote it. Its times then say nothing about a card."""
    problems: tuple[Problem, ...]
    ops: pl.DataFrame = field(repr=False)
    """One row for each kernel or collective that finished, by device and start time."""
    tensors: pl.DataFrame = field(repr=False)
    """The ops' inputs and outputs in order. `op` is the row in `ops`."""
    counters: pl.DataFrame = field(repr=False)
    """The hardware's metrics for each `op` that has them."""
    tasks: pl.DataFrame = field(repr=False)
    """Every task that finished, be it a kernel, a copy or an event."""
    api: pl.DataFrame = field(repr=False)
    """The calls on the host."""
    steps: pl.DataFrame = field(repr=False)
    """When each step started and ended on each device."""
    fusions: pl.DataFrame = field(repr=False)
    """The ops of a model that its compiler made out of several."""
    collectives: pl.DataFrame = field(repr=False)
    """What each op that communicates sent, and to which group."""
    rank: int | None
    exported: bool
    """True if it was read from an exported table of ops, which holds no other task and no call."""
    not_decoded: tuple[str, ...]
    """The kinds of record that the capture holds and the tables leave out."""

    def check(self) -> tuple[Problem, ...]:
        """What `prof check` reports: `problems`, and `empty` if no kernel finished."""
        if self.ops.height:
            return self.problems
        return (*self.problems, Problem("empty", f"no kernel finished; {self.tasks.height} other task(s) did"))

    def find(self, pattern: str) -> pl.DataFrame:
        """The rows of `ops` that match."""
        return matching(self.ops, pattern)

    def assert_ran(self, pattern: str, *, times: int | None = None, core: str | None = None) -> None:
        """It ran, `times` times if given, and only on `core` if given. The kernels of a matching call count once."""
        __tracebackhide__ = True
        count = runs_of(self.ops, pattern).height
        if count == 0 if times is None else count != times:
            self._fail(f"{pattern!r} ran {count} time(s), not {'at least 1' if times is None else times}.")
        cores = set(self.find(pattern)["core"])
        if core is not None and cores - {core}:
            where = ", ".join(sorted(each or "a core that level 0 does not record" for each in cores))
            self._fail(f"{pattern!r} ran on {where}, not only on {core}.")
        if times is not None and any(problem.hides_ops for problem in self.problems):
            self._fail(f"{pattern!r} may have run more than {times} time(s), because records are lost.")
        if times is not None and (name := untyped_lookalike(self.ops, pattern)):
            self._fail(f"{pattern!r} may be the type of {name!r}: level 0 records no types. Match names, with `*`.")

    def assert_not_ran(self, pattern: str) -> None:
        """Nothing matches, and no damage could hide a match."""
        __tracebackhide__ = True
        self.assert_ran(pattern, times=0)

    def assert_order(self, *patterns: str) -> None:
        """Each pattern has a run that started after that of the one before. Others may come between."""
        __tracebackhide__ = True
        after = None
        for index, pattern in enumerate(patterns):
            starts = runs_of(self.ops, pattern)["start_ns"].sort()
            later = starts if after is None else starts.filter(starts > after)
            if later.is_empty():
                self._fail(f"{pattern!r} did not run" + (f" after {patterns[index - 1]!r}." if index else "."))
            after = later[0]

    def _fail(self, sentence: str) -> None:
        __tracebackhide__ = True
        raise AssertionError("\n".join([sentence, what_ran(self.ops), *map(str, self.problems)]))
