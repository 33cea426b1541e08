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
        longer, shorter = (other, self) if len(self.runs) <= len(other.runs) else (self, other)
        runs = longer.runs
        for number, count in shorter.runs.items():
            if count > runs.get(number, 0):
                if runs is longer.runs:
                    runs = runs.copy()
                runs[number] = count
        return longer if runs is longer.runs else Progress(runs)

    def includes(self, number: int, count: int) -> bool:
        return self.runs.get(number, 0) >= count

    def covers(self, other: Progress) -> bool:
        return all(self.includes(number, count) for number, count in other.runs.items())

    def unmarked(self) -> Progress:
        """Without the negative numbers, with which a batch follows where a value goes."""
        return Progress({number: count for number, count in self.runs.items() if number >= 0})


NOTHING = Progress({})
