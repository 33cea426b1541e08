"""Which accesses of one vector function are certain to happen before which: the check behind `missing-barrier`.

An access follows the loads that its registers wait for, what a barrier has put before it, and earlier accesses through
the same register. What is kept grows with the function's text, and not with the number of its accesses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.iterations import Batch, Unbatchable
from npurig_emulator.ascendc.hardware.progress import NOTHING, Progress
from npurig_emulator.ascendc.place import Place

Kind = Literal["VEC_LOAD", "VEC_STORE", "SCALAR_LOAD", "SCALAR_STORE"]
KINDS: tuple[Kind, ...] = ("VEC_LOAD", "VEC_STORE", "SCALAR_LOAD", "SCALAR_STORE")
_SCALAR_KINDS = frozenset(KINDS[2:])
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
_MAX_PENDING = 1024
"""How many accesses may wait to be entered in a ledger. It changes only the speed."""
_INSTRUCTIONS = 1 << 24
"""More than any source has. An access's stamp is its run times this, plus its instruction's number."""


class Footprint:
    """The UB addresses from `low` to `high`, or some of them. They are listed only to rule out an overlap."""

    __slots__ = ("_some", "high", "low")

    def __init__(self, low: int, high: int, some: Callable[[], slice | Array] | None = None) -> None:
        self.low, self.high, self._some = low, high, some

    def addresses(self) -> slice | Array:
        return self._some() if self._some else slice(self.low, self.high)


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
    """The stamp of the last of some accesses to each UB byte."""

    def __init__(self, capacity: int) -> None:
        self.low, self.high = capacity, 0
        self.runs: dict[int, int] = {}
        self.pending: list[tuple[int, Footprint]] = []
        self._capacity = capacity
        self._last: Array | None = None

    def add(self, number: int, run: int, footprint: Footprint, batch: Batch | None) -> None:
        self.runs[number] = run
        if footprint.low < self.low:
            self.low = footprint.low
        if footprint.high > self.high:
            self.high = footprint.high
        self.pending.append((run * _INSTRUCTIONS + number, footprint))
        if len(self.pending) > _MAX_PENDING:
            self.last(batch)

    def may_race(self, footprint: Footprint, clock: Progress) -> bool:
        if footprint.low >= self.high or footprint.high <= self.low:
            return False
        return not all(clock.includes(number, run) for number, run in self.runs.items())

    def last(self, batch: Batch | None) -> Array:
        if self._last is None:
            self._last = np.zeros(self._capacity, np.int64)
        for stamp, footprint in self.pending:
            addresses = footprint.addresses()
            if batch:
                batch.remember(self._last, addresses)
            self._last[addresses] = stamp
        self.pending = []
        return self._last


class Ordering:
    def __init__(self, capacity: int) -> None:
        self.batch: Batch | None = None
        """The iterations that are tried at once. Then one run stands for an instruction's access on each of them."""
        self._capacity = capacity
        self._events: list[Event] = []
        self._numbers: dict[Event, int] = {}
        self._runs: dict[int, int] = {}
        # A store follows the last one to its bytes, or is a finding. Loads follow each other only through one register.
        self._stores = _Ledger(capacity)
        self._loads: dict[object, _Ledger] = {}
        self._done = dict.fromkeys(KINDS, NOTHING)
        self._floor = dict.fromkeys(KINDS, NOTHING)

    def barrier(self, first: str, second: str) -> None:
        waited = NOTHING
        for kind in _kinds(first):
            waited |= self._done[kind]
        for kind in _kinds(second):
            self._floor[kind] |= waited

    def load(
        self, event: Event, read: Footprint, needed: Footprint, after: Progress = NOTHING
    ) -> tuple[Progress, Race | None]:
        """What the loaded value waits for, and the bytes that a store may not have reached yet.

        A load may read more than it needs, so only a later store to the `needed` bytes is held against it.
        """
        number, clock = self._start(event, after)
        clock, race = self._overlap(self._stores, event, read, clock)
        if event.home not in self._loads:
            self._loads[event.home] = _Ledger(self._capacity)
        self._record(self._loads[event.home], event, number, needed, clock)
        return clock, race

    def store(self, event: Event, written: Footprint, after: Progress = NOTHING) -> Race | None:
        number, clock = self._start(event, after)
        race = self._overlap(self._stores, event, written, clock)[1]
        for loads in self._loads.values():
            race = race or self._overlap(loads, event, written, clock)[1]
        self._record(self._stores, event, number, written, clock)
        return race

    def _start(self, event: Event, after: Progress) -> tuple[int, Progress]:
        """Count a run of an instruction. Returns its number, and what is over once this run is."""
        number = self._numbers.setdefault(event, len(self._events))
        if number == len(self._events):
            self._events.append(event)
        run = self._runs[number] = self._runs.get(number, 0) + 1
        clock = after | self._floor[event.kind]
        if event.kind in _SCALAR_KINDS:  # the scalar unit runs in order
            clock |= self._done["SCALAR_LOAD"] | self._done["SCALAR_STORE"]
        return number, Progress(clock.runs | {number: run})

    def _record(self, ledger: _Ledger, event: Event, number: int, footprint: Footprint, clock: Progress) -> None:
        ledger.add(number, self._runs[number], footprint, self.batch)
        self._done[event.kind] |= clock

    def _overlap(
        self, ledger: _Ledger, event: Event, footprint: Footprint, clock: Progress
    ) -> tuple[Progress, Race | None]:
        if not ledger.may_race(footprint, clock):
            return clock, None
        addresses = footprint.addresses()
        stamps = ledger.last(self.batch)[addresses]
        unordered, learnt = [], {}
        for stamp in {*stamps[:1].tolist(), *stamps[1:][stamps[1:] != stamps[:-1]].tolist()}:
            run, number = divmod(stamp, _INSTRUCTIONS)
            if not clock.includes(number, run):
                if self._events[number].home != event.home:
                    unordered.append(stamp)
                elif event.kind == "VEC_LOAD":
                    learnt[number] = self._runs[number]
        if self.batch and (unordered or learnt):
            raise Unbatchable
        clock |= Progress(learnt)
        if not unordered:
            return clock, None
        hit = np.flatnonzero(np.isin(stamps, unordered))
        raced = hit + addresses.start if isinstance(addresses, slice) else addresses[hit]
        return clock, Race(raced, self._events[stamps[hit[0]] % _INSTRUCTIONS])

    def checkpoint(self) -> Callable[[], None]:
        """Returns what takes the check back to this point, together with `Batch.undo`."""
        done, floor, runs, loads = dict(self._done), dict(self._floor), dict(self._runs), dict(self._loads)
        ledgers = [
            (each, dict(each.runs), each.low, each.high, each.pending[:]) for each in (self._stores, *loads.values())
        ]

        def restore() -> None:
            self._done, self._floor, self._runs, self._loads = dict(done), dict(floor), dict(runs), dict(loads)
            for ledger, its_runs, low, high, pending in ledgers:
                ledger.runs, ledger.low, ledger.high, ledger.pending = dict(its_runs), low, high, pending[:]

        return restore


@cache
def _kinds(name: str) -> list[Kind]:
    return [kind for kind in KINDS if kind.startswith(name.removesuffix("ALL"))]
