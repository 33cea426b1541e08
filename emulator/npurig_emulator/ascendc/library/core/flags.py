"""Synchronisation between the pipes of one core. Code runs in program order, so these calls only move the clocks."""

from __future__ import annotations

from collections import defaultdict
from itertools import permutations

from npurig.device.errors import Finding
from npurig_emulator.ascendc.hardware.clocks import MTE3, PIPES, SCALAR, VECTOR, VECTOR_CORE_PIPES, Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.team import SPLIT_ARCHITECTURES
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.place import Place

EVENT_IDS = 8
_MUTEX_IDS = 28
_CUBE_EVENTS = (
    "MTE2_MTE1 MTE1_MTE2 MTE1_M M_MTE1 M_V V_M MTE3_MTE1 MTE1_MTE3 MTE1_V V_MTE1 M_FIX FIX_M MTE2_M M_MTE2 "
    "MTE2_FIX FIX_MTE2 FIX_S M_S FIX_MTE3 MTE1_FIX FIX_MTE1 FIX_FIX"
)
HARD_EVENTS = (*map("_".join, permutations(PIPES[:VECTOR_CORE_PIPES], 2)), "V_V", *_CUBE_EVENTS.split())
_PIPE_T = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "ALL", "FIX")

LIBRARY = Library(
    "AscendC",
    f"""
    enum class HardEvent : uint8_t {{ {", ".join(HARD_EVENTS)} }};
    enum class MemDsbT {{ ALL, DDR, UB, SEQ }};
    using TEventID = int8_t;
    using MutexID = uint8_t;
    """,
    helpers="namespace Mutex { using AscendC::Lock; using AscendC::Unlock; }",
)


class Events:
    """The core's flags and mutexes, and which of their ids are taken."""

    def __init__(self) -> None:
        self.raised: dict[tuple[int, int, int], tuple[Mark, Place]] = {}
        self.repeated: defaultdict[tuple[int, int, int], list[tuple[Mark, Place]]] = defaultdict(list)
        """Later signals of a flag that was still set, in a launch that goes on past that."""
        self.taken: defaultdict[str, set[int]] = defaultdict(set)
        self.locked: dict[int, tuple[int, Place]] = {}
        self.unlocked: dict[int, tuple[int, Mark]] = {}

    def free_id(self, pool: str, place: Place, limit: int = EVENT_IDS) -> int:
        taken, found = self.taken[pool], 0
        while found in taken:
            found += 1
        if found >= limit:
            raise out_of_ids(pool, limit, place)
        return found

    def take_id(self, pool: str, place: Place, limit: int = EVENT_IDS) -> int:
        self.taken[pool].add(found := self.free_id(pool, place, limit))
        return found

    def at_end(self) -> None:
        for flag, (_, place) in self.raised.items():
            detail = f"nothing waits for SetFlag{_spelled(*flag)}, so the flag stays set and can hang the next kernel"
            place.report("deadlock", detail)
        for mutex, (_, place) in self.locked.items():
            place.report("deadlock", f"mutex {mutex} is never unlocked")


def out_of_ids(pool: str, limit: int, place: Place) -> Finding:
    return place.finding("queue-misuse", f"all {limit} ids of {pool} are in use")


def _spelled(source: int, target: int, event: int) -> str:
    return f"<{PIPES[source]}_{PIPES[target]}>({event})"


def pipe_number(name: str, place: Place) -> int:
    name = name.removeprefix("PIPE_")
    if name not in PIPES:
        raise place.not_modelled(f"PIPE_{name} here")
    return PIPES.index(name)


def has_pipe(site: Site, pipe: int) -> bool:
    """Whether the kind of core that this code is for has it. A flag or a barrier on any other pipe does nothing."""
    if site.side == "cube":
        return pipe != VECTOR and not (pipe == MTE3 and site.chip.arch == 3510)
    if pipe >= VECTOR_CORE_PIPES and site.chip.arch not in SPLIT_ARCHITECTURES:
        raise site.place.not_modelled(f"cube code (PIPE_{PIPES[pipe]}) on the {site.chip.family}")
    return pipe < VECTOR_CORE_PIPES


def _set(core: Core, source: int, target: int, event: int, place: Place) -> None:
    raised, flag = core.state(Events).raised, (source, target, event)
    if not 0 <= event < EVENT_IDS:
        raise place.finding("out-of-bounds", f"event id {event} is outside 0 to {EVENT_IDS - 1}")
    if flag in raised:
        detail = (
            f"SetFlag{_spelled(*flag)} is still set from {raised[flag][1]}. A flag is one bit, so a signal can be "
            "lost. FetchEventID gives the same id each time; AllocEventID gives another"
        )
        place.report("deadlock", detail, raised[flag][1])
        core.state(Events).repeated[flag].append((core.clocks.signal(source), place))
    else:
        raised[flag] = core.clocks.signal(source), place


