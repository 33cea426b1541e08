"""Synchronisation between cores, and scalar access to global memory that other cores watch.

Huawei implements some of these calls by polling a workspace. Here they only wait, and leave the workspace alone.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any

import numpy as np

from npurig.device.dtypes import as_bytes
from npurig_emulator.ascendc.hardware.clocks import SCALAR, Mark
from npurig_emulator.ascendc.hardware.core import POLLS, Access, Core, Mode
from npurig_emulator.ascendc.hardware.memory import Pointer, all_set
from npurig_emulator.ascendc.hardware.scalar_cache import ScalarCaches
from npurig_emulator.ascendc.hardware.scalar_unit import number
from npurig_emulator.ascendc.hardware.team import SPLIT_ARCHITECTURES
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.place import Place

LIBRARY = Library(
    "AscendC",
    """
    enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
    enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
    """,
)
_WORKSPACES = "const GlobalTensor<int32_t>& shared, const LocalTensor<int32_t>& own"


class _Meetings:
    """What the blocks of a launch have told each other."""

    def __init__(self) -> None:
        self.arrived: defaultdict[Hashable, list[Mark]] = defaultdict(list)
        self.merged: dict[Hashable, Mark] = {}
        self.posted: defaultdict[Hashable, deque[Mark]] = defaultdict(deque)


class _Visits:
    def __init__(self) -> None:
        self.counts: Counter[Hashable] = Counter()
        self.invalidated = False

    def next(self, key: Hashable) -> int:
        self.counts[key] += 1
        return self.counts[key]


def _arrive(core: Core, name: Hashable, mark: Mark) -> None:
    meeting = name, core.state(_Visits).next(("arrive", name))
    core.scheduler.state(_Meetings).arrived[meeting].append(mark.seen_from_outside(core.block))


def _await_all(core: Core, name: Hashable, expected: int, what: str, place: Place) -> None:
    meetings, meeting = core.scheduler.state(_Meetings), (name, core.state(_Visits).next(("await", name)))
    marks = meetings.arrived[meeting]
    core.scheduler.wait(core.block, lambda: len(marks) >= expected, what, place)
    if meeting not in meetings.merged:
        meetings.merged[meeting] = reduce(Mark.joined, marks)
    core.clocks.wait(SCALAR, meetings.merged[meeting])


def _post(core: Core, name: Hashable) -> None:
    core.scheduler.state(_Meetings).posted[name].append(core.clocks.drain().seen_from_outside(core.block))


def _collect(core: Core, name: Hashable, what: str, place: Place) -> None:
    core.clocks.drain()
    posted = core.scheduler.state(_Meetings).posted[name]
    core.scheduler.wait(core.block, lambda: posted, what, place)
    core.clocks.wait(SCALAR, posted.popleft())


@LIBRARY.call("template <bool vectorOnly = true> void SyncAll()")
@LIBRARY.call(f"template <bool vectorOnly = true> void SyncAll({_WORKSPACES}, int32_t cores = 0)")
def _sync_all(site: Site) -> Run:
    is_soft = bool(site.parameters)
    joins_kinds = not (site.value("vectorOnly") or is_soft) and site.chip.arch in SPLIT_ARCHITECTURES
    if site.side == "cube" and (is_soft or (site.chip.arch == 3510 and not joins_kinds)):
        return lambda core, *arguments: None

    def run(core: Core, shared: Any = None, own: Any = None, cores: int = 0) -> None:
        if joins_kinds and core.team.size == 1:
            detail = "SyncAll<false> waits for both cube and vector cores, and this kernel starts only one kind"
            raise site.place.finding("deadlock", detail)
        name = "SyncAll", is_soft, "both" if joins_kinds else core.seat.is_cube
        expected = cores or core.blocks * (core.team.size if joins_kinds else core.seat.per_block)
        _arrive(core, name, core.clocks.drain())
        _await_all(core, name, expected, "the other blocks to reach SyncAll", site.place)

    return run


def _on_vector_cores(site: Site, run: Run) -> Run:
    return (lambda core, *arguments: None) if site.side == "cube" else run


@LIBRARY.call(f"template <bool vectorOnly = true> void IBSet({_WORKSPACES}, int32_t block, int32_t event)")
def _ib_set(site: Site) -> Run:
    return _on_vector_cores(site, lambda core, shared, own, block, event: _post(core, (block, event)))


@LIBRARY.call(f"template <bool vectorOnly = true> void IBWait({_WORKSPACES}, int32_t block, int32_t event)")
def _ib_wait(site: Site) -> Run:
    def run(core: Core, shared: Any, own: Any, block: int, event: int) -> None:
        _collect(core, (block, event), f"IBSet of block {block}, event {event}", site.place)

    return _on_vector_cores(site, run)


@LIBRARY.call(f"void InitDetermineComputeWorkspace({_WORKSPACES})")
def _start_turns(site: Site) -> Run:
    def run(core: Core, shared: Any, own: Any) -> None:
        core.clocks.drain()
        if not core.seat.among_its_kind:
            _post(core, 0)

    return _on_vector_cores(site, run)


@LIBRARY.call(f"void WaitPreBlock({_WORKSPACES})")
def _await_turn(site: Site) -> Run:
    def run(core: Core, shared: Any, own: Any) -> None:
        _collect(core, core.seat.among_its_kind, "NotifyNextBlock of the block before it", site.place)

    return _on_vector_cores(site, run)


@LIBRARY.call(f"void NotifyNextBlock({_WORKSPACES})")
def _end_turn(site: Site) -> Run:
    def run(core: Core, shared: Any, own: Any) -> None:
        _post(core, (core.seat.among_its_kind + 1) % (core.blocks * core.seat.per_block))

    return _on_vector_cores(site, run)


@LIBRARY.call(
    "template <class T, CacheLine line, DcciDst to = DcciDst::CACHELINE_OUT>"
    " void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor)"
)
def _invalidate(site: Site) -> Run:
    is_whole, is_global = site.value("line") == "ENTIRE_DATA_CACHE", site.value("to") != "CACHELINE_UB"

    def run(core: Core, tensor: Any) -> None:
        if is_global:
            flush_cache(core, None if is_whole else tensor.start(site.place))

    return run


def flush_cache(core: Core, pointer: Pointer | None) -> None:
    """The scalar unit's line at a pointer, or with None all its lines."""
    core.state(_Visits).invalidated = True
    core.scheduler.state(ScalarCaches).flush(core, pointer.address if pointer else None)


