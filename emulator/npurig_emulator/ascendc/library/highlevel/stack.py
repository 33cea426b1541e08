"""The stack space: all of the UB above the pipe's last buffer. A call that is given no scratch space uses it."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import STACK_SPACE, Pointer
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.buffers import first_free_byte
from npurig_emulator.ascendc.library.core.tensors import Tensor, space_at
from npurig_emulator.ascendc.place import Place

LIBRARY = Library("AscendC")
_MESSAGE_BYTES = 128
"""At the top of a 910B's UB, for messages to the cube core."""


def stack_space(core: Core, place: Place) -> Tensor:
    start = first_free_byte(core)
    stop = core.chip.ub_bytes - (_MESSAGE_BYTES if core.chip.arch == 2201 else 0)
    size = max(stop - start, 0)
    buffer = core.ub.buffers.get((start, size)) or core.ub.carve(STACK_SPACE, start, size, place)
    return Tensor(Pointer(buffer, 0), size)


@LIBRARY.call("template <class T, TPosition position> bool PopStackBuffer(LocalTensor<T>& tensor)")
def _pop(site: Site) -> Run:
    if space_at(position := site.value("position"), site.place) != "ub":
        raise site.place.not_modelled(f"PopStackBuffer at TPosition::{position}")

    def run(core: Core, tensor: Tensor) -> bool:
        tensor.assign(stack_space(core, site.place))
        return True

    return run
