"""`TPipe`, `TBufPool`, `TQue`, `TQueBind` and `TBuf`. A queue orders two pipes with the flags that Huawei's sets."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from npurig.device.errors import Finding
from npurig_emulator.ascendc.hardware.clocks import FIX, MATRIX, MTE1, MTE2, MTE3, PIPES, VECTOR, Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube.memories import memory
from npurig_emulator.ascendc.hardware.memory import Pointer, Space, whole_blocks
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.hardware.scalar_cache import ScalarCaches
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core import soc_state
from npurig_emulator.ascendc.library.core.flags import EVENT_IDS, HARD_EVENTS, Events, out_of_ids
from npurig_emulator.ascendc.library.core.tensors import POSITIONS, Tensor, element_bits, space_at
from npurig_emulator.ascendc.place import Place, go_past

LIBRARY = Library(
    "AscendC",
    """
    struct TQueConfig {
        bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
        uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
        TPosition consumer[8] = {};
        bool enableStaticEvtId = false, enableLoopQueue = false;
    };
    """,
    helpers="""
    template <TPosition from, int32_t depth = 1, auto mask = 0>
    using TSCM = TQueBind<from, TPosition::TSCM, depth, mask>;
    """,
)
MAX_BUFFERS = 64
_BLOCK_GROUP = 4
"""The bit of a queue's mask that stands for `scmBlockGroup`."""
OWN_POOL = "__npurig_pool"
_HOLDERS = ("TQue", "TQueBind", "TBuf", "TBufPool")
_USUAL_ENDS = {
    **{"A2": ("A1", "A2"), "B2": ("B1", "B2"), "C2": ("C1", "C2"), "C2PIPE2GM": ("B1", "C2PIPE2GM")},
    **{"CO1": ("CO1", "GM"), "VECOUT": ("VECOUT", "GM")},
}
"""Where a `TQue`'s data comes from and goes to. That of any other position comes from global memory."""
_PIPES_BETWEEN = {
    **{("gm", "ub"): (MTE2, VECTOR), ("ub", "gm"): (VECTOR, MTE3), ("ub", "ub"): (MTE2, MTE3)},
    **{("gm", "l1"): (MTE2, MTE1), ("gm", "l0a"): (MTE2, MATRIX), ("gm", "l0b"): (MTE2, MATRIX)},
    **{("l1", "l0a"): (MTE1, MATRIX), ("l1", "l0b"): (MTE1, MATRIX), ("l1", "bt"): (MTE1, MATRIX)},
    **{("l1", "fb"): (MTE1, FIX), ("l0c", "gm"): (MATRIX, FIX), ("ub", "l1"): (MTE3, MTE1)},
}


_State = Literal["free", "held", "queued", "released"]
_Signal = tuple[int, Mark, int, set[int]]
"""A flag that a queue has set and not yet waited for: its target, its mark, its id, and its event's ids in use."""


@dataclass(eq=False, slots=True)
class _Lease:
    """One buffer of a queue."""

    start: Pointer
    size: int
    state: _State = "free"
    since: Place | None = None
    signal: _Signal | None = None


class Queue(Native):
    def __init__(self) -> None:
        self.leases: list[_Lease] = []
        self.waiting: deque[_Lease] = deque()
        self.cursor = 0


@dataclass
class _Arena:
    start: int = 0
    stop: int | None = None
    heads: dict[Space, int] = field(default_factory=dict)
    """The first free byte of each memory that has buffers."""
    leases: list[_Lease] = field(default_factory=list)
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


LIBRARY.native("struct TBufHandle {};", Tensor)
_PIPE = LIBRARY.native("struct TPipe {};", Pipe)
_POOL = LIBRARY.native("template <TPosition position, uint32_t buffers = 4> struct TBufPool {};", Pool)
_QUEUE = LIBRARY.native("template <TPosition position, int32_t depth, auto mask = 0> struct TQue {};", Queue)
_BOUND = LIBRARY.native(
    "template <TPosition from, TPosition to, int32_t depth, auto mask = 0> struct TQueBind {};", Queue
)
_BUFFER = LIBRARY.native("template <TPosition position = TPosition::VECCALC> struct TBuf {};", Queue)


