"""The check for races, for threads that run one at a time.

Barriers order a block, and a warp call its lanes. A fence orders what a thread has done before whoever then sees one
of its later writes, through a `volatile` read or an atomic. Such a read, and an atomic that fails, race with nothing.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from npurig_emulator.ascendc.hardware.clocks import SCALAR, VECTOR
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.threads.launch import Shape
from npurig_emulator.ascendc.hardware.threads.pipes import report_unordered
from npurig_emulator.ascendc.hardware.threads.stamps import (
    ATOMIC,
    FOREIGN,
    LAST_TICK,
    LATEST,
    OF_A_PIPE,
    PEER,
    PHASE_SHIFT,
    READ,
    SIGNAL,
    THREAD_SHIFT,
    TICK_SHIFT,
    WRITE,
    Phase,
    Shadow,
    Stamps,
    kind_of,
    line_of,
    thread_of,
    tick_of,
    verb_of,
)
from npurig_emulator.ascendc.hardware.threads.warps import WARP_SIZE
from npurig_emulator.ascendc.place import Place


class Past(NamedTuple):
    """What is known to be over. Pasts are linked and never merged, since few uses ever need a search."""

    parents: tuple[Past, ...]
    ticks: dict[int, int] = {}  # noqa: RUF012
    """By a stamp's phase and thread."""
    block: int = -1
    phase: int = 0
    pipes: Sequence[int] = ()
    """That block's phases before this one are over, and its pipes up to these times."""

    def includes(self, stamp: int, phase: Phase) -> bool:
        waiting, seen = deque([self]), {id(self)}
        while waiting:
            past = waiting.popleft()
            if past.ticks.get(stamp >> THREAD_SHIFT, -1) >= tick_of(stamp):
                return True
            if past.block == phase.block and (
                stamp >> PHASE_SHIFT < past.phase if phase.pipe == VECTOR else phase.time <= past.pipes[phase.pipe]
            ):
                return True
            waiting += [each for each in past.parents if id(each) not in seen]
            seen.update(map(id, past.parents))
        return False


def _joined(pasts: Iterable[Past | None]) -> Past | None:
    distinct = tuple({id(each): each for each in pasts if each is not None}.values())
    return Past(distinct) if len(distinct) > 1 else next(iter(distinct), None)


class Viewpoint:
    """One thread, as the check knows it."""

    __slots__ = ("acquired", "for_all", "for_block", "past", "read_at", "stamp")

    def __init__(self, stamp: int, past: Past | None) -> None:
        self.stamp, self.past = stamp, past
        self.acquired: Past | None = None
        self.for_block: Past | None = None
        self.for_all: Past | None = None
        """What its last fence of each scope hands on."""
        self.read_at: dict[int, int] = {}
        """The stamp of its last read of each address."""

    def tick(self) -> None:
        if tick_of(self.stamp) < LAST_TICK:
            self.stamp += 1 << TICK_SHIFT


class Published:
    """What comes with each word that was written after a fence. A launch has one, and so has each core."""

    def __init__(self) -> None:
        self.words: dict[int, Past] = {}
        self.learnt: Past | None = None
        """For a core: what its earlier thread functions have acquired."""


class Phases:
    """The phases of one call of a thread function."""

    def __init__(self, core: Core, shape: Shape, place: Place) -> None:
        self.core, self.stamps, self._place = core, core.scheduler.state(Stamps), place
        core.clocks.now += 1
        self._phase = Phase(core.block, VECTOR, core.clocks.now, shape)
        self._over: dict[int, bool] = {}
        self.number = 0
        self.advance()

    def advance(self) -> None:
        self._over[self.number] = True
        self.number = self.stamps.begin(self._phase, self._place)
        self._over[self.number] = False

    def is_over(self, number: int) -> bool:
        if number not in self._over:
            self._over[number] = self.stamps.phases[number].is_over(self.core, VECTOR)
        return self._over[number]


