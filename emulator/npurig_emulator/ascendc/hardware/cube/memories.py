"""L1, the three L0 buffers and the tables of biases and scales. Like the UB, each is bytes with a flag for each."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.core import Access, Core, Observer
from npurig_emulator.ascendc.hardware.memory import Buffer, LocalMemory, Pointer, Space
from npurig_emulator.ascendc.place import Place

_KIB = 1024
CAPACITIES: dict[int, dict[Space, int]] = {
    2201: {"l1": 512 * _KIB, "l0a": 64 * _KIB, "l0b": 64 * _KIB, "l0c": 128 * _KIB, "bt": _KIB, "fb": 7 * _KIB},
    3510: {"l1": 512 * _KIB, "l0a": 64 * _KIB, "l0b": 64 * _KIB, "l0c": 256 * _KIB, "bt": 4 * _KIB, "fb": 16 * _KIB},
}


class _Memories(dict[Space, LocalMemory]):
    """Each is made when it is first named. A vector core can name them too, though its own hold nothing."""


def memory(core: Core, space: Space, place: Place) -> LocalMemory:
    if space == "ub":
        return core.ub
    made = core.state(_Memories)
    if space not in made:
        if core.chip.arch not in CAPACITIES:
            raise place.not_modelled(f"cube memory ({space.upper()}) on the {core.chip.family}")
        if not core.team.knows_cube:
            raise place.not_modelled(f"cube memory ({space.upper()}) in a kernel that starts no cube cores")
        made[space] = LocalMemory(CAPACITIES[core.chip.arch][space], space)
    return made[space]


def on_partner(partner: Core, pointer: Pointer, place: Place) -> Pointer:
    """The same address in another core's memory, within the bounds of the buffer as this core knows it."""
    own = pointer.buffer
    whole, span = memory(partner, own.space, place).whole, slice(own.address, own.address + own.data.size)
    there = Buffer(own.name, own.address, whole.data[span], whole.defined[span], space=own.space, home=partner)
    return Pointer(there, pointer.offset)


def with_room_behind(core: Core, pointer: Pointer, place: Place) -> Pointer:
    """In a buffer that goes on up to the next one. Whole fractals often overrun a tensor, and harm nothing there."""
    own = pointer.buffer
    if own.space in ("gm", "ub") or own.home:
        return pointer
    held, end = memory(core, own.space, place), own.address + own.data.size
    if end >= held.whole.data.size:
        return pointer
    later = [max(start, end) for start, size in held.buffers if start > own.address and start + size > end]
    span = slice(own.address, min(later, default=held.whole.data.size))
    wider = Buffer(own.name, own.address, held.whole.data[span], held.whole.defined[span], space=own.space)
    return Pointer(wider, pointer.offset)


class CubeMemoryUse(Observer):
    """The scalar and vector units have no path to the cube's memories."""

    def access(self, core: Core, access: Access) -> None:
        if access.pipe in ("S", "V") and access.pointer.buffer.space not in ("gm", "ub"):
            raise access.place.fault(f"PIPE_{access.pipe} cannot {access.verb} {access.pointer.buffer}")

    def ignores(self, core: Core, buffer: Buffer) -> bool:
        return True