def _await(core: Core, lease: _Lease) -> None:
    if lease.signal:
        target, mark, flag, taken = lease.signal
        core.clocks.wait(target, mark)
        taken.discard(flag)
        lease.signal = None


def _release(core: Core, arena: _Arena, place: Place) -> None:
    for lease in arena.leases:
        if lease.state == "free":
            _await(core, lease)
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
        queue.leases = [_Lease(Pointer(buffer, 0), size) for buffer in buffers]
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


def _drop_buffers(site: Site) -> Run:
    def run(core: Core, queue: Queue, *unused: object) -> None:
        queue.leases, queue.waiting, queue.cursor = [], deque(), 0

    return run


def _place_buffer(site: Site) -> Run:
    member, place = _pool_in(site.template["P"], site), site.place
    space = _space_of(member.type, place)

    def run(core: Core, queue: Queue, pool: Slot, index: int, handle: Tensor, start: int, size: int) -> None:
        arena = _arena(core, _pool(pool, member), place)
        if not arena.start <= start <= (arena.stop or 0) - size:
            raise place.finding("ub-overflow", f"{size} bytes at {start} lie outside the pool")
        lease = _Lease(Pointer(memory(core, space, place).carve(f"made at {place}", start, size, place), 0), size)
        queue.leases.append(lease)
        arena.leases.append(lease)

    return run


for _holder in (_QUEUE, _BOUND, _BUFFER):
    LIBRARY.call("void InitStartBufHandle(TBufHandle, uint8_t, uint32_t)", of=_holder)(_drop_buffers)
    LIBRARY.call("template <class P> void InitBufHandle(P*, uint32_t, TBufHandle, uint32_t, uint32_t)", of=_holder)(
        _place_buffer
    )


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


def _is_tscm(site: Site) -> bool:
    return "to" in site.template and site.value("to") == "TSCM"


def _pipes(site: Site) -> tuple[int, int]:
    """The pipe that fills the queue's buffers, and the one that empties them."""
    if "source" in site.template:
        ends = site.value("source"), site.value("target")
    elif "position" in site.template:
        position = site.value("position")
        if position == "TSCM":
            raise site.place.not_modelled("a TQue at TPosition::TSCM", "; the class TSCM is modelled")
        ends = _USUAL_ENDS.get(position, ("GM", position))
    else:
        ends = site.value("from"), site.value("to")
    source, target = ("gm" if end in ("GM", "CO2") else space_at(end, site.place) for end in ends)
    if (source, target) not in _PIPES_BETWEEN or (source == "ub" and target == "l1" and not _is_tscm(site)):
        raise site.place.not_modelled(f"a queue from TPosition::{ends[0]} to TPosition::{ends[1]}")
    return _PIPES_BETWEEN[source, target]


def _without_memory(queue: Queue, place: Place) -> Finding:
    if not queue.leases:
        return place.finding("queue-misuse", "InitBuffer has not given this queue or buffer any memory")
    return place.finding("queue-misuse", f"its memory was released at {queue.leases[0].since}")


def _leases(queue: Queue, place: Place) -> list[_Lease]:
    if not queue.leases or queue.leases[0].state == "released":
        raise _without_memory(queue, place)
    return queue.leases


def _not_held(queue: Queue, lease: _Lease, site: Site) -> Finding:
    if lease not in _leases(queue, site.place):
        return site.place.finding("queue-misuse", f"{site.name} is given a tensor that is not from this queue")
    what = "freed" if lease.state == "free" else "enqueued"
    return site.place.finding("queue-misuse", f"{site.name} is given a tensor that was {what} at {lease.since}")


