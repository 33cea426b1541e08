"""The scalar unit's loads and stores in the UB and in global memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from npurig.device.dtypes import Bytes
from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.iterations import Unbatchable
from npurig_emulator.ascendc.hardware.memory import Buffer, Flags, Pointer, all_set
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.hardware.vector_unit import Running, UndefinedStores
from npurig_emulator.ascendc.place import Place, here


def _read(core: Core, pointer: Pointer, size: int, place: Place, alignment: int) -> tuple[Bytes, Flags]:
    if core.threads:
        return core.threads.read(pointer, size, place, alignment)  # type: ignore[no-any-return]
    unit = core.state(Running).unit
    if unit and unit.batch:
        raise Unbatchable
    found = core.read(pointer, size, "V" if unit else "S", place, alignment=alignment)
    if unit and pointer.buffer.space == "ub":
        unit.scalar(pointer, size, False, place)
    return found


def load(core: Core, pointer: Pointer, size: int, place: Place, alignment: int) -> bytes:
    data, defined = _read(core, pointer, size, place, alignment)
    if not all_set(defined):
        core.state(UndefinedStores).report(pointer, f"{pointer} is read before it is written", place)
    return data.tobytes()


def store(
    core: Core, pointer: Pointer, data: bytes, place: Place, alignment: int, defined: Flags | bool = True
) -> None:
    if core.threads:
        core.threads.write(pointer, data, place, alignment, defined)
        return
    unit = core.state(Running).unit
    if unit and unit.batch:
        raise Unbatchable
    core.write(
        pointer, np.frombuffer(data, np.uint8), "V" if unit else "S", place, alignment=alignment, defined=defined
    )
    if unit and pointer.buffer.space == "ub":
        unit.scalar(pointer, len(data), True, place)


def number(element: np.generic) -> Any:
    """As a kernel holds it. A float stays numpy's, which keeps its bits."""
    return element.item() if element.dtype.kind in "iub" else element


@contextmanager
def following_stored_pointers(core: Core) -> Iterator[None]:
    """While a block runs, bytes that hold an address in global memory can be read as a pointer."""

    def follow(kind: int, address: int) -> Any:
        if core.tape:  # where it leads, and what lies there, do not follow from a vector function's arguments
            core.tape.is_whole = False
        pointer = core.find("gm", address, here())
        return (Window(core, pointer.buffer), pointer.offset) if pointer and kind == stack.STACK_POINTER else pointer

    token = stack.STORED_POINTERS.set(follow)
    try:
        yield
    finally:
        stack.STORED_POINTERS.reset(token)


class Window:
    """Device memory behind a pointer that has lost its qualifier, as `this` does. It acts as a `stack.Variable`."""

    def __init__(self, core: Core, buffer: Buffer) -> None:
        self._core, self.buffer, self.address = core, buffer, buffer.address

    def __getitem__(self, key: int) -> Any:
        offset, kind = divmod(key, stack.KINDS)
        return stack.decode(kind, load(self._core, Pointer(self.buffer, offset), stack.SIZES[kind], here(), 1))

    def get(self, key: int) -> Any:
        return self[key]

    def put(self, key: int, value: Any) -> None:
        offset, kind = divmod(key, stack.KINDS)
        store(self._core, Pointer(self.buffer, offset), stack.encode(kind, value), here(), 1)

    def native(self, offset: int, factory: type[Native]) -> Native:
        raise here().not_modelled("a library object in device memory")

    def extract(self, offset: int, size: int) -> stack.Piece:
        data, defined = _read(self._core, Pointer(self.buffer, offset), size, here(), 1)
        bits = int.from_bytes(np.packbits(defined, bitorder="little").tobytes(), "little")
        return stack.Piece(size, {}, data.tobytes(), bits, 0)

    def insert(self, offset: int, piece: stack.Piece) -> None:
        packed = np.frombuffer(piece.defined.to_bytes(piece.size // 8 + 1, "little"), np.uint8)
        defined = np.unpackbits(packed, count=piece.size, bitorder="little").view(np.bool_)
        store(self._core, Pointer(self.buffer, offset), stack.flat(piece), here(), 1, defined)