def _wait(core: Core, source: int, target: int, event: int, place: Place) -> None:
    events, flag = core.state(Events), (source, target, event)
    found = events.raised.pop(flag, None)
    if found is None:
        raise place.finding("deadlock", f"no SetFlag{_spelled(source, target, event)} comes before this wait")
    if events.repeated and events.repeated[flag]:
        events.raised[flag] = events.repeated[flag].pop(0)
    core.clocks.wait(target, found[0])


@LIBRARY.call("template <HardEvent event> void SetFlag(int32_t id)")
@LIBRARY.call("template <HardEvent event> void WaitFlag(int32_t id)")
def _flag(site: Site) -> Run:
    act, place = _set if site.name == "SetFlag" else _wait, site.place
    source, target = (pipe_number(name, place) for name in site.value("event").split("_"))
    if not (has_pipe(site, source) and has_pipe(site, target)):
        return lambda core, event: None
    return lambda core, event: act(core, source, target, event, place)


def bare_flag(site: Site) -> Run:
    """The compiler's own `set_flag` and `wait_flag`."""
    act, place = _set if site.name == "set_flag" else _wait, site.place

    def run(core: Core, first: int, second: int, event: int) -> None:
        source, target = pipe_number(_PIPE_T[first], place), pipe_number(_PIPE_T[second], place)
        if has_pipe(site, source) and has_pipe(site, target):
            act(core, source, target, event, place)

    return run


def _barrier(core: Core, name: str, site: Site) -> None:
    if name == "ALL":
        core.clocks.drain()
    elif has_pipe(site, pipe := pipe_number(name, site.place)):
        core.clocks.order(pipe, pipe)


@LIBRARY.call("template <pipe_t pipe> void PipeBarrier()")
def _pipe_barrier(site: Site) -> Run:
    name = site.value("pipe").removeprefix("PIPE_")
    if name != "ALL" and has_pipe(site, pipe := pipe_number(name, site.place)):
        return lambda core: core.clocks.order(pipe, pipe)
    return lambda core: _barrier(core, name, site)


def bare_barrier(site: Site) -> Run:
    return lambda core, pipe: _barrier(core, _PIPE_T[pipe], site)


@LIBRARY.call("template <MemDsbT kind> void DataSyncBarrier()")
def _data_barrier(site: Site) -> Run:
    """It holds back every later instruction until the scalar unit's accesses have ended."""
    if site.value("kind").endswith(("UB", "ALL")):
        return lambda core: core.clocks.order(SCALAR, SCALAR)
    return lambda core: None


@LIBRARY.call("template <pipe_t = PIPE_MTE3, pipe_t = PIPE_FIX, bool = false> void SetNextTaskStart()")
@LIBRARY.call("template <bool = false> void WaitPreTaskEnd()")
def _already_ordered(site: Site) -> Run:
    """The kernels of a stream run in order here."""
    return lambda core: None


def _require_mutexes(site: Site) -> None:
    if site.chip.arch != 3510:
        raise site.place.compile_error(f"{site.chip.name} has no mutexes ({site.name})")


@LIBRARY.call("MutexID AllocMutexID()")
def _allocate_mutex(site: Site) -> Run:
    _require_mutexes(site)
    return lambda core: core.state(Events).take_id("the mutexes", site.place, _MUTEX_IDS)


@LIBRARY.call("void ReleaseMutexID(MutexID id)")
def _release_mutex(site: Site) -> Run:
    _require_mutexes(site)
    return lambda core, mutex: core.state(Events).taken["the mutexes"].discard(mutex)


@LIBRARY.call("template <pipe_t pipe> void Lock(MutexID id)")
def _lock(site: Site) -> Run:
    _require_mutexes(site)
    if not has_pipe(site, pipe := pipe_number(site.value("pipe"), site.place)):
        return lambda core, mutex: None

    def run(core: Core, mutex: int) -> None:
        events = core.state(Events)
        if mutex in events.locked:
            raise site.place.finding("deadlock", f"mutex {mutex} is still locked from {events.locked[mutex][1]}")
        events.locked[mutex] = pipe, site.place
        holder, mark = events.unlocked.get(mutex, (pipe, Mark()))
        if holder != pipe:  # a pipe does not wait for itself
            core.clocks.wait(pipe, mark)

    return run


@LIBRARY.call("template <pipe_t pipe> void Unlock(MutexID id)")
def _unlock(site: Site) -> Run:
    _require_mutexes(site)
    if not has_pipe(site, pipe := pipe_number(site.value("pipe"), site.place)):
        return lambda core, mutex: None

    def run(core: Core, mutex: int) -> None:
        events = core.state(Events)
        if events.locked.pop(mutex, (None,))[0] != pipe:
            raise site.place.finding("deadlock", f"PIPE_{PIPES[pipe]} does not hold mutex {mutex}")
        events.unlocked[mutex] = pipe, core.clocks.signal(pipe)

    return run
