"""What translated code calls, apart from the library. An error here belongs to the line that is running."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.device.dtypes import DTYPES, POISON_BYTE
from npurig_emulator.ascendc.hardware import scalar_unit, stack
from npurig_emulator.ascendc.hardware.conversion import round_to_float
from npurig_emulator.ascendc.hardware.core import LIBRARY_CALL_STEPS, Core
from npurig_emulator.ascendc.hardware.memory import Address, Pointer, Space
from npurig_emulator.ascendc.place import Place, here

_DOUBLE_DIGITS = 53


def unset(name: str) -> Exception:
    return here().finding("uninitialized", f"'{name}' is read before it is set")


def outside(index: int, count: int) -> Exception:
    return here().finding("out-of-bounds", f"index {index} is outside an array of {count}")


def not_modelled(what: str) -> Exception:
    return here().not_modelled(what)


def fault(detail: str) -> Exception:
    return here().fault(detail)


def overflow(value: int, bits: int) -> Exception:
    return fault(f"{value} overflows int{bits}_t, which C++ leaves undefined; use a wider or an unsigned type")


def divisor(value: int) -> int:
    if value == 0:
        raise fault("integer division by zero")
    return value


def quotient(left: int, right: int) -> int:
    """Rounded towards zero."""
    return left // right if (left < 0) == (divisor(right) < 0) else -(-left // right)


def remainder(left: int, right: int) -> int:
    return left - quotient(left, right) * right


def shift_count(count: int, bits: int) -> int:
    if not 0 <= count < bits:
        raise fault(f"a {bits}-bit value is shifted by {count}, which C++ leaves undefined")
    return count


def truncated(value: Any, bits: int, signed: bool) -> int:
    number, low = float(value), -(1 << bits - 1) if signed else 0
    if not (math.isfinite(number) and low <= int(number) < low + (1 << bits)):
        name = f"{'int' if signed else 'uint'}{bits}_t"
        raise fault(f"{number} does not fit {name}, so C++ leaves the conversion undefined")
    return int(number)


def rounded(value: Any, dtype: np.dtype[Any]) -> Any:
    """A double as a narrower float, rounded once."""
    if dtype == DTYPES["bfloat16"]:
        return round_to_float(np.array([value], np.float64), dtype)[0]
    return dtype.type(value)


def from_integer(value: int, dtype: np.dtype[Any]) -> Any:
    """Rounded once. What a double would drop is kept as its last bit, which still decides a tie."""
    dropped = int.bit_length(value) - _DOUBLE_DIGITS
    if dropped > 0 and dtype.itemsize < 8:
        value = (value >> dropped | bool(value & (1 << dropped) - 1)) << dropped
    return rounded(float(value), dtype)


class _LastLoad:
    pointer: Pointer | None = None


def load(core: Core, pointer: Pointer, kind: int, place: Place, alignment: int) -> Any:
    last = core.state(_LastLoad)
    if pointer == last.pointer:  # a load takes as long as a call, and a loop that spins must meet the limit soon
        core.steps -= LIBRARY_CALL_STEPS
    last.pointer = pointer
    return stack.decode(kind, scalar_unit.load(core, pointer, stack.SIZES[kind], place, alignment))


def store(core: Core, pointer: Pointer, kind: int, value: Any, place: Place, alignment: int) -> None:
    core.state(_LastLoad).pointer = None
    scalar_unit.store(core, pointer, stack.encode(kind, value), place, alignment)


def bit_fields(cells: Any, key: int, needed: int) -> stack.PartlySet:
    """The bytes that some bit-fields share. Only the `needed` bits must be set."""
    offset, kind = divmod(key, stack.KINDS)
    piece = cells.extract(offset, stack.SIZES[kind])
    is_set = [piece.defined >> at & 1 for at in range(piece.size)]
    unset = sum(0xFF << 8 * at for at in range(piece.size) if not is_set[at])
    unset |= getattr(piece.cells.get(kind), "unset", 0)
    if unset & needed:
        raise stack.unset_bit_field()
    data = bytes(byte if is_set[at] else POISON_BYTE for at, byte in enumerate(stack.flat(piece)))
    return stack.partly_set(int.from_bytes(data, "little"), unset)


def filled(byte: int, size: int) -> stack.Piece:
    if size > stack.MAX_BYTES:
        raise here().not_modelled(f"a fill of {size} bytes by the scalar unit")
    return stack.of_bytes(bytes([byte]) * size)


def unqualified(core: Core, pointer: Pointer) -> stack.Reference:
    return (scalar_unit.Window(core, pointer.buffer), pointer.offset) if pointer else stack.NULL


def qualified(core: Core, pointer: stack.Reference, space: Space) -> Pointer | int:
    cells, offset = pointer
    if isinstance(cells, scalar_unit.Window):
        return in_space(core, stack.number_of(Pointer(cells.buffer, offset)), space)
    if cells is stack.NOWHERE:
        return in_space(core, offset, space)
    raise here().not_modelled(f"a cast of a pointer to a variable into one to the {space.upper()}")


def in_space(core: Core, number: int, space: Space) -> Pointer | int:
    if isinstance(number, Address):
        if not isinstance(number.pointer, Pointer):
            return qualified(core, number.pointer, space)
        if number.pointer.buffer.space == space:  # as below, without the search for the line
            return number.pointer
    return core.pointer(space, number, here())


def as_reference(core: Core, number: int) -> stack.Reference:
    """An integer as a pointer with no qualifier. One that leads to no buffer may be cast again, but not followed."""
    if not isinstance(number, Address):
        found = core.find("gm", number, here())
        return unqualified(core, found) if found else (stack.NOWHERE, number)
    return unqualified(core, number.pointer) if isinstance(number.pointer, Pointer) else number.pointer


def callee(pointer: stack.Reference) -> Callable[..., Any]:
    if not hasattr(pointer[0], "function"):
        raise here().finding("out-of-bounds", "a call goes through a null pointer, or one that leads to no function")
    function: Callable[..., Any] = pointer[0].function
    return function
