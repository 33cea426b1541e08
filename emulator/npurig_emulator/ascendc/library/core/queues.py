"""`TQue`, `TQueBind` and `TBuf`. A queue orders two pipes with the flags that Huawei's sets."""

from __future__ import annotations

from npurig.device.errors import Finding
from npurig_emulator.ascendc.hardware.clocks import FIX, MATRIX, MTE1, MTE2, MTE3, PIPES, VECTOR, Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.buffers import (
    Lease,
    LeaseState,
    Queue,
    await_signal,
    drop_buffers,
    place_buffer,
)
from npurig_emulator.ascendc.library.core.flags import EVENT_IDS, Events, out_of_ids
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bits, space_at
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

LIBRARY.native("struct TBufHandle {};", Tensor)
_QUEUE = LIBRARY.native("template <TPosition position, int32_t depth, auto mask = 0> struct TQue {};", Queue)
_BOUND = LIBRARY.native(
    "template <TPosition from, TPosition to, int32_t depth, auto mask = 0> struct TQueBind {};", Queue
)
_BUFFER = LIBRARY.native("template <TPosition position = TPosition::VECCALC> struct TBuf {};", Queue)

for _holder in (_QUEUE, _BOUND, _BUFFER):
    LIBRARY.call("void InitStartBufHandle(TBufHandle, uint8_t, uint32_t)", of=_holder)(drop_buffers)
    LIBRARY.call("template <class P> void InitBufHandle(P*, uint32_t, TBufHandle, uint32_t, uint32_t)", of=_holder)(
        place_buffer
    )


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


def _leases(queue: Queue, place: Place) -> list[Lease]:
    if not queue.leases or queue.leases[0].state == "released":
        raise _without_memory(queue, place)
    return queue.leases


def _not_held(queue: Queue, lease: Lease, site: Site) -> Finding:
    if lease not in _leases(queue, site.place):
        return site.place.finding("queue-misuse", f"{site.name} is given a tensor that is not from this queue")
    what = "freed" if lease.state == "free" else "enqueued"
    return site.place.finding("queue-misuse", f"{site.name} is given a tensor that was {what} at {lease.since}")


def _next_free(queue: Queue, place: Place) -> Lease:
    for _ in queue.leases:
        lease, queue.cursor = queue.leases[queue.cursor], (queue.cursor + 1) % len(queue.leases)
        if lease.state == "free":
            return lease
    raise place.finding(
        "queue-misuse",
        f"AllocTensor would wait for ever: the queue has {len(queue.leases)} buffer(s), and the one "
        f"{'taken' if lease.state == 'held' else 'enqueued'} at {lease.since} has had no FreeTensor",
    )


def _dequeued_again(queue: Queue, site: Site) -> Lease:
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
        if lease.signal:  # as `await_signal`, without the call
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
    state: LeaseState = "queued" if enqueues else "free"
    sets_no_flag = _is_tscm(site) and (site.side != "cube" or MTE3 in (source, target))

    def run(core: Core, queue: Queue, tensor: Tensor) -> bool:
        lease: Lease = tensor.lease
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
                await_signal(core, lease)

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
