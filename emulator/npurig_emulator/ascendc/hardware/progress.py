"""What is known to have happened inside a vector function: a vector clock over its loads and stores."""

from __future__ import annotations


class Progress:
    """For each load or store instruction, by its number, how many of its runs are over. It never changes.

    An instruction's runs happen in order, so one count says all, however long a loop goes on.
    """

    __slots__ = ("runs",)

    def __init__(self, runs: dict[int, int]) -> None:
        self.runs = runs

    def __or__(self, other: Progress) -> Progress:
        if other is self or not other.runs:
            return self
        if not self.runs:
            return other
        longer, shorter = (self, other) if len(self.runs) >= len(other.runs) else (other, self)
        known = longer.runs
        later = {number: count for number, count in shorter.runs.items() if count > known.get(number, 0)}
        return Progress(known | later) if later else longer

    def includes(self, number: int, count: int) -> bool:
        return self.runs.get(number, 0) >= count


NOTHING = Progress({})
