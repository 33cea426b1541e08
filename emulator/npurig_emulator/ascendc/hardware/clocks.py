"""What each pipe of a core knows to have finished: vector clocks, advanced by flags and barriers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

PIPES = ("S", "V", "MTE2", "MTE3", "MTE1", "M", "FIX")
SCALAR, VECTOR, MTE2, MTE3, MTE1, MATRIX, FIX = range(len(PIPES))
VECTOR_CORE_PIPES = 4
"""A vector core has only the first four."""
Times = tuple[int, ...]
_NEVER: Times = (0,) * len(PIPES)


class Mark(msgspec.Struct, frozen=True, gc=False):
    """For each pipe, the time up to which its work has finished."""

    own: Sequence[int] = _NEVER
    others: Mapping[int, Times] = {}
    """The same for other cores, by block. Neither is ever changed in place."""

    def joined(self, other: Mark) -> Mark:
        return Mark(_later(self.own, other.own), _merged(self.others, other.others))

    def reaching(self, pipe: int, time: int) -> Mark:
        own = [*self.own]
        own[pipe] = time
        return Mark(own, self.others)

    def seen_from_outside(self, block: int) -> Mark:
        return Mark(_NEVER, {**self.others, block: tuple(self.own)})

    def seen_from_inside(self, block: int) -> Mark:
        """What other cores know of a core's own pipes orders those pipes too."""
        return Mark((*self.others.get(block, ()), *_NEVER)[: len(PIPES)], self.others)


def _later(left: Sequence[int], right: Sequence[int]) -> Times:
    return tuple(map(max, left, right))


def _merged(left: Mapping[int, Times], right: Mapping[int, Times]) -> Mapping[int, Times]:
    if not left or not right or left is right:
        return left or right
    news = right.items() - left.items()
    merged = {**left, **{block: _later(times, left.get(block, _NEVER)) for block, times in news}}
    # Sharing one mapping lets later joins skip it.
    return right if merged == right else left if merged == left else merged


class Clocks:
    """`own` and `others` are a `Mark`'s fields for each pipe. A list in `own` is changed in place."""

    def __init__(self, pipes: int = VECTOR_CORE_PIPES) -> None:
        self.now = 0
        self._pipes = tuple(range(pipes))
        self._cube_pipes = self._pipes[VECTOR_CORE_PIPES:]
        self.own = [[0] * pipes for _ in self._pipes]
        self.others: list[Mapping[int, Times]] = [{} for _ in self._pipes]

    def known(self, pipe: int) -> Mark:
        """What has finished before a pipe's next instruction starts."""
        return Mark(tuple(self.own[pipe]), self.others[pipe])

    def signal(self, pipe: int) -> Mark:
        """What has finished once a pipe has done everything issued so far."""
        own = self.own[pipe].copy()
        own[pipe] = self.now
        return Mark(own, self.others[pipe])

    def wait(self, pipe: int, mark: Mark) -> None:
        known, times = self.own[pipe], mark.own
        # A vector core's four pipes are written out, since every queue call comes here.
        if times[0] > known[0]:
            known[0] = times[0]
        if times[1] > known[1]:
            known[1] = times[1]
        if times[2] > known[2]:
            known[2] = times[2]
        if times[3] > known[3]:
            known[3] = times[3]
        for each in self._cube_pipes:
            if times[each] > known[each]:
                known[each] = times[each]
        if mark.others:
            self.others[pipe] = _merged(self.others[pipe], mark.others)
        if pipe == SCALAR:  # it issues every instruction, so all pipes wait when it does
            for each in self._pipes[1:]:
                self.wait(each, mark)

    def order(self, source: int, target: int) -> None:
        self.wait(target, self.signal(source))

    def drain(self) -> Mark:
        """Wait for every pipe."""
        for pipe in self._pipes:
            self.order(pipe, SCALAR)
        return self.known(SCALAR)
