"""The lanes' accesses to the UB and to global memory. Anything that might be a finding is left to the plain path."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.memory import Buffer, Flags
from npurig_emulator.ascendc.hardware.threads.block import Extents, order_of_threads
from npurig_emulator.ascendc.hardware.threads.races import Phases, Published
from npurig_emulator.ascendc.hardware.threads.stamps import (
    ATOMIC,
    FOREIGN,
    LATEST,
    PEER,
    PHASE_SHIFT,
    READ,
    SIGNAL,
    THREAD_SHIFT,
    WRITE,
    Shadow,
)
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate.threads.values import Active, Unsuited

_ALL_DEFINED = {size: np.ones(size, np.uint8).view(f"u{size}")[0] for size in (1, 2, 4, 8)}
_MOST_IDLE_ATOMICS = 100
"""After so many in a row that change nothing, the lanes may be waiting for another core."""


class LaneMemory:
    """Every change can be taken back."""

    def __init__(self, phases: Phases) -> None:
        self._phases, self._core, self._stamps = phases, phases.core, phases.stamps
        self.extents = Extents()
        self._idle_atomics = 0
        self._undo: list[Callable[[], object]] = []
        self._saved: Counter[int] = Counter()
        self._views: dict[tuple[Buffer, int], tuple[Array, Array | None]] = {}
        self._has_published = any(each.state(Published).words for each in (self._core, self._core.scheduler))

    def take_back(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _save(self, array: Array, indices: Array) -> None:
        """Once as many elements have been saved as the array has, one copy of it does for all the rest."""
        if self._saved[id(array)] <= array.size:
            self._saved[id(array)] += indices.size
            where: Any = indices if self._saved[id(array)] <= array.size else slice(None)
            self._undo.append(partial(array.__setitem__, where, array[where].copy()))

    def _put(self, array: Array, indices: Array, values: Any) -> None:
        self._save(array, indices)
        array[indices] = values

    def is_constant(self, buffer: Buffer) -> bool:
        return self._stamps.shadow_of(self._core, buffer) is None

    def _locate(
        self, buffer: Buffer, offsets: Array, size: int, kind: int, active: Active, place: Place
    ) -> tuple[Array, Array | None, Array]:
        """The buffer's elements of this size, their flags unless all are defined, and the active lanes' indices."""
        offsets = active.packed(offsets)
        start, stop = int(offsets.min()), int(offsets.max()) + size
        if start < 0 or stop > buffer.data.size or (int(np.bitwise_or.reduce(offsets)) | buffer.address) % size:
            raise Unsuited
        if kind != READ and (self._has_published or not buffer.writable):
            raise Unsuited
        self.extents.include(buffer, kind != READ, start, stop)
        if shadow := self._stamps.shadow_of(self._core, buffer):
            self._stamp(shadow, offsets + (buffer.address - shadow.start), size, kind, active, place)
        if (buffer, size) not in self._views:
            whole, dtype = buffer.data.size - buffer.data.size % size, f"u{size}"
            flags = None if buffer.defined.strides == (0,) else buffer.defined[:whole].view(dtype)
            self._views[buffer, size] = buffer.data[:whole].view(dtype), flags
        return *self._views[buffer, size], offsets >> size.bit_length() - 1

    def _read(
        self, buffer: Buffer, offsets: Array, size: int, kind: int, active: Active, place: Place
    ) -> tuple[Array, Array]:
        data, flags, indices = self._locate(buffer, offsets, size, kind, active, place)
        if flags is not None and (flags[indices] != _ALL_DEFINED[size]).any():
            raise Unsuited
        return data, indices

    def load(self, buffer: Buffer, offsets: Array, size: int, active: Active, place: Place) -> Array:
        data, indices = self._read(buffer, offsets, size, READ, active, place)
        return active.spread(data[indices])

    def store(
        self, buffer: Buffer, offsets: Array, bits: Array, active: Active, place: Place, *, volatile: bool
    ) -> None:
        data, flags, indices = self._locate(
            buffer, offsets, bits.itemsize, SIGNAL if volatile else WRITE, active, place
        )
        assert flags is not None
        self._put(data, indices, active.packed(bits))
        self._put(flags, indices, _ALL_DEFINED[bits.itemsize])

    def accumulate(
        self, buffer: Buffer, offsets: Array, function: np.ufunc, values: Array, active: Active, place: Place
    ) -> None:
        data, indices = self._read(buffer, offsets, values.itemsize, ATOMIC, active, place)
        self._save(data, indices)
        function.at(data.view(values.dtype), indices, active.packed(values))

    def accumulate_in_turn(
        self, buffer: Buffer, offsets: Array, function: np.ufunc, values: Array, active: Active, place: Place
    ) -> Array:
        """In an order that follows the seed. Returns what each lane found."""
        data, indices = self._read(buffer, offsets, values.itemsize, ATOMIC, active, place)
        self._save(data, indices)
        order = self._order.permutation(indices.size)
        order = order[np.argsort(indices[order], kind="stable")]
        cells, indices, values = data.view(values.dtype), indices[order], active.packed(values)[order]
        found, edges = cells[indices], np.flatnonzero(np.diff(indices, prepend=-1, append=-1))
        left = function(found, values)
        for start, stop in itertools.pairwise(edges.tolist()):
            if stop - start > 1:
                steps = function.accumulate(
                    np.concatenate([found[start : start + 1], values[start:stop]]), dtype=values.dtype
                )
                found[start:stop], left[start:stop] = steps[:-1], steps[1:]
        cells[indices[edges[1:] - 1]] = left[edges[1:] - 1]
        self._idle_atomics = self._idle_atomics + 1 if found.tobytes() == left.tobytes() else 0
        if self._idle_atomics > _MOST_IDLE_ATOMICS:
            raise Unsuited
        return active.spread(found[np.argsort(order)])

    @cached_property
    def _order(self) -> np.random.Generator:
        return np.random.default_rng(list(order_of_threads(self._core).encode()))

    def _stamp(self, shadow: Shadow, at: Array, size: int, kind: int, active: Active, place: Place) -> None:
        if size < 1 << shadow.shift:
            self._undo.append(partial(shadow.replace, shadow.shift, shadow.slots))
            shadow.fit(size)
        mine = active.numbers << THREAD_SHIFT | (self._phases.number << PHASE_SHIFT | self._stamps.line(place) | kind)
        family = WRITE if kind == SIGNAL else kind
        for part in range(size >> shadow.shift):
            granules = (at >> shadow.shift) + part
            for (other, _), slot in shadow.slots.items():
                if (other != family or other == WRITE) and self._rivals(slot[granules], mine) is not None:
                    raise Unsuited
            self._enter(shadow, family, granules, mine)

    def _enter(self, shadow: Shadow, family: int, granules: Array, mine: Array) -> None:
        latest = shadow.slot(family, LATEST)
        earlier = latest[granules]
        self._put(latest, granules, mine)
        if family != WRITE and (rivals := self._rivals(earlier, mine)) is not None:
            is_peer = earlier >> PHASE_SHIFT == self._phases.number
            for rank, kept in ((PEER, rivals & is_peer), (FOREIGN, rivals & ~is_peer)):
                if kept.any():
                    self._put(shadow.slot(family, rank), granules[kept], earlier[kept])
        if (shared := latest[granules] != mine).any():
            if family == WRITE:
                raise Unsuited
            self._put(shadow.slot(family, PEER), granules[shared], mine[shared])

    def _rivals(self, stamps: Array, mine: Array) -> Flags | None:
        """Which are other threads' uses, and not over. None if none is."""
        if not np.count_nonzero(stamps):
            return None
        rivals = (stamps != 0) & ((stamps ^ mine) >> THREAD_SHIFT != 0)
        numbers = stamps >> PHASE_SHIFT
        open_phases = [each for each in np.unique(numbers[rivals]).tolist() if not self._phases.is_over(each)]
        return rivals & np.isin(numbers, open_phases) if open_phases else None