def polls(core: Core) -> bool:
    """Whether a scalar read follows an invalidation of the cache, which is how a kernel watches a flag."""
    visits = core.state(_Visits)
    invalidated, visits.invalidated = visits.invalidated, False
    return invalidated


def read_shared(core: Core, pointer: Pointer, dtype: np.dtype[Any], place: Place, mode: Mode = "uncached-poll") -> Any:
    if mode in POLLS:
        core.scheduler.give_way(core.block, place)
    span = core.touch(Access(pointer, dtype.itemsize, mode == "atomic", "S", place, None, mode), dtype.itemsize)
    if not all_set(pointer.buffer.defined[span]):
        place.report("uninitialized", f"{pointer} is read before it is written")
    return number(pointer.buffer.data[span].view(dtype)[0])


@LIBRARY.call("template <class T> T ReadGmByPassDCache(__gm__ T* address)")
def _read_uncached(site: Site) -> Run:
    dtype = site.element().dtype
    return lambda core, pointer: read_shared(core, pointer, dtype, site.place)


@LIBRARY.call("template <class T> void WriteGmByPassDCache(__gm__ T* address, T value)")
def _write_uncached(site: Site) -> Run:
    dtype = site.element().dtype
    return lambda core, pointer, value: core.write(
        pointer, as_bytes(np.array(value, dtype)), "S", site.place, alignment=dtype.itemsize, mode="uncached"
    )


_ATOMICS: dict[str, Callable[..., Any]] = {
    "AtomicAdd": np.add,
    "AtomicMax": np.maximum,
    "AtomicMin": np.minimum,
    "AtomicExch": lambda old, new: new,
    "AtomicCas": lambda old, expected, new: new if old == expected else old,
}


def _atomic(site: Site) -> Run:
    if site.chip.arch != 3510:
        raise site.place.compile_error(f"{site.chip.name} has no scalar atomics ({site.name})")
    exchanges = site.name in ("AtomicExch", "AtomicCas")
    dtype = site.element(allowed="uint32_t uint64_t" + ("" if exchanges else " int32_t int64_t float")).dtype

    def run(core: Core, pointer: Pointer, *operands: float) -> Any:
        core.scheduler.give_way(core.block, site.place)
        old = read_shared(core, pointer, dtype, site.place, "atomic")
        new = _ATOMICS[site.name](*(np.array(each, dtype) for each in (old, *operands)))
        pointer.buffer.data[pointer.offset : pointer.offset + dtype.itemsize] = as_bytes(np.asarray(new))
        return old

    return run


for _name in _ATOMICS:
    _operands = "T expected, T value" if _name == "AtomicCas" else "T value"
    LIBRARY.call(f"template <class T> T {_name}(__gm__ T* address, {_operands})")(_atomic)