def _next_free(queue: Queue, place: Place) -> _Lease:
    for _ in queue.leases:
        lease, queue.cursor = queue.leases[queue.cursor], (queue.cursor + 1) % len(queue.leases)
        if lease.state == "free":
            return lease
    raise place.finding(
        "queue-misuse",
        f"AllocTensor would wait for ever: the queue has {len(queue.leases)} buffer(s), and the one "
        f"{'taken' if lease.state == 'held' else 'enqueued'} at {lease.since} has had no FreeTensor",
    )


def _dequeued_again(queue: Queue, site: Site) -> _Lease:
    """Huawei's queue of depth 1 gives its last tensor once more, and only a debug build objects."""
    found = site.place.finding("queue-misuse", "DeQue finds nothing, since no EnQue comes before it")
    if site.value("depth") != 1 or len(queue.leases) != 1 or queue.leases[0].state != "held":
        raise found
    go_past(found)
    return queue.leases[0]


def _take(site: Site) -> Run:
    """`AllocTensor` takes a free buffer and `DeQue` a queued one. Each waits for the flag that came with it."""
    _pipes(site)
    allocates, place, name = site.name == "AllocTensor", site.place, site.destination

    def run(core: Core, queue: Queue, named: Tensor | None = None) -> Tensor:
        leases = queue.leases
        if not leases or leases[0].state == "released":
            raise _without_memory(queue, place)
        if allocates:
            lease = leases[queue.cursor]
            if lease.state == "free":
                queue.cursor = (queue.cursor + 1) % len(leases)
            else:
                lease = _next_free(queue, place)
        elif not queue.waiting or (named and named.lease not in queue.waiting):
            lease = _dequeued_again(queue, site)
        else:
            lease = named.lease if named else queue.waiting[0]
            queue.waiting.remove(lease)
        if lease.signal:  # as `_await`, without the call
            target, mark, flag, taken = lease.signal
            core.clocks.wait(target, mark)
            taken.discard(flag)
        lease.state, lease.since, lease.signal = "held", place, None
        if name:
            lease.start.buffer.name = name
        tensor = Tensor(lease.start, lease.size, lease)
        if named and allocates:
            named.assign(tensor)
        return tensor

    return run


def _give(site: Site) -> Run:
    """`EnQue` sets a flag for the pipe that empties the buffer, and `FreeTensor` one for the pipe that fills it."""
    enqueues, place, depth = site.name == "EnQue", site.place, site.value("depth")
    source, target = _pipes(site) if enqueues else reversed(_pipes(site))
    event = f"{PIPES[source]}_{PIPES[target]}"
    state: _State = "queued" if enqueues else "free"
    sets_no_flag = _is_tscm(site) and (site.side != "cube" or MTE3 in (source, target))

    def run(core: Core, queue: Queue, tensor: Tensor) -> bool:
        lease: _Lease = tensor.lease
        if lease not in queue.leases or lease.state != "held":
            if enqueues or lease not in queue.leases or lease.state == "released":
                raise _not_held(queue, lease, site)
            go_past(_not_held(queue, lease, site), lease.since)  # as on a card, the earlier call's id then stays taken
            if lease.state == "queued":
                queue.waiting.remove(lease)
        if enqueues:
            if depth and len(queue.waiting) >= depth:
                detail = f"the queue's depth is {depth}, and it still holds the tensor from {queue.waiting[0].since}"
                place.report("queue-misuse", detail)
            queue.waiting.append(lease)
        lease.state, lease.since = state, place
        if sets_no_flag:
            return True
        taken, free = core.state(Events).taken[event], 0
        while free in taken:
            free += 1
        if free >= EVENT_IDS:
            raise out_of_ids(event, EVENT_IDS, place)
        taken.add(free)
        lease.signal = target, core.clocks.signal(source), free, taken
        return True

    def run_and_note(core: Core, queue: Queue, tensor: Tensor) -> bool:
        core.notes["missing-sync"] = (
            f". Note that the EnQue at {place} sets {event}, as it does between any two positions in the UB"
        )
        return run(core, queue, tensor)

    return run_and_note if "source" in site.template and site.value("source") == "VECCALC" and source == MTE2 else run


