"""Filling global memory with one value, which is first staged in the free part of the UB."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Bytes, as_bytes
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.clocks import MTE3, VECTOR
from npurig_emulator.ascendc.hardware.core import Access, Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.operands import REPEAT_BYTES
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bytes
from npurig_emulator.ascendc.library.highlevel.stack import stack_space
from npurig_emulator.ascendc.library.memory.copies import CopySettings

LIBRARY = Library("AscendC")
_MAX_REPEATS = 255


def _stage(core: Core, site: Site, element: Bytes, wanted: int) -> None:
    """It fills the same area however little is wanted. Filling it with what it holds disturbs no copy."""
    place, stack = site.place, stack_space(core, site.place)
    size = min(stack.size, _MAX_REPEATS * (BLOCK_BYTES if site.name == "InitOutput" else REPEAT_BYTES))
    if not size:
        raise place.finding("ub-overflow", f"{site.name} needs free UB for its value; call it before InitBuffer")
    start, staged = stack.start(place), np.tile(element, size // element.size)
    if not np.array_equal(start.buffer.data[:size], staged):
        core.write(start, staged, "V", place, defined=False)
    core.clocks.order(VECTOR, MTE3)
    core.read(start, min(size, wanted), "MTE3", place)


@LIBRARY.call("template <class T> void InitOutput(GlobalTensor<T>, uint32_t, typename GlobalTensor<T>::PrimType = 0)")
@LIBRARY.call("template <class T> void InitGlobalMemory(GlobalTensor<T>& to, uint64_t count, T value)")
@LIBRARY.call("template <class T> void Fill(GlobalTensor<T>& to, uint64_t count, T value)")
def _fill(site: Site) -> Run:
    width, dtype, place = element_bytes(site), site.element().dtype, site.place

    def run(core: Core, to: Tensor, count: int, value: float) -> None:
        if core.state(CopySettings).atomic:
            raise place.not_modelled(f"{site.name} while copies are atomic")
        element = arithmetic.scalar(value, dtype)
        _stage(core, site, as_bytes(element), count * width)
        start = to.start(place)
        # Past the buffer's end the access is refused, so a wild count makes no huge array.
        data = np.tile(as_bytes(element), min(count, start.buffer.data.size // width)) if start else None
        span = core.touch(Access(start, count * width, True, "MTE3", place, None, data=data))
        start.buffer.data[span], start.buffer.defined[span] = data, True
        if site.name != "InitOutput":
            core.clocks.order(MTE3, MTE3)

    return run
