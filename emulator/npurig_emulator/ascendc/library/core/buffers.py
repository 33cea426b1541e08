"""`TPipe` and `TBufPool`, which share out a core's memories as buffers, and its event ids."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from npurig_emulator.ascendc.hardware.clocks import Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube.memories import memory
from npurig_emulator.ascendc.hardware.memory import Pointer, Space, whole_blocks
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.hardware.scalar_cache import ScalarCaches
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core import soc_state
from npurig_emulator.ascendc.library.core.flags import HARD_EVENTS, Events
from npurig_emulator.ascendc.library.core.tensors import POSITIONS, Tensor, space_at
from npurig_emulator.ascendc.place import Place

LIBRARY = Library("AscendC")
MAX_BUFFERS = 64
_BLOCK_GROUP = 4
"""The bit of a queue's mask that stands for `scmBlockGroup`."""
OWN_POOL = "__npurig_pool"
_HOLDERS = ("TQue", "TQueBind", "TBuf", "TBufPool")


LeaseState = Literal["free", "held", "queued", "released"]
_Signal = tuple[int, Mark, int, set[int]]
"""A flag that a queue has set and not yet waited for: its target, its mark, its id, and its event's ids in use."""


@dataclass(eq=False, slots=True)
class Lease:
    """One buffer of a queue."""

    start: Pointer
    size: int
    state: LeaseState = "free"
    since: Place | None = None
    signal: _Signal | None = None


class Queue(Native):
    def __init__(self) -> None:
        self.leases: list[Lease] = []
        self.waiting: deque[Lease] = deque()
        self.cursor = 0


@dataclass
class _Arena:
    start: int = 0
    stop: int | None = None
    heads: dict[Space, int] = field(default_factory=dict)
    """The first free byte of each memory that has buffers."""
    leases: list[Lease] = field(default_factory=list)
    tscm_bytes: int = 0
    """How much of the top of L1 its `TSCM` queues have."""


class Pool(Native):
    def __init__(self) -> None:
        self.arena: _Arena | None = None


class Pipe(Native):
    """Its state is the core's `_Layout`, since a core has one at a time."""


class _Layout:
    def __init__(self) -> None:
        self.arena = _Arena()
        self.owner: Pipe | None = None
        self.replaced: dict[Pipe, Place] = {}
        self.handle = Pipe()


_PIPE = LIBRARY.native("struct TPipe {};", Pipe)
_POOL = LIBRARY.native("template <TPosition position, uint32_t buffers = 4> struct TBufPool {};", Pool)


def await_signal(core: Core, lease: Lease) -> None:
    if lease.signal:
        target, mark, flag, taken = lease.signal
        core.clocks.wait(target, mark)
        taken.discard(flag)
        lease.signal = None


def _release(core: Core, arena: _Arena, place: Place) -> None:
    for lease in arena.leases:
        if lease.state == "free":
            await_signal(core, lease)
        lease.state, lease.since = "released", place
    arena.leases, arena.heads, arena.tscm_bytes = [], {}, 0


def _reset(core: Core, place: Place) -> None:
    _release(core, core.state(_Layout).arena, place)
    core.state(Events).taken.clear()


def _arena(core: Core, owner: Pipe | Pool, place: Place) -> _Arena:
    if isinstance(owner, Pool):
        if owner.arena is None:
            raise place.finding("queue-misuse", "the pool is used before InitBufPool")
        return owner.arena
    layout = core.state(_Layout)
    if owner in layout.replaced:
        detail = f"a core has one TPipe at a time, and another has been in use since {layout.replaced[owner]}"
        raise place.finding("queue-misuse", detail)
    if owner is not layout.handle and owner is not layout.owner:
        if layout.owner:  # it has gone out of scope, and its destructor waited for every pipe
            layout.replaced[layout.owner] = place
            _reset(core, place)
            core.clocks.drain()
        layout.owner = owner
    return layout.arena


def _reserve(arena: _Arena, space: Space, size: int, place: Place) -> int:
    start = arena.heads.get(space, arena.start)
    arena.heads[space] = start + size
    if arena.stop is not None and start + size > arena.stop:
        raise place.finding("ub-overflow", f"{size} bytes are asked of a pool that has {arena.stop - start} left")
    return start


