"""How a vector function reaches the UB, with every check. An access serves one iteration of a loop, or a `Batch`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array, Bytes
from npurig.device.errors import FindingKind
from npurig_emulator.ascendc.hardware.core import Access, Core, Observer
from npurig_emulator.ascendc.hardware.iterations import Batch, Sweep, Unbatchable, line
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer, all_set, misaligned, require_reachable
from npurig_emulator.ascendc.hardware.ordering import Event, Footprint, Ordering, Race
from npurig_emulator.ascendc.hardware.progress import Progress
from npurig_emulator.ascendc.hardware.registers import OUTSIDE, RACED, UNWRITTEN, Carry, Origin
from npurig_emulator.ascendc.hardware.tape import Step
from npurig_emulator.ascendc.place import Place

RESERVED_BYTES = 8192
"""The UB goes on beyond what a kernel may allocate, so a tail may read this far past the end."""


class Loaded(NamedTuple):
    data: Bytes
    flaws: Bytes | None
    origin: Origin | None
    after: Progress


class _Run:
    """`size` bytes at an offset that moves by `step` on each iteration. With no step there is one iteration."""

    __slots__ = ("extent", "iterations", "low", "size", "start", "step")

    def __init__(self, start: int, size: int, step: int = 0, iterations: int = 1) -> None:
        self.start, self.size, self.step, self.iterations = start, size, step, iterations
        travel = step * (iterations - 1)
        self.low, self.extent = (start + travel, size - travel) if travel < 0 else (start, size + travel)

    def of(self, array: Array, origin: int = 0) -> Array:
        """A view of these bytes of an array, which begins at `origin`."""
        start = self.start - origin
        if not self.step:
            return array[start : start + self.size]
        if self.step == self.size:
            return array[start : start + self.extent].reshape(-1, self.size)
        return np.ndarray((self.iterations, self.size), array.dtype, array.data, start, (self.step, 1))

    def pattern(self, enabled: Flags | None) -> Flags | None:
        """Which bytes of the extent are touched, or None if all are."""
        if not self.step or (enabled is None and abs(self.step) <= self.size):
            return enabled
        touched = np.zeros(self.extent, np.bool_)
        self.of(touched, self.low)[...] = True if enabled is None else enabled
        return touched

    def footprint(self, base: int, enabled: Flags | None = None) -> Footprint:
        low, high = base + self.low, base + self.low + self.extent
        if enabled is None and abs(self.step) <= self.size:
            return Footprint(low, high)

        def addresses() -> slice | Array:
            touched = self.pattern(enabled)
            return slice(low, high) if touched is None else np.flatnonzero(touched) + low

        return Footprint(low, high, addresses)


class Running:
    """The vector function that a core is in, if any."""

    unit: VectorUnit | None = None


class VectorFunctions(Observer):
    """All of a vector function's accesses are over when it returns, so each has a unit of its own."""

    def enter_vector_scope(self, core: Core, place: Place) -> None:
        core.state(Running).unit = VectorUnit(core)

    def leave_vector_scope(self, core: Core, place: Place) -> None:
        for carry in vector_unit(core).carries:
            require_flushed(carry)
        core.state(Running).unit = None


class UndefinedStores:
    """For each buffer, the last store that put undefined lanes in it. A finding on its bytes names that store."""

    def __init__(self) -> None:
        self._notes: dict[tuple[str, int], tuple[FindingKind, str]] = {}
        self._over_read = ""
        """The last note on lanes from beyond a buffer's end. They may have moved on to another buffer since."""

    def add(self, pointer: Pointer, place: Place, kind: FindingKind, cause: str) -> None:
        note = f". The store at {place} put undefined lanes in {pointer.buffer}, which come from {cause}"
        self._notes[pointer.buffer.space, pointer.buffer.address] = kind, note
        if kind == "out-of-bounds":
            self._over_read = note

    def report(self, pointer: Pointer, detail: str, place: Place) -> None:
        """That the undefined byte at `pointer` is used."""
        kind, note = self._notes.get((pointer.buffer.space, pointer.buffer.address), ("uninitialized", ""))
        place.report(kind, detail + note + (self._over_read if kind == "uninitialized" else ""))


def vector_unit(core: Core) -> VectorUnit:
    return core.state(Running).unit or VectorUnit(core)


