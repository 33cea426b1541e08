"""Synchronisation between pipes. Code runs in program order, so these calls only count and tell the observers."""

from __future__ import annotations

from npurig_emulator.ascendc._library._table import Library, Run, Site
from npurig_emulator.ascendc._machine.core import Core, Flag

LIBRARY = Library(
    "AscendC",
    """
    enum class HardEvent : uint8_t {
        MTE2_V, V_MTE2, MTE3_V, V_MTE3, V_V, MTE3_MTE2, MTE2_MTE3, S_V, V_S, S_MTE2, MTE2_S, S_MTE3, MTE3_S };
    """,
)


@LIBRARY.call("template <HardEvent event> void SetFlag(int32_t id)")
def _set_flag(site: Site) -> Run:
    source, target = site.value("event").split("_")

    def run(core: Core, event: int) -> None:
        flag = Flag(source, target, event)
        core.flags[flag] += 1
        for observer in core.observers:
            observer.set_flag(core, flag, site.place)

    return run


@LIBRARY.call("template <HardEvent event> void WaitFlag(int32_t id)")
def _wait_flag(site: Site) -> Run:
    source, target = site.value("event").split("_")

    def run(core: Core, event: int) -> None:
        flag = Flag(source, target, event)
        if not core.flags[flag]:
            raise site.place.finding("missing-sync", f"no SetFlag<{source}_{target}>({event}) comes before this wait")
        core.flags[flag] -= 1
        for observer in core.observers:
            observer.wait_flag(core, flag, site.place)

    return run


@LIBRARY.call("template <pipe_t pipe> void PipeBarrier()")
def _pipe_barrier(site: Site) -> Run:
    pipe = site.value("pipe").removeprefix("PIPE_")

    def run(core: Core) -> None:
        for observer in core.observers:
            observer.pipe_barrier(core, pipe, site.place)

    return run