def _library_class(holder: types.Type) -> types.Record:
    assert isinstance(holder, types.Record)
    if holder.name in _HOLDERS:
        return holder
    bases = (each.type for each in holder.fields if not each.name)
    return _library_class(next(each for each in bases if types.derives_from(each, *_HOLDERS)))


def _position_of(holder: types.Type) -> str:
    """Where the buffers of a queue, a `TBuf` or a pool lie."""
    own = _library_class(holder)
    names = [POSITIONS[each.value.value] for each in own.arguments[: 2 if own.name == "TQueBind" else 1]]
    return names[0] if names[-1] in ("GM", "CO2") else names[-1]


def _space_of(holder: types.Type, place: Place) -> Space:
    return space_at(_position_of(holder), place)


def _is_for_whole_block(queue: types.Record, place: Place) -> bool:
    """Whether a block's vector cores share the buffers of a `TSCM`."""
    mask = queue.arguments[3].value.value
    if not isinstance(mask, int):
        raise place.not_modelled("a TSCM with a TQueConfig", "; a number as its mask is modelled")
    return bool(mask & _BLOCK_GROUP)


def _reserve_tscm(core: Core, arena: _Arena, size: int, is_shared: bool, place: Place) -> int:
    """L1 is given out from the top, with a part for each vector core."""
    parts, part = (1, 0) if is_shared else (core.seat.per_block, core.seat.sub_block)
    arena.tscm_bytes += parts * size
    if (taken := l1_bytes_taken(core)) > (room := memory(core, "l1", place).whole.data.size):
        detail = f"with {size} bytes of TSCM for each of {parts} core(s), buffers take {taken} bytes, and L1 has {room}"
        raise place.finding("ub-overflow", detail)
    return room - arena.tscm_bytes + part * size


def l1_bytes_taken(core: Core) -> int:
    """By the pipe's buffers."""
    arena = core.state(_Layout).arena
    return arena.heads.get("l1", 0) + arena.tscm_bytes


def _init_buffer(site: Site) -> Run:
    place, kind = site.place, site.template["Q"]
    if not types.derives_from(kind, "TQue", "TQueBind", "TBuf"):
        raise place.compile_error(f"InitBuffer takes a TQue, a TQueBind or a TBuf, not {kind}")
    space, own = _space_of(kind, place), _library_class(kind)
    is_tscm = own.name == "TQueBind" and _position_of(own) == "TSCM"
    is_shared = is_tscm and _is_for_whole_block(own, place)

    def run(core: Core, owner: Pipe | Pool, queue: Queue, *sizes: int) -> bool:
        (count, size), arena = (1, *sizes)[-2:], _arena(core, owner, place)
        size = whole_blocks(size)
        if len(arena.leases) + count > MAX_BUFFERS:
            raise place.finding("queue-misuse", f"a kernel may have {MAX_BUFFERS} buffers at most")
        name, held = f"made at {place}", memory(core, space, place)
        if is_tscm and isinstance(owner, Pipe):
            first = _reserve_tscm(core, arena, count * size, is_shared, place)
            starts = [first + index * size for index in range(count)]
        else:
            starts = [_reserve(arena, space, size, place) for _ in range(count)]
        buffers = [held.carve(name, start, size, place) for start in starts]
        queue.leases = [Lease(Pointer(buffer, 0), size) for buffer in buffers]
        queue.waiting, queue.cursor = deque(), 0
        arena.leases += queue.leases
        return True

    return run


def _pool_in(holder: types.Type, site: Site) -> types.Field:
    """A class of the user's has its pool as a member."""
    if types.derives_from(holder, "TBufPool"):
        return types.Field("", 0, holder)
    for member in holder.fields if isinstance(holder, types.Record) else ():
        if member.name == OWN_POOL:
            return member
    raise site.place.compile_error(f"{site.name} takes a TBufPool or a class with EXTERN_IMPL_BUFPOOL, not {holder}")


def _pool(given: Pool | Slot, member: types.Field) -> Pool:
    found: Pool = given.cells.native(given.offset + member.offset, Pool) if isinstance(given, Slot) else given
    return found


