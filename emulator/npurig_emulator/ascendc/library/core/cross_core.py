"""Flags between cores. Each core has a counter for each id, which rises when all the cores of a meeting have set it."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from functools import reduce

from npurig_emulator.ascendc.hardware.clocks import SCALAR, Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.flags import has_pipe, pipe_number
from npurig_emulator.ascendc.place import Place

LIBRARY = Library("AscendC", "inline void SetSyncBaseAddr(uint64_t address) {}")
_IDS, _MOST_PENDING = 16, 15
_ALL_OF_A_KIND, _BOTH_VECTOR_CORES, _CUBE_AND_VECTOR_CORES, _CUBE_AND_ONE = _MODES = 0, 1, 2, 4


class _Flags:
    def __init__(self) -> None:
        self.sets: Counter[Hashable] = Counter()
        self.unanswered: Counter[tuple[int, int]] = Counter()
        """By core and id, its sets that it will wait for itself, less its waits."""
        self.meetings: defaultdict[Hashable, list[Mark]] = defaultdict(list)
        self.counters: defaultdict[tuple[int, bool, int], deque[Mark]] = defaultdict(deque)
        """By core, whether it is one of mode 4's, and id."""


class MatmulClients:
    """A vector core's. The cube core answers each through two flags, counted from 0."""

    count = 0


def _parties(core: Core, mode: int, flag: int, place: Place) -> tuple[Sequence[int], Sequence[int], int]:
    """The cores that must all set a flag, those whose counters then rise, and the id by which they know it."""
    team, seat = core.team, core.seat
    if mode == _ALL_OF_A_KIND:
        peers = [each for block in range(core.blocks) for each in team.numbers(block, cube=seat.is_cube)]
        return peers, peers, flag % _IDS
    own, others = (team.numbers(seat.block, cube=each) for each in (seat.is_cube, not seat.is_cube))
    if mode == _BOTH_VECTOR_CORES:
        if seat.is_cube:
            raise place.not_modelled("CrossCoreSetFlag in mode 1 on a cube core", "; that mode joins vector cores")
        return own, own, flag % _IDS
    if mode == _CUBE_AND_VECTOR_CORES:
        return own, others, flag % _IDS
    if seat.is_cube:
        return own, others[flag // _IDS :][:1], flag % _IDS
    return [core.block], others, flag % _IDS + _IDS * seat.sub_block


def set_flag(core: Core, mode: int, pipe: int, flag: int, place: Place) -> None:
    flags = core.scheduler.state(_Flags)
    setters, receivers, known_as = _parties(core, mode, flag, place)
    if core.block in receivers:
        flags.unanswered[core.block, known_as] += 1
        if (unanswered := flags.unanswered[core.block, known_as]) > _MOST_PENDING:
            place.report(
                "deadlock",
                f"flag {known_as} is set {unanswered} times with no CrossCoreWaitFlag, and its counter holds only "
                f"{_MOST_PENDING}. Wait sooner, or use several flags",
            )
    name = mode, setters[0], flag if mode == _CUBE_AND_ONE else known_as
    flags.sets[name, core.block] += 1
    marks = flags.meetings[meeting := (name, flags.sets[name, core.block])]
    # The scalar unit has done all that came before, since it issues this.
    marks.append(core.clocks.signal(pipe).reaching(SCALAR, core.clocks.now).seen_from_outside(core.block))
    if len(marks) < len(setters):
        return
    joined = reduce(Mark.joined, flags.meetings.pop(meeting))
    counters = {each: flags.counters[each, mode == _CUBE_AND_ONE, known_as] for each in receivers}
    for counter in counters.values():
        counter.append(joined)
    for receiver, counter in counters.items():
        if len(counter) > _MOST_PENDING and core.block not in receivers:
            _await_room(core, counter, f"{core.team.name(receiver)} to take flag {known_as}", place)


def _await_room(core: Core, counter: deque[Mark], what: str, place: Place) -> None:
    """A card does not wait, but faults. Only an overflow that no timing would avoid is reported."""
    what += f", whose counter overflows past {_MOST_PENDING} sets"
    core.scheduler.wait(core.block, lambda: len(counter) <= _MOST_PENDING, what, place)


def wait_flag(core: Core, mode: int, pipe: int, flag: int, place: Place) -> None:
    is_paired = mode == _CUBE_AND_ONE
    flags, known_as = core.scheduler.state(_Flags), flag if is_paired else flag % _IDS
    counter = flags.counters[core.block, is_paired, known_as]
    if not is_paired and flags.unanswered[core.block, known_as]:
        flags.unanswered[core.block, known_as] -= 1
    setters = "every block" if core.team.size == 1 and mode == _ALL_OF_A_KIND else "other cores"
    core.scheduler.wait(core.block, lambda: counter, f"{setters} to set flag {flag}", place)
    core.clocks.wait(pipe, counter.popleft().seen_from_inside(core.block))


def _mode(site: Site) -> int:
    mode: int = site.value("mode")
    if mode not in _MODES or (mode == _CUBE_AND_ONE and site.chip.arch != 3510):
        raise site.place.not_modelled(f"{site.name} in mode {mode}, which the {site.chip.family} lacks")
    return mode


@LIBRARY.call("template <uint8_t mode, pipe_t pipe> void CrossCoreSetFlag(uint16_t id)")
def _set(site: Site) -> Run:
    mode, pipe = _mode(site), pipe_number(site.value("pipe"), site.place)

    def run(core: Core, flag: int) -> None:
        if mode != _CUBE_AND_ONE and flag % _IDS < (taken := 2 * core.state(MatmulClients).count):
            detail = f"this kernel's Matmul objects use the flags 0 to {taken - 1}, so a wait for flag {flag}"
            site.place.report("matmul-misuse", f"{detail} and one for a product can take each other's answer")
        set_flag(core, mode, pipe, flag, site.place)

    if has_pipe(site, pipe):
        return run
    if site.chip.arch == 3510:
        return lambda core, flag: None

    def refuse(core: Core, flag: int) -> None:
        raise site.place.not_modelled(f"CrossCoreSetFlag on {site.value('pipe')}, which this kind of core lacks")

    return refuse


@LIBRARY.call("template <uint8_t mode = 0, pipe_t pipe = PIPE_S> void CrossCoreWaitFlag(uint16_t id)")
def _wait(site: Site) -> Run:
    """Before the 950, a wait ignores its template arguments and holds every pipe."""
    if site.chip.arch != 3510:
        return lambda core, flag: wait_flag(core, _ALL_OF_A_KIND, SCALAR, flag, site.place)
    mode, pipe = _mode(site), pipe_number(site.value("pipe"), site.place)
    if not has_pipe(site, pipe):
        return lambda core, flag: None
    return lambda core, flag: wait_flag(core, mode, pipe, flag, site.place)