def hold_back(tensor: Tensor, pipe: int, mark: Mark) -> None:
    """The next `AllocTensor` of this tensor's buffer makes a pipe wait for another core."""
    if tensor.lease:
        tensor.lease.signal = pipe, mark, 0, set()


def _free_events(site: Site) -> Run:
    def run(core: Core, queue: Queue) -> None:
        for lease in queue.leases:
            if lease.state == "free":
                _await(core, lease)

    return run


def _query(site: Site) -> Run:
    depth = site.value("depth")
    answers: dict[str, Run] = {
        "VacantInQue": lambda core, queue: len(queue.waiting) < depth,
        "HasTensorInQue": lambda core, queue: bool(queue.waiting),
        "GetTensorCountInQue": lambda core, queue: len(queue.waiting),
        "HasIdleBuffer": lambda core, queue: any(lease.state == "free" for lease in queue.leases),
    }
    return answers[site.name]


_ENDS = "template <TPosition source, TPosition target, class T>"
for _signature, _binder in {
    "template <class T> LocalTensor<T> AllocTensor()": _take,
    "template <class T> void AllocTensor(LocalTensor<T>& tensor)": _take,
    "template <class T> bool EnQue(const LocalTensor<T>& tensor)": _give,
    f"{_ENDS} bool EnQue(const LocalTensor<T>& tensor)": _give,
    "template <class T> LocalTensor<T> DeQue()": _take,
    "template <class T> void DeQue(LocalTensor<T>& tensor)": _take,
    f"{_ENDS} LocalTensor<T> DeQue()": _take,
    "template <class T> void FreeTensor(const LocalTensor<T>& tensor)": _give,
    "bool EnQue(TBufHandle buffer)": _give,
    "TBufHandle DeQue()": _take,
    "void FreeBuffer(TBufHandle buffer)": _give,
    "void FreeAllEvent()": _free_events,
    "bool VacantInQue()": _query,
    "bool HasTensorInQue()": _query,
    "bool HasIdleBuffer()": _query,
    "int32_t GetTensorCountInQue()": _query,
}.items():
    LIBRARY.call(_signature, of=_QUEUE)(_binder)
    LIBRARY.call(_signature, of=_BOUND)(_binder)


@LIBRARY.call("template <class T> LocalTensor<T> Get()", of=_BUFFER)
@LIBRARY.call("template <class T> LocalTensor<T> AllocTensor()", of=_BUFFER)
@LIBRARY.call("template <class T> LocalTensor<T> DeQue()", of=_BUFFER)
@LIBRARY.call("template <class T> LocalTensor<T> Get(uint32_t count)", of=_BUFFER)
@LIBRARY.call("template <class T> LocalTensor<T> GetWithOffset(uint32_t count, uint32_t bytes)", of=_BUFFER)
def _get(site: Site) -> Run:
    def run(core: Core, holder: Queue, count: int | None = None, offset: int = 0) -> Tensor:
        buffer = _leases(holder, site.place)[0].start.buffer
        buffer.name = site.destination or buffer.name
        size = buffer.data.size if count is None else count * element_bits(site) // 8
        if offset + size > buffer.data.size:
            raise site.place.finding("out-of-bounds", f"{size} bytes are asked for at {Pointer(buffer, offset)}")
        return Tensor(Pointer(buffer, offset), size)

    return run


@LIBRARY.call("template <class T> void FreeTensor(const LocalTensor<T>& tensor)", of=_BUFFER)
@LIBRARY.call("template <class T> void EnQue(const LocalTensor<T>& tensor)", of=_BUFFER)
def _keep(site: Site) -> Run:
    return lambda core, holder, tensor: None
