"""What each pipe of a core knows to have finished: vector clocks, advanced by flags and barriers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

PIPES = ("S", "V", "MTE2", "MTE3")
SCALAR, VECTOR, MTE2, MTE3 = range(4)
Times = tuple[int, ...]
_NEVER: Times = (0,) * len(PIPES)


class Mark(NamedTuple):
    """For each pipe, the time up to which its work has finished."""

    own: Times = _NEVER
    others: Mapping[int, Times] = {}
    """The same for other cores, by block. It is never changed in place."""

    def joined(self, other: Mark) -> Mark:
        others = self.others
        if not others:
            others = other.others
        elif other.others is not others and other.others:
            news = other.others.items() - others.items()
            later = {block: _later(times, others.get(block, _NEVER)) for block, times in news}
            merged = {**others, **later}
            # Sharing one mapping lets later joins skip it.
            others = other.others if merged == other.others else others if merged == others else merged
        return Mark(_later(self.own, other.own), others)

    def reaching(self, pipe: int, time: int) -> Mark:
        return Mark((*self.own[:pipe], time, *self.own[pipe + 1 :]), self.others)

    def seen_from_outside(self, block: int) -> Mark:
        return Mark(_NEVER, {**self.others, block: self.own})


def _later(left: Times, right: Times) -> Times:
    return tuple(map(max, left, right))


class Clocks:
    def __init__(self) -> None:
        self.now = 0
        self.marks = [Mark()] * len(PIPES)

    def signal(self, pipe: int) -> Mark:
        """What has finished once a pipe has done everything issued so far."""
        return self.marks[pipe].reaching(pipe, self.now)

    def wait(self, pipe: int, mark: Mark) -> None:
        # The scalar unit issues every instruction, so all pipes wait when it does.
        for each in range(len(PIPES)) if pipe == SCALAR else (pipe,):
            self.marks[each] = self.marks[each].joined(mark)

    def order(self, source: int, target: int) -> None:
        self.wait(target, self.signal(source))

    def drain(self) -> Mark:
        """Wait for every pipe."""
        for pipe in range(len(PIPES)):
            self.order(pipe, SCALAR)
        return self.marks[SCALAR]
