"""What each pipe of a core knows to have finished: vector clocks, advanced by flags and barriers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

PIPES = ("S", "V", "MTE2", "MTE3")
SCALAR, VECTOR, MTE2, MTE3 = range(len(PIPES))
Times = tuple[int, ...]
_NEVER: Times = (0,) * len(PIPES)


class Mark(msgspec.Struct, frozen=True, gc=False):
    """For each pipe, the time up to which its work has finished."""

    own: Sequence[int] = _NEVER
    others: Mapping[int, Times] = {}
    """The same for other cores, by block. Neither is ever changed in place."""

    def joined(self, other: Mark) -> Mark:
        others = self.others
        if not others:
            others = other.others
        elif other.others is not others and other.others:
            news = other.others.items() - others.items()
            later = {block: tuple(_later(times, others.get(block, _NEVER))) for block, times in news}
            merged = {**others, **later}
            # Sharing one mapping lets later joins skip it.
            others = other.others if merged == other.others else others if merged == others else merged
        return Mark(_later(self.own, other.own), others)

    def reaching(self, pipe: int, time: int) -> Mark:
        own = [*self.own]
        own[pipe] = time
        return Mark(own, self.others)

    def seen_from_outside(self, block: int) -> Mark:
        return Mark(_NEVER, {**self.others, block: tuple(self.own)})


def _later(left: Sequence[int], right: Sequence[int]) -> list[int]:
    times = [*left]
    for pipe, time in enumerate(right):
        if time > times[pipe]:  # twice as fast as `max`
            times[pipe] = time
    return times


class Clocks:
    def __init__(self) -> None:
        self.now = 0
        self.marks = [Mark()] * len(PIPES)

    def signal(self, pipe: int) -> Mark:
        """What has finished once a pipe has done everything issued so far."""
        return self.marks[pipe].reaching(pipe, self.now)

    def wait(self, pipe: int, mark: Mark) -> None:
        if pipe == SCALAR:  # it issues every instruction, so all pipes wait when it does
            self.marks = [each.joined(mark) for each in self.marks]
        else:
            self.marks[pipe] = self.marks[pipe].joined(mark)

    def order(self, source: int, target: int) -> None:
        self.wait(target, self.signal(source))

    def drain(self) -> Mark:
        """Wait for every pipe."""
        for pipe in range(len(PIPES)):
            self.order(pipe, SCALAR)
        return self.marks[SCALAR]