def _init_pool(site: Site) -> Run:
    members = [_pool_in(site.template[name], site) for name in "PS" if name in site.template]
    space = _space_of(members[0].type, site.place)

    def run(core: Core, owner: Pipe | Pool, given: Pool | Slot, size: int, other: Pool | Slot | None = None) -> bool:
        pool, shared, size = _pool(given, members[0]), other and _pool(other, members[1]), whole_blocks(size)
        parent = _arena(core, owner, site.place)
        start = _arena(core, shared, site.place).start if shared else _reserve(parent, space, size, site.place)
        memory(core, space, site.place).carve(f"the pool made at {site.place}", start, size, site.place)
        pool.arena = _Arena(start, start + size)
        return True

    return run


@LIBRARY.call("uint32_t _start()", of=_POOL)
def _pool_start(site: Site) -> Run:
    return lambda core, pool: _arena(core, pool, site.place).start


def drop_buffers(site: Site) -> Run:
    def run(core: Core, queue: Queue, *unused: object) -> None:
        queue.leases, queue.waiting, queue.cursor = [], deque(), 0

    return run


def place_buffer(site: Site) -> Run:
    member, place = _pool_in(site.template["P"], site), site.place
    space = _space_of(member.type, place)

    def run(core: Core, queue: Queue, pool: Slot, index: int, handle: Tensor, start: int, size: int) -> None:
        arena = _arena(core, _pool(pool, member), place)
        if not arena.start <= start <= (arena.stop or 0) - size:
            raise place.finding("ub-overflow", f"{size} bytes at {start} lie outside the pool")
        lease = Lease(Pointer(memory(core, space, place).carve(f"made at {place}", start, size, place), 0), size)
        queue.leases.append(lease)
        arena.leases.append(lease)

    return run


for _owner in (_PIPE, _POOL):
    LIBRARY.call("template <class Q> bool InitBuffer(Q& queue, uint8_t count, uint32_t size)", of=_owner)(_init_buffer)
    LIBRARY.call("template <class Q> bool InitBuffer(Q& buffer, uint32_t size)", of=_owner)(_init_buffer)
    LIBRARY.call("template <class P> bool InitBufPool(P& pool, uint32_t size)", of=_owner)(_init_pool)
    LIBRARY.call("template <class P, class S> bool InitBufPool(P& pool, uint32_t size, S& as)", of=_owner)(_init_pool)


@LIBRARY.call("void Reset()", of=_POOL)
def _reset_pool(site: Site) -> Run:
    return lambda core, pool: _release(core, _arena(core, pool, site.place), site.place)


@LIBRARY.call("TPipe()", of=_PIPE)
def _construct_pipe(site: Site) -> Run:
    return lambda core, pipe: soc_state.reset(core)


@LIBRARY.call("void Init()", of=_PIPE)
@LIBRARY.call("void Reset()", of=_PIPE)
@LIBRARY.call("void Destroy()", of=_PIPE)
@LIBRARY.call("void DestroyWithoutPipeAll()", of=_PIPE)
def _reset_pipe(site: Site) -> Run:
    def run(core: Core, pipe: Pipe) -> None:
        _reset(core, site.place)
        if site.name == "Destroy":
            core.clocks.drain()
            if core.chip.arch == 2002:
                core.scheduler.state(ScalarCaches).flush(core, None)
        if site.name == "Reset":
            soc_state.reset(core)
        else:
            core.state(_Layout).owner = None

    return run


def first_free_byte(core: Core) -> int:
    """Where the pipe's next buffer would start in the UB."""
    return core.state(_Layout).arena.heads.get("ub", 0)


def current_pipe(site: Site) -> Run:
    return lambda core: core.state(_Layout).handle


@LIBRARY.call("TEventID FetchEventID(HardEvent event)", of=_PIPE)
def _fetch_event(site: Site) -> Run:
    return lambda core, pipe, event: core.state(Events).free_id(HARD_EVENTS[event], site.place)


@LIBRARY.call("template <HardEvent event> TEventID FetchEventID()", of=_PIPE)
@LIBRARY.call("template <HardEvent event> TEventID AllocEventID()", of=_PIPE)
def _event_id(site: Site) -> Run:
    find, event = Events.take_id if site.name == "AllocEventID" else Events.free_id, site.value("event")
    return lambda core, pipe: find(core.state(Events), event, site.place)


@LIBRARY.call("template <HardEvent event> void ReleaseEventID(TEventID id)", of=_PIPE)
def _release_event(site: Site) -> Run:
    event = site.value("event")
    return lambda core, pipe, taken: core.state(Events).taken[event].discard(taken)
