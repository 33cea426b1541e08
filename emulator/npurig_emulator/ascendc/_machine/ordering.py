"""Which accesses of one vector function are certain to happen before which: the check behind `missing-barrier`.

Each access gets a bit, and "what has happened by now" is an integer with those bits set. An access follows the loads
that its registers wait for, what a barrier has put before it, and earlier accesses through the same register.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc._machine.turns import Batch, Unbatchable
from npurig_emulator.ascendc._place import Place

Kind = Literal["VEC_LOAD", "VEC_STORE", "SCALAR_LOAD", "SCALAR_STORE"]
KINDS: tuple[Kind, ...] = ("VEC_LOAD", "VEC_STORE", "SCALAR_LOAD", "SCALAR_STORE")
BARRIERS = {
    "VST_VLD": ("VEC_STORE", "VEC_LOAD"),
    "VST_VST": ("VEC_STORE", "VEC_STORE"),
    "VST_LD": ("VEC_STORE", "SCALAR_LOAD"),
    "VST_ST": ("VEC_STORE", "SCALAR_STORE"),
    "VLD_VST": ("VEC_LOAD", "VEC_STORE"),
    "VLD_ST": ("VEC_LOAD", "SCALAR_STORE"),
    "ST_VLD": ("SCALAR_STORE", "VEC_LOAD"),
    "ST_VST": ("SCALAR_STORE", "VEC_STORE"),
    "LD_VST": ("SCALAR_LOAD", "VEC_STORE"),
    "VV_ALL": ("VEC_ALL", "VEC_ALL"),
    "VS_ALL": ("VEC_ALL", "SCALAR_ALL"),
    "SV_ALL": ("SCALAR_ALL", "VEC_ALL"),
}
"""The legal pairs, by the compiler's names for them."""
MAX_ACCESSES = 50_000
"""Each access makes the next dearer, so the check ends here. That is over fifty passes through the whole UB."""
_MAX_PENDING = 1024


class Footprint(NamedTuple):
    """Some UB addresses, between `low` and `high`. They are listed only if an overlap has to be ruled out."""

    low: int
    high: int
    addresses: Callable[[], slice | Array]


class Event(NamedTuple):
    kind: Kind
    place: Place
    home: object
    """The register that it loads or stores."""

    def barrier_before(self, kind: Kind) -> str:
        return f"LocalMemBar<MemType::{self.kind}, MemType::{kind}>()"


class Race(NamedTuple):
    addresses: Array
    earlier: Event
    """The unordered access at the first of the addresses."""


class _Ledger:
    """The last load, or the last store, of each UB byte."""

    def __init__(self, capacity: int) -> None:
        self.events, self.low, self.high = 0, capacity, 0
        self.pending: list[tuple[int, Footprint]] = []
        self._capacity = capacity
        self._last: Array | None = None

    def add(self, number: int, footprint: Footprint, batch: Batch | None) -> None:
        self.events |= 1 << number
        self.low, self.high = min(self.low, footprint.low), max(self.high, footprint.high)
        self.pending.append((number, footprint))
        if len(self.pending) > _MAX_PENDING:
            self.last(batch)

    def last(self, batch: Batch | None) -> Array:
        if self._last is None:
            self._last = np.zeros(self._capacity, np.int32)
        for number, footprint in self.pending:
            addresses = footprint.addresses()
            if batch:
                batch.remember(self._last, addresses)
            self._last[addresses] = number
        self.pending = []
        return self._last


class Ordering:
    def __init__(self, capacity: int) -> None:
        self.batch: Batch | None = None
        """The turns that are being tried at once. Then one event stands for an instruction's access on each of them."""
        self._events: list[Any] = [None]
        self._room = MAX_ACCESSES
        self._loads, self._stores = _Ledger(capacity), _Ledger(capacity)
        self._done = dict.fromkeys(KINDS, 0)
        self._floor = dict.fromkeys(KINDS, 0)
        self._repeats: dict[Event, int] = {}

    def barrier(self, first: str, second: str) -> None:
        waited = 0
        for kind in _kinds(first):
            waited |= self._done[kind]
        for kind in _kinds(second):
            self._floor[kind] |= waited

    def load(self, event: Event, read: Footprint, needed: Footprint, after: int = 0) -> tuple[int, Race | None]:
        """What the loaded value waits for, and the bytes that a store may not have reached yet.

        A load may read more than it needs, so only a later store to the `needed` bytes is held against it.
        """
        if self._full():
            return 0, None
        clock, race = self._overlap(self._stores, event, read, self._start(event, after))
        return self._record(self._loads, event, needed, clock), race

    def store(self, event: Event, written: Footprint, after: int = 0) -> Race | None:
        if self._full():
            return None
        clock = self._start(event, after)
        race = self._overlap(self._stores, event, written, clock)[1]
        race = race or self._overlap(self._loads, event, written, clock)[1]
        self._record(self._stores, event, written, clock)
        return race

    def _full(self) -> bool:
        if self._room == 0:
            return True
        self._room -= self.batch.turns if self.batch else 1
        if self.batch and self._room <= 0:
            raise Unbatchable
        return False

    def _start(self, event: Event, after: int) -> int:
        clock = after | self._floor[event.kind] | self._repeats.get(event, 0)
        if event.kind.startswith("SCALAR"):  # the scalar unit runs in order
            clock |= self._done["SCALAR_LOAD"] | self._done["SCALAR_STORE"]
        return clock

    def _record(self, ledger: _Ledger, event: Event, footprint: Footprint, clock: int) -> int:
        number = len(self._events)
        self._events.append(event)
        ledger.add(number, footprint, self.batch)
        bit = 1 << number
        self._repeats[event] = self._repeats.get(event, 0) | bit
        self._done[event.kind] |= clock | bit
        return clock | bit

    def _overlap(self, ledger: _Ledger, event: Event, footprint: Footprint, clock: int) -> tuple[int, Race | None]:
        if footprint.low >= ledger.high or footprint.high <= ledger.low or not ledger.events & ~clock:
            return clock, None
        addresses = footprint.addresses()
        numbers = ledger.last(self.batch)[addresses]
        unordered, learnt = [], 0
        for number in {*numbers[:1].tolist(), *numbers[1:][numbers[1:] != numbers[:-1]].tolist()}:
            if number and not clock >> number & 1:
                earlier = self._events[number]
                if earlier.home != event.home:
                    unordered.append(number)
                elif event.kind == "VEC_LOAD":
                    learnt |= self._repeats[earlier]
        if self.batch and (unordered or learnt):
            raise Unbatchable
        if not unordered:
            return clock | learnt, None
        hit = np.flatnonzero(np.isin(numbers, unordered))
        raced = hit + addresses.start if isinstance(addresses, slice) else addresses[hit]
        return clock | learnt, Race(raced, self._events[numbers[hit[0]]])

    def checkpoint(self) -> Callable[[], None]:
        """Returns what takes the check back to this point, together with `Batch.undo`."""
        count, room = len(self._events), self._room
        tables = dict(self._done), dict(self._floor), dict(self._repeats)
        ledgers = [(each, each.events, each.low, each.high, each.pending[:]) for each in (self._loads, self._stores)]

        def restore() -> None:
            del self._events[count:]
            self._room = room
            self._done, self._floor, self._repeats = dict(tables[0]), dict(tables[1]), dict(tables[2])
            for ledger, events, low, high, pending in ledgers:
                ledger.events, ledger.low, ledger.high, ledger.pending = events, low, high, pending[:]

        return restore


def _kinds(name: str) -> list[Kind]:
    return [kind for kind in KINDS if kind.startswith(name.removesuffix("ALL"))]
