"""`unitFlag`: a bit on each fractal of L0C, on which the M and FIX pipes wait in place of a flag."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from npurig_emulator.ascendc.hardware.clocks import FIX, MATRIX, Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.place import Place

RESULT_FRACTAL_BYTES = 1024
_OFF, _KEEPS, _FLIPS = 0, 2, 3


class UnitFlags:
    def __init__(self) -> None:
        self.flipped: dict[int, tuple[int, Mark, Place]] = {}
        """By fractal: the pipe that last flipped its bit, what had then finished, and where. M fills, FIX empties."""
        self.is_heeded = False
        """Whether any `Fixpipe` has used them."""

    def at_end(self) -> None:
        """Only a kernel that never empties a bit is sure to be wrong: one may copy out less than it computed."""
        place = next((place for pipe, _, place in self.flipped.values() if pipe == MATRIX), None)
        if place and not self.is_heeded:
            detail = "this Mmad fills L0C with unitFlag 3, and no Fixpipe has a unitFlag"
            place.report("deadlock", f"{detail}, so the next Mmad that has one waits for ever")


@contextmanager
def guarded(core: Core, pipe: int, setting: int, fractals: Sequence[int], place: Place) -> Iterator[None]:
    """Around the accesses of an `Mmad`, which needs empty fractals, or of a `Fixpipe`, which needs full ones."""
    if setting == _OFF:
        yield
        return
    if setting not in (_KEEPS, _FLIPS):
        raise place.not_modelled(f"unitFlag {setting}", "; it takes 0, 2 or 3")
    flags = core.state(UnitFlags)
    flipped, awaited, flags.is_heeded = flags.flipped, None, flags.is_heeded or pipe == FIX
    for fractal in fractals:
        last = flipped.get(fractal)
        if (last[0] if last else FIX) == pipe:
            raise place.finding("deadlock", _stuck(pipe, fractal, last[2] if last else None))
        if last and last is not awaited:
            core.clocks.wait(pipe, (awaited := last)[1])
    yield
    if setting == _FLIPS:
        flipped.update(dict.fromkeys(fractals, (pipe, core.clocks.signal(pipe), place)))


def _stuck(pipe: int, fractal: int, since: Place | None) -> str:
    waits = f"with unitFlag, this waits for the fractal at offset {fractal * RESULT_FRACTAL_BYTES} of L0C"
    if pipe == MATRIX:
        return f"{waits} to be emptied. The Mmad at {since} filled it, and no Fixpipe with unitFlag 3 has read it since"
    return f"{waits} to be filled, and no Mmad with unitFlag 3 has written it" + (f" since {since}" if since else "")