def require_flushed(carry: Carry) -> None:
    if carry.stored and carry.place and (held := carry.stored.address % BLOCK_BYTES):
        detail = f"what this store puts in the {held} bytes before {carry.stored} stays in the unaligned register"
        carry.place.report("uninitialized", f"{detail}; end the stream with StoreUnAlignPost at that address")


class VectorUnit:
    def __init__(self, core: Core) -> None:
        self._core, self._ub = core, core.ub.whole
        self.carries: dict[Carry, None] = {}
        """The unaligned registers whose streams of stores are open."""
        self.skipped_steps = 0
        """The steps that batches have saved."""

    @cached_property
    def ordering(self) -> Ordering:
        return Ordering(self._ub.data.size)

    @property
    def batch(self) -> Batch | None:
        return self.ordering.batch

    def read(self, pointer: Pointer, size: int, alignment: int, event: Event) -> Loaded:
        """A load has no mask, so a tail reads past its data. That matters only if such a lane is used."""
        place = event.place
        self.require_aligned(pointer, alignment, "read", place)
        buffer, offset = pointer
        inside = size
        if offset < 0 or offset + size > buffer.data.size:
            if line(offset)[1]:
                raise Unbatchable
            if offset < 0 or pointer.address + size > self._ub.data.size + RESERVED_BYTES:
                raise place.finding("out-of-bounds", f"a read of {size} bytes at {pointer}")
            inside = max(buffer.data.size - offset, 0)
        run = self._visit(pointer, inside, False, None, event)
        head = _Run(run.start, 1 if inside else 0, run.step, run.iterations)
        after, race = self.ordering.load(event, run.footprint(buffer.address), head.footprint(buffer.address))
        data, defined = run.of(buffer.data), run.of(buffer.defined)
        padded = _padded(data, size)
        if tape := self._core.tape:
            in_place = partial(_in_place, run, buffer.address) if inside == size else None
            tape.note(Step(partial(_load_again, run, buffer.address, size), (), padded, in_place=in_place))
        if inside == size and not race and 0 not in defined.tobytes():
            return Loaded(padded, None, None, after)
        flaws = np.empty_like(padded)
        flaws[..., :inside], flaws[..., inside:] = ~defined * np.uint8(UNWRITTEN), OUTSIDE
        if race:
            flaws[race.addresses - pointer.address] |= RACED
        return Loaded(padded, flaws, Origin(pointer, place, _overtaken(race)), after)

    def write(
        self,
        pointer: Pointer,
        data: Bytes,
        alignment: int,
        event: Event,
        after: Progress,
        enabled: Flags | None = None,
        defined: Flags | None = None,
    ) -> None:
        """Only the bytes that `enabled` selects are written, and only they must lie inside the buffer.

        `defined` is false for the bytes that the store leaves undefined, and true for those that it does not write.
        """
        place, size, whole = event.place, data.shape[-1], data
        self.require_aligned(pointer, alignment, "write", place)
        if enabled is not None:
            ever = enabled if enabled.ndim == 1 else np.logical_or.reduce(enabled)
            size = ever.tobytes().rfind(1) + 1
            data, enabled = data[..., :size], enabled[..., :size]
            enabled = None if np.count_nonzero(enabled) == enabled.size else enabled
        buffer, offset = pointer
        if size and (offset < 0 or offset + size > buffer.data.size):
            raise place.finding("out-of-bounds", f"a write of {size} bytes at {pointer}")
        run = self._visit(pointer, size, True, enabled, event)
        _require_ordered(self.ordering.store(event, run.footprint(buffer.address, enabled), after), pointer, event)
        if not size:
            return
        target, known = run.of(buffer.data), run.of(buffer.defined)
        if tape := self._core.tape:
            tape.is_whole &= defined is None
            tape.note(Step(partial(_store_again, run, buffer.address, enabled), (whole,), None))

        def store() -> None:
            _store(target, known, data, enabled)
            if defined is not None:
                np.logical_and(known, defined[..., :size], out=known)

        if self.batch:
            self.batch.postpone(store, target, known)
        else:
            store()

    def gather(
        self, base: Pointer, offsets: Array, width: int, enabled: Flags | None, event: Event, after: Progress
    ) -> Loaded:
        """Runs of `width` bytes at these offsets, side by side. Disabled ones are zero and may lie anywhere."""
        buffer, place = base and base.buffer, event.place
        starts, used = self._starts(base, offsets, width, enabled, "read", place)
        beyond = used & ((starts < 0) | (starts + width > self._ub.data.size + RESERVED_BYTES))
        _require_none(beyond, starts, base, f"a read of {width} bytes", place)
        addresses = (starts[..., None] + np.arange(width)).reshape(*starts.shape[:-1], -1)
        used = used.repeat(width, axis=-1)
        inside = used & (addresses >= buffer.address) & (addresses < buffer.address + buffer.data.size)
        footprint = self._visit_each(base, addresses[inside], False, event)
        heads = starts[inside[..., ::width]]
        first_bytes = Footprint(footprint.low, footprint.high, lambda: heads)
        after, race = self.ordering.load(event, footprint, first_bytes, after)
        data, defined = self._ub.data.take(addresses, mode="clip"), self._ub.defined.take(addresses, mode="clip")
        data = np.where(inside, data, used * np.uint8(POISON_BYTE))
        flaws = np.where(inside, ~defined * np.uint8(UNWRITTEN), used * np.uint8(OUTSIDE))
        if race:
            flaws[inside & np.isin(addresses, race.addresses)] |= RACED
        if not flaws.any():
            return Loaded(data, None, None, after)
        return Loaded(data, flaws, Origin(base, place, _overtaken(race)), after)

    def scatter(
        self,
        base: Pointer,
        offsets: Array,
        data: Bytes,
        enabled: Flags | None,
        event: Event,
        after: Progress,
        defined: Flags | None,
    ) -> None:
        """Cuts the data into a run for each offset. `enabled` selects bytes. Where runs disagree, none is certain."""
        buffer, place, width = base and base.buffer, event.place, data.shape[-1] // offsets.shape[-1]
        starts = self._starts(base, offsets, width, None, "write", place)[0]
        addresses = (starts[..., None] + np.arange(width)).reshape(*starts.shape[:-1], -1)
        if self.batch and addresses.ndim == 1:
            raise Unbatchable
        addresses, data, used = np.broadcast_arrays(addresses, data, True if enabled is None else enabled)
        beyond = used & ((addresses < buffer.address) | (addresses >= buffer.address + buffer.data.size))
        _require_none(beyond, addresses, base, "a write", place)
        addresses, data = addresses[used], data[used]
        footprint = self._visit_each(base, addresses, True, event)
        _require_ordered(self.ordering.store(event, footprint, after), base, event)
        if self.batch:
            if addresses.size and np.bincount(addresses - footprint.low).max() > 1:
                raise Unbatchable
            self.batch.remember(self._ub.data, addresses)
            self.batch.remember(self._ub.defined, addresses)
        self._ub.data[addresses], self._ub.defined[addresses] = data, True
        if defined is not None:
            self._ub.defined[addresses[~defined[used]]] = False
        disputed = addresses[self._ub.data[addresses] != data]
        self._ub.data[disputed], self._ub.defined[disputed] = POISON_BYTE, False

    def scalar(self, pointer: Pointer, size: int, writes: bool, place: Place) -> None:
        """Check the order of an access by the function's scalar unit."""
        event = Event("SCALAR_STORE" if writes else "SCALAR_LOAD", place, "scalar")
        footprint = _Run(pointer.address, size).footprint(0)
        race = self.ordering.store(event, footprint) if writes else self.ordering.load(event, footprint, footprint)[1]
        _require_ordered(race, pointer, event)

    def require_aligned(self, pointer: Pointer, alignment: int, verb: str, place: Place) -> None:
        require_reachable(pointer, verb == "write", place)
        start, step = line(pointer.offset)
        if (pointer.buffer.address + start) % alignment or step % alignment:
            raise misaligned(Pointer(pointer.buffer, start), verb, alignment, place)

    def _starts(
        self, base: Pointer, offsets: Array, width: int, enabled: Flags | None, verb: str, place: Place
    ) -> tuple[Array, Flags]:
        self.require_aligned(base, width, verb, place)
        starts, used = np.broadcast_arrays(np.asarray(base.address) + offsets, True if enabled is None else enabled)
        return starts, used

    def _visit(self, pointer: Pointer, size: int, writes: bool, enabled: Flags | None, event: Event) -> _Run:
        (start, step), batch, place = line(pointer.offset), self.ordering.batch, event.place
        run = _Run(start, size, step, batch.iterations) if batch and step and size else _Run(start, size)
        if size:
            if batch:
                batch.admit(Sweep(pointer.buffer.address + start, size, step, writes, event.home))
            self.report(Access(Pointer(pointer.buffer, run.low), run.extent, writes, "V", place, run.pattern(enabled)))
        return run

    def _visit_each(self, base: Pointer, addresses: Array, writes: bool, event: Event) -> Footprint:
        if not addresses.size:
            return Footprint(self._ub.data.size, 0, lambda: addresses)
        low, high = int(addresses.min()), int(addresses.max()) + 1
        if self.batch:
            self.batch.admit(Sweep(low, high - low, None, writes, event.home))
        touched = np.zeros(high - low, np.bool_)
        touched[addresses - low] = True
        first = Pointer(base.buffer, low - base.buffer.address)
        self.report(Access(first, high - low, writes, "V", event.place, touched))
        return Footprint(low, high, lambda: addresses)

    def report(self, access: Access) -> None:
        if batch := self.ordering.batch:
            batch.accesses.append(access)
        else:
            if tape := self._core.tape:
                tape.accesses.append(access)
            for observer in self._core.observers:
                observer.access(self._core, access)