class Races:
    def __init__(self, phases: Phases) -> None:
        self._phases, self._core, self._stamps = phases, phases.core, phases.stamps
        self._own, self._launch = self._core.state(Published), self._core.scheduler.state(Published)
        self._rewritten: dict[int, tuple[int, int]] = {}
        self._read_back: dict[tuple[int, int], bytes] = {}
        """By phase and thread, and address: the value that it wrote there, if it has read nothing else."""
        self._echoes: dict[int, int] = {}
        """By address: the stamp of a write whose place an equal one has taken."""
        self._fenced = False

    def viewpoint(self, number: int) -> Viewpoint:
        return Viewpoint(self._phases.number << PHASE_SHIFT | number << THREAD_SHIFT, self._own.learnt)

    def end(self, threads: Iterable[Viewpoint]) -> None:
        self._own.learnt = _joined(each.past for each in threads)

    def barrier(self, threads: Sequence[Viewpoint]) -> None:
        """If any has passed a fence, each can now publish for all."""
        self._phases.advance()
        past = _joined(each.past for each in threads)
        handed_on = self._up_to_now(past, {}) if self._fenced else None
        for number, thread in enumerate(threads):
            thread.stamp, thread.past = self._phases.number << PHASE_SHIFT | number << THREAD_SHIFT, past
            if handed_on:
                thread.for_all = thread.for_block = handed_on
        self._fenced = False

    def converge(self, lanes: Sequence[Viewpoint]) -> None:
        before = _joined(each.past for each in lanes)
        past = Past((before,) if before else (), {each.stamp >> THREAD_SHIFT: tick_of(each.stamp) for each in lanes})
        for lane in lanes:
            lane.past = past
            lane.tick()

    def fence(self, thread: Viewpoint, *, for_all: bool) -> None:
        thread.for_block = self._up_to_now(thread.past, {thread.stamp >> THREAD_SHIFT: tick_of(thread.stamp)})
        if for_all:
            thread.for_all, self._fenced = thread.for_block, True
        thread.tick()

    def _up_to_now(self, past: Past | None, ticks: dict[int, int]) -> Past:
        pipes = tuple(self._core.clocks.own[VECTOR])
        return Past((past,) if past else (), ticks, self._core.block, self._phases.number, pipes)

    def observe(self, pointer: Pointer, place: Place) -> None:
        """For a `volatile` read. It must still follow a copy that its own core makes to those bytes."""
        shadow = self._stamps.shadow_of(self._core, pointer.buffer)
        if shadow and (WRITE, LATEST) in shadow.views:
            earlier = shadow.views[WRITE, LATEST][pointer.address - shadow.start >> shadow.shift]
            number = earlier >> PHASE_SHIFT
            is_own_copy = number & OF_A_PIPE and self._stamps.phases[number].block == self._core.block
            if is_own_copy and not self._phases.is_over(number):
                report_unordered(self._core, earlier, "read", VECTOR, pointer, place)

    def acquire(self, thread: Viewpoint, pointer: Pointer) -> None:
        word = pointer.address >> 2
        for published in (self._own, self._launch):
            if (past := published.words.get(word)) and past is not thread.acquired:
                thread.past, thread.acquired = _joined((thread.past, past)), past

    def publish(self, thread: Viewpoint, pointer: Pointer, *, keeps: bool) -> None:
        """An atomic `keeps` what earlier writers have published there."""
        word, for_all = pointer.address >> 2, thread.for_all if pointer.buffer.space == "gm" else None
        for words, past in ((self._own.words, thread.for_block), (self._launch.words, for_all)):
            if past:
                words[word] = Past((past, words[word])) if keeps and word in words else past
            elif not keeps:
                words.pop(word, None)

    def use(
        self, thread: Viewpoint, pointer: Pointer, size: int, kind: int, place: Place, *, same: bytes | None = None
    ) -> None:
        """`same` is the value of a write that changes nothing, or of a read of what its thread has just written.

        Such uses agree with one another in any order, so they race only with other values and other reads.
        """
        shadow = self._stamps.shadow_of(self._core, pointer.buffer)
        if shadow is None:
            return
        address, line = pointer.address, self._stamps.line(place)
        at, mine, family = address - shadow.start, thread.stamp | line | kind, WRITE if kind == SIGNAL else kind
        shadow.fit(at | size)
        if (family, LATEST) not in shadow.views:
            shadow.slot(family, LATEST)
        who, granules = mine >> THREAD_SHIFT, range(at >> shadow.shift, at + size >> shadow.shift)
        changes = same is None
        if kind == READ:
            self._note_read(thread, address, mine, same)
        elif address in thread.read_at:
            self._rewritten[address] = who, line_of(thread.read_at[address])
        if kind != READ:
            self._check_echo(thread, mine, pointer, place, shadow.views[family, LATEST][granules.start], changes)
        elif not changes:
            self._enter(shadow, family, granules, mine)
            return
        for (other, _), stamps in shadow.views.items():
            if other != family or other == WRITE:
                for granule in granules:
                    if (earlier := stamps[granule]) and (whose := earlier >> THREAD_SHIFT) != who:
                        if not changes and other == READ and self._read_back.get((whose, address)) == same:
                            continue
                        if not self._is_harmless(thread, earlier, mine, address, changes):
                            report_unordered(self._core, earlier, verb_of(mine), VECTOR, pointer, place)
                        elif family == WRITE:
                            stamps[granule] = 0
        self._enter(shadow, family, granules, mine)

    def _note_read(self, thread: Viewpoint, address: int, mine: int, same: bytes | None) -> None:
        who = mine >> THREAD_SHIFT
        is_first = thread.read_at.get(address, -1) >> THREAD_SHIFT != who
        thread.read_at[address], before = mine, self._read_back.pop((who, address), None)
        if same is not None and (is_first or before == same):
            self._read_back[who, address] = same

    def _check_echo(
        self, thread: Viewpoint, mine: int, pointer: Pointer, place: Place, last: int, changes: bool
    ) -> None:
        """An equal write takes the place of the `last` one, which another value must still follow."""
        address, who = pointer.address, mine >> THREAD_SHIFT
        if not changes:
            if last and last >> THREAD_SHIFT != who:
                self._echoes[address] = last
        elif (echo := self._echoes.pop(address, 0)) and echo >> THREAD_SHIFT != who:
            if self._is_harmless(thread, echo, mine, address, changes):
                return
            report_unordered(self._core, echo, verb_of(mine), VECTOR, pointer, place)

    def _enter(self, shadow: Shadow, family: int, granules: range, mine: int) -> None:
        latest, phases = shadow.views[family, LATEST], self._phases
        for granule in granules:
            earlier, latest[granule] = latest[granule], mine
            number = earlier >> PHASE_SHIFT
            if family != WRITE and earlier >> THREAD_SHIFT != mine >> THREAD_SHIFT and not phases.is_over(number):
                shadow.slot(family, PEER if number == phases.number else FOREIGN)[granule] = earlier

    def _is_harmless(self, thread: Viewpoint, earlier: int, mine: int, address: int, changes: bool) -> bool:
        if self._phases.is_over(earlier >> PHASE_SHIFT):
            return True
        kinds, phase = {kind_of(earlier), kind_of(mine)}, self._stamps.phases[earlier >> PHASE_SHIFT]
        if kinds == {SIGNAL, ATOMIC} or (kinds <= {WRITE, SIGNAL} and not changes):
            return True
        if kind_of(earlier) == READ and (phase.block, phase.pipe) == (self._core.block, SCALAR):
            return True
        if READ in kinds and self._is_one_load(earlier, mine, address):
            return True
        return thread.past is not None and thread.past.includes(earlier, phase)

    def _is_one_load(self, earlier: int, mine: int, address: int) -> bool:
        """A warp's lanes read an address on one line, and one of them then writes it, as Huawei's lookup does."""
        read, write = (earlier, mine) if kind_of(earlier) == READ else (mine, earlier)
        same_warp = (
            read >> PHASE_SHIFT == write >> PHASE_SHIFT
            and thread_of(read) // WARP_SIZE == thread_of(write) // WARP_SIZE
        )
        return same_warp and self._rewritten.get(address) == (write >> THREAD_SHIFT, line_of(read))
