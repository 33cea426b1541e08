"""The scalar unit's data cache. Each core has its own copy of the lines of global memory that it has used.

Values here always go straight to memory. This follows what a card's caches would hold, and reports where that differs.
A card may drop a line at any time, and need not, so no line is dropped until the kernel says so.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from npurig_emulator.ascendc.hardware.clocks import PIPES, SCALAR, Mark
from npurig_emulator.ascendc.hardware.core import POLLS, Access, Core
from npurig_emulator.ascendc.hardware.memory import Flags, Pointer
from npurig_emulator.ascendc.place import Place

LINE_BYTES = 64
_FLUSH = "DataCacheCleanAndInvalid"
Unfinished = Callable[[Core, int, int], Iterable[tuple[int, int, Place]]]
"""Gives the start, the end and the place of each write in a range that the scalar unit has not waited for."""


@dataclass(eq=False, slots=True)
class _Copy:
    """One core's copy of one line. A set of its bytes is an integer with a bit for each."""

    block: int
    stored_at: Place
    dirty: int = 0
    stored_when: int = 0
    stale: dict[Place, int] = field(default_factory=dict)
    """The bytes that memory may hold newer values of, by the place that wrote them."""
    flushed_when: int | None = None
    """A flushed copy is kept if it was dirty, since other cores must come after the flush."""


def _bits(start: int, stop: int, line: int) -> int:
    first, last = max(start - line * LINE_BYTES, 0), min(stop - line * LINE_BYTES, LINE_BYTES)
    return (1 << last) - (1 << first) if first < last else 0


def _touched(access: Access, line: int) -> int:
    start = access.pointer.address
    if access.enabled is None:
        return _bits(start, start + access.size, line)
    return _packed(access.enabled[_part(access, line)], start, line)


def _changed(access: Access, line: int) -> int:
    if access.data is None or access.mode == "atomic":
        return _touched(access, line)
    part, (buffer, offset) = _part(access, line), access.pointer
    differs = np.asarray(access.data[part]) != buffer.data[offset:][part]
    return _touched(access, line) & _packed(differs | ~buffer.defined[offset:][part], access.pointer.address, line)


def _part(access: Access, line: int) -> slice:
    first = line * LINE_BYTES - access.pointer.address
    return slice(max(first, 0), min(first + LINE_BYTES, access.size))


def _packed(flags: Flags, start: int, line: int) -> int:
    bits = int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
    return bits << max(start - line * LINE_BYTES, 0)


def _is_over(core: Core, copy: _Copy, time: int | None, pipe: int) -> bool:
    """Whether what the copy's core did at that time comes before this pipe's next access."""
    if time is None or copy.block == core.block:
        return time is not None
    times = core.clocks.others[pipe].get(copy.block)
    return times is not None and times[SCALAR] >= time


def _first(access: Access, line: int, bits: int) -> Pointer:
    buffer = access.pointer.buffer
    return Pointer(buffer, line * LINE_BYTES + (bits & -bits).bit_length() - 1 - buffer.address)


