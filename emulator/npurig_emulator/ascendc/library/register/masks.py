"""Comparisons, and operations on masks. Logic works on all 256 bits, whatever the width of the lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, Bytes
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Flags
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.register.elements import register_library
from npurig_emulator.ascendc.library.register.forms import (
    REALS,
    declare,
    either,
    element_of,
    half_of,
    shuffled,
    spread,
    used_flaws,
    with_pairs,
)

LIBRARY = register_library()


@declare(LIBRARY, "Compare", "T, CMPMODE test = CMPMODE::EQ, U", "M A A M")
@declare(LIBRARY, "Compares CompareScalar", "T, CMPMODE test = CMPMODE::EQ, U, class S", "M A S M")
def _compare(site: Site) -> Run:
    dtype, test = element_of(site, REALS).dtype, arithmetic.COMPARISONS[site.value("test")]
    width, has_scalar = dtype.itemsize, "S" in site.template and bool(site.element("S"))

    def run(core: Core, target: Mask, left: Register, right: Any, mask: Mask) -> None:
        sources, enabled = (left,) if has_scalar else (left, right), mask.lanes(width, site.place)
        holds = test(left.lanes(dtype), arithmetic.scalar(right, dtype) if has_scalar else right.lanes(dtype))
        holds = holds if enabled is None else holds & enabled
        flaws = used_flaws(sources, mask, enabled, width)
        flaws = None if flaws is None else flaws.astype(f"u{width}").view(np.uint8)
        target.derive(holds.astype(f"u{width}").view(np.bool_), flaws, (*sources, mask))

    return with_pairs(site, run)


class _Bits(NamedTuple):
    """Logic that knows when an undefined bit cannot matter, as in `0 & x`."""

    values: Flags
    flaws: Bytes | None

    def __invert__(self) -> _Bits:
        return _Bits(~self.values, self.flaws)

    def __and__(self, other: _Bits) -> _Bits:
        flaws = either(self.flaws, other.flaws)
        if flaws is not None:
            for side in (self, other):
                flaws = flaws * (side.values if side.flaws is None else side.values | (side.flaws != 0))
        return _Bits(self.values & other.values, flaws)

    def __or__(self, other: _Bits) -> _Bits:
        return ~(~self & ~other)

    def __xor__(self, other: _Bits) -> _Bits:
        return _Bits(self.values ^ other.values, either(self.flaws, other.flaws))


_LOGIC: list[tuple[str, int, Callable[..., _Bits]]] = [
    ("Not MaskNot", 2, lambda a, mask: ~a & mask),
    ("And MaskAnd", 3, lambda a, b, mask: a & b & mask),
    ("Or MaskOr", 3, lambda a, b, mask: (a | b) & mask),
    ("Xor MaskXor", 3, lambda a, b, mask: (a ^ b) & mask),
    ("Select MaskSel", 3, lambda a, b, mask: a & mask | b & ~mask),
    ("Move MaskMov", 2, lambda a, mask: a & mask),
    ("Move MaskMov", 1, lambda a: a),
]


def _logic(formula: Callable[..., _Bits], site: Site) -> Run:
    def run(core: Core, target: Mask, *sources: Mask) -> None:
        result = formula(*(_Bits(source.all_bits(site.place), source.flaws) for source in sources))
        target.derive(result.values, result.flaws, sources)

    return run


for _names, _count, _formula in _LOGIC:
    declare(LIBRARY, _names, "", "M" + " M" * _count)(partial(_logic, _formula))


def _move_bits(site: Site, target: Mask, move: Callable[..., Array], sources: Sequence[Mask]) -> None:
    bits, flaws = [np.ascontiguousarray(source.all_bits(site.place)) for source in sources], None
    if any(source.flaws is not None for source in sources):
        none = np.zeros(VECTOR_BYTES, np.uint8)
        flaws = move(*(none if source.flaws is None else np.ascontiguousarray(source.flaws) for source in sources))
    target.derive(move(*bits), flaws, sources)


@declare(LIBRARY, "Pack MaskPack UnPack MaskUnPack", "HighLowPart part = HighLowPart::LOWEST", "M M")
def _pack(site: Site) -> Run:
    read, written = np.s_[::2], half_of(site, VECTOR_BYTES)
    if site.name.endswith("UnPack"):
        read, written = written, read

    def run(core: Core, target: Mask, source: Mask) -> None:
        _move_bits(site, target, lambda bits: spread(bits[..., read], VECTOR_BYTES, written), (source,))

    return run


def _width(site: Site, allowed: tuple[int, ...], name: str = "T") -> int:
    element = site.element(name)
    if element.size not in allowed:
        raise site.place.compile_error(f"{site.name} does not take {element}, which has {8 * element.size} bits")
    return element.size


@declare(LIBRARY, "Interleave MaskInterleave DeInterleave MaskDeInterleave", "class T", "M M M M")
def _interleave(site: Site) -> Run:
    unit, apart = f"u{_width(site, (1, 2, 4))}", site.name.endswith("DeInterleave")

    def move(half: int, left: Array, right: Array) -> Array:
        return np.ascontiguousarray(shuffled(left.view(unit), right.view(unit), half, apart=apart)).view(left.dtype)

    def run(core: Core, first: Mask, second: Mask, left: Mask, right: Mask) -> None:
        sources = (left.clone(), right.clone())
        for half, target in enumerate((first, second)):
            _move_bits(site, target, partial(move, half), sources)

    return run


def _bit_per_lane(packed: Bytes, width: int) -> Flags:
    return np.unpackbits(packed, axis=-1, bitorder="little").view(np.bool_).repeat(width, axis=-1)


@declare(LIBRARY, "MaskGenWithRegTensor", "T, int16_t offset, U", "M A")
def _from_register(site: Site) -> Run:
    element_of(site)
    width, offset = _width(site, (2, 4), "A0"), site.value("offset")
    if not 0 <= offset < 8 * width:
        raise site.place.compile_error(f"{site.name} takes an offset from 0 to {8 * width - 1}, and is given {offset}")
    size = VECTOR_BYTES // 8 // width
    chunk = np.s_[..., offset * size : (offset + 1) * size]

    def run(core: Core, target: Mask, source: Register) -> None:
        flaws = None if source.flaws is None else source.flaws[chunk].repeat(8 * width, axis=-1)
        target.derive(_bit_per_lane(source.data[chunk], width), flaws, (source,))

    return run


@LIBRARY.call("template <class T> MaskReg MoveMask()", batchable=True)
def _from_vector_mask(site: Site) -> Run:
    width = _width(site, (2, 4))

    def run(core: Core) -> Mask:
        packed = np.frombuffer(core.control.vector_mask.to_bytes(16, "little"), np.uint8)
        return Mask(_bit_per_lane(packed[: VECTOR_BYTES // 8 // width], width))

    return run