def _padded(data: Bytes, size: int) -> Bytes:
    """A copy. What lies past the buffer's end is poison."""
    if data.shape[-1] == size:
        return data.copy()
    padded = np.empty((*data.shape[:-1], size), np.uint8)
    padded[..., : data.shape[-1]], padded[..., data.shape[-1] :] = data, POISON_BYTE
    return padded


def _store(target: Bytes, known: Flags, data: Bytes, enabled: Flags | None) -> None:
    if enabled is None:
        target[...] = data
        known.fill(True)
    else:
        np.copyto(target, data, where=enabled)
        np.logical_or(known, enabled, out=known)


def _in_place(run: _Run, base: int, core: Core) -> Bytes:
    return run.of(core.ub.whole.data, -base)


def _load_again(run: _Run, base: int, size: int, core: Core) -> Bytes:
    return _padded(_in_place(run, base, core), size)


def _store_again(run: _Run, base: int, enabled: Flags | None, core: Core, data: Bytes) -> None:
    ub = core.ub.whole
    _store(run.of(ub.data, -base), run.of(ub.defined, -base), data[..., : run.size], enabled)


def joined(accesses: list[Access], *, always: bool = False) -> Iterator[Access]:
    """One access for those that a line makes to a buffer. Those of an inner loop fill each other's gaps.

    Unless `always`, those that have no gaps are not worth the time.
    """
    groups: dict[object, list[Access]] = {}
    for access in accesses:
        groups.setdefault((access.place, access.writes, access.pointer.buffer), []).append(access)
    for group in groups.values():
        first = group[0]
        if len(group) == 1 or (not always and all(each.enabled is None for each in group)):
            yield from group
            continue
        low = min(each.pointer.offset for each in group)
        touched = np.zeros(max(each.pointer.offset + each.size for each in group) - low, np.bool_)
        for each in group:
            part = touched[each.pointer.offset - low :][: each.size]
            part |= True if each.enabled is None else each.enabled
        enabled = None if all_set(touched) else touched
        yield Access(Pointer(first.pointer.buffer, low), touched.size, first.writes, "V", first.place, enabled)


def _overtaken(race: Race | None) -> str:
    if not race:
        return ""
    return f"may overtake the store at {race.earlier.place}; put {race.earlier.barrier_before('VEC_LOAD')} between them"


def _require_ordered(race: Race | None, pointer: Pointer, event: Event) -> None:
    if race:
        where = Pointer(pointer.buffer, int(race.addresses[0]) - pointer.buffer.address)
        this, that = (each.kind.partition("_")[2].lower() for each in (event, race.earlier))
        detail = f"the {this} at {where} may overtake the {that} at {race.earlier.place}"
        event.place.report(
            "missing-barrier",
            f"{detail}; put {race.earlier.barrier_before(event.kind)} between them",
            race.earlier.place,
        )


def _require_none(wrong: Flags, addresses: Array, base: Pointer, what: str, place: Place) -> None:
    if wrong.any():
        where = Pointer(base.buffer, int(addresses[wrong][0]) - base.buffer.address)
        raise place.finding("out-of-bounds", f"{what} at {where}")