class ScalarCaches:
    """Those of all the cores of a launch."""

    def __init__(self) -> None:
        self._lines: list[int] = []
        """In order, those that any core has held."""
        self._held: defaultdict[int, dict[int, _Copy]] = defaultdict(dict)
        """By block, then by line."""
        self._holders: dict[int, dict[int, _Copy]] = {}
        """The same, by line and then by block."""
        self._written: defaultdict[int, dict[int, _Copy]] = defaultdict(dict)
        """By line and then by block, the latest copy that was made dirty."""

    def through(self, core: Core, access: Access, unfinished: Unfinished) -> None:
        """A scalar load or store."""
        start = access.pointer.address
        for line in range(start // LINE_BYTES, (start + access.size - 1) // LINE_BYTES + 1):
            own = self._held[core.block].get(line) or self._load(core, access, line, unfinished)
            if access.writes:
                self._store(core, access, line, own)
            elif own.stale or line in self._written:
                self._read(core, access, line, own)

    def past(self, core: Core, access: Access) -> None:
        """Any other access to global memory."""
        start, lines, pipe = access.pointer.address, self._lines, PIPES.index(access.pipe)
        first, last = start // LINE_BYTES, (start + access.size - 1) // LINE_BYTES
        for line in lines[bisect_left(lines, first) : bisect_left(lines, last + 1)]:
            if not access.writes:
                self._require_visible(core, access, line, pipe)
            elif changed := _changed(access, line):
                for copy in self._unflushed(core, line, pipe):
                    detail = f"this write at {_first(access, line, changed)} may be undone by the cache line of"
                    _report_dirty(core, access, copy, detail)
                self._outdate(line, changed, access.place, None)

    def flush(self, core: Core, address: int | None) -> None:
        """Write back and drop one line, or all."""
        held = self._held[core.block]
        core.clocks.now += 1
        for line in list(held) if address is None else held.keys() & {address // LINE_BYTES}:
            copy = held.pop(line)
            self._write_back(core, line, copy)
            copy.flushed_when = core.clocks.now
            del self._holders[line][core.block]

    def end_block(self, core: Core, *, writes_back: bool) -> None:
        """Its lines stay dirty here, since no other block can wait for this."""
        for line, copy in self._held[core.block].items():
            if writes_back:
                self._write_back(core, line, copy)
            elif copy.dirty:
                detail = "this scalar store is still in the cache when the kernel ends, and with --cce-no-dcache-flush"
                copy.stored_at.report("stale-cache", f"{detail} it is lost. Call {_FLUSH} after it")

    def _write_back(self, core: Core, line: int, own: _Copy) -> None:
        """Cores may store the same values in one line, if each stores all of them."""
        for rival in self._unflushed(core, line, SCALAR, own) if own.dirty else ():
            if rival.dirty & ~own.dirty:
                _report_shared_line(core, own, rival, "this scalar write")

    def _load(self, core: Core, access: Access, line: int, unfinished: Unfinished) -> _Copy:
        if line not in self._holders:
            self._holders[line] = {}
            insort(self._lines, line)
        own = self._held[core.block][line] = self._holders[line][core.block] = _Copy(core.block, access.place)
        polled = _touched(access, line) if access.mode == "poll" else 0
        for start, stop, place in unfinished(core, line * LINE_BYTES, (line + 1) * LINE_BYTES):
            own.stale[place] = own.stale.get(place, 0) | _bits(start, stop, line) & ~polled
        return own

    def _read(self, core: Core, access: Access, line: int, own: _Copy) -> None:
        self._require_visible(core, access, line, SCALAR, own)
        for place, bits in own.stale.items():
            if old := bits & _touched(access, line):
                access.place.report(
                    "stale-cache",
                    f"this read of {_first(access, line, old)} may miss the write at {place}, because the scalar "
                    f"unit's cache held the line before that was over. Call {_FLUSH} before the read",
                    place,
                )

    def _store(self, core: Core, access: Access, line: int, own: _Copy) -> None:
        touched, rivals = _touched(access, line), self._unflushed(core, line, SCALAR, own)
        # Only a store that another copy could disagree with is worth comparing.
        changed = _changed(access, line) if rivals or len(self._holders[line]) > 1 else touched
        own.dirty, own.stored_at, own.stored_when = own.dirty | touched, access.place, core.clocks.now
        self._written[line][core.block] = own
        if rivals := [each for each in rivals if changed or (each.dirty ^ own.dirty) & touched]:
            _report_shared_line(core, own, rivals[0], f"this scalar write at {access.pointer}")
        else:
            self._require_fresh(access, line, own)
        self._outdate(line, changed, access.place, own)

    def _require_fresh(self, access: Access, line: int, own: _Copy) -> None:
        for place, bits in own.stale.items():
            own.stale[place] = old = bits & ~own.dirty
            if old:
                access.place.report(
                    "stale-cache",
                    f"this scalar store will write its whole {LINE_BYTES}-byte line back, with an old value of "
                    f"{_first(access, line, old)}, over the write at {place}. Wait for that write and call {_FLUSH} "
                    "before the store, or write with DataCopyPad",
                    place,
                )

    def _outdate(self, line: int, changed: int, place: Place, writer: _Copy | None) -> None:
        for copy in self._holders[line].values():
            if changed and copy is not writer:
                copy.stale[place] = copy.stale.get(place, 0) | changed

    def _unflushed(self, core: Core, line: int, pipe: int, own: _Copy | None = None) -> list[_Copy]:
        copies = self._written.get(line, {}).values()
        return [each for each in copies if each is not own and not _is_over(core, each, each.flushed_when, pipe)]

    def _require_visible(self, core: Core, access: Access, line: int, pipe: int, own: _Copy | None = None) -> None:
        wanted = _touched(access, line) & ~(own.dirty if own else 0)
        for copy in self._unflushed(core, line, pipe, own):
            if not (hidden := copy.dirty & wanted):
                continue
            if access.mode in POLLS and copy.flushed_when:  # whoever sees a flag knows that its flush is over
                core.clocks.wait(SCALAR, Mark().reaching(SCALAR, copy.flushed_when).seen_from_outside(copy.block))
            elif _is_over(core, copy, copy.stored_when, pipe):  # or else it is a race, and has been reported as one
                _report_dirty(core, access, copy, f"this read of {_first(access, line, hidden)} may not see")


def _report_dirty(core: Core, access: Access, copy: _Copy, opening: str) -> None:
    owner = "the" if copy.block == core.block else f"{core.team.name(copy.block)}'s"
    access.place.report(
        "stale-cache",
        f"{opening} {owner} scalar store at {copy.stored_at}, which may still be in the cache. "
        f"Call {_FLUSH} after that store, and before what orders the two",
        copy.stored_at,
    )


def _report_shared_line(core: Core, own: _Copy, rival: _Copy, opening: str) -> None:
    is_ordered = _is_over(core, rival, rival.stored_when, SCALAR)
    remedy = f"Call {_FLUSH} after that store" if is_ordered else "Give each core its own line"
    own.stored_at.report(
        "stale-cache" if is_ordered else "race",
        f"{opening} is in the same {LINE_BYTES}-byte cache line as {core.team.name(rival.block)}'s at "
        f"{rival.stored_at}. "
        "Each core writes back its own copy of the whole line, so one value may be lost. "
        f"{remedy}, or write with DataCopyPad",
        rival.stored_at,
    )
