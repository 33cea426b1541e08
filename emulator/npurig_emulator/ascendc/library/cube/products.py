"""`Mmad`. No document gives the order of a card's sums, so each call sums in float64 and rounds once."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array
from npurig_emulator.ascendc.hardware import leeway
from npurig_emulator.ascendc.hardware.clocks import MATRIX
from npurig_emulator.ascendc.hardware.conversion import settle_nans
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube import fractals, unit_flags
from npurig_emulator.ascendc.hardware.cube.fractals import (
    FRACTAL_BYTES,
    ROWS,
    Held,
    Pieces,
    as_blocks,
    as_matrix,
    whole,
)
from npurig_emulator.ascendc.hardware.cube.memories import memory
from npurig_emulator.ascendc.hardware.cube.unit_flags import RESULT_FRACTAL_BYTES
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer
from npurig_emulator.ascendc.hardware.small_formats import SMALL_FLOATS, split_nibbles
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.cube.quantisation import saturates

LIBRARY = Library(
    "AscendC",
    """
    inline void SetMMRowMajor() {}
    inline void SetMMColumnMajor() {}
    inline void SetMMLayoutTransform(bool byRows) {}
    """,
)
_SUMS = {"half": "float", "bfloat16_t": "float", "float": "float", "int8_t": "int32_t"}
_SMALL = ("fp8_e4m3fn_t", "fp8_e5m2_t", "hifloat8_t")
SUMS_OF = {2201: {**_SUMS, "int4b_t": "int32_t"}, 3510: _SUMS | dict.fromkeys(_SMALL, "float")}
_HF32_DROPPED_BITS = {2201: 12, 3510: 13}
_LARGEST = 4095
_ORDERED_FROM = 10
"""After an `Mmad` of this many fractals of results, the next needs no barrier."""


class HalfFloat32:
    """Whether `float` operands are rounded to HF32 first, and whether ties then go towards zero."""

    is_on = ties_to_zero = False

    def rounded(self, values: Array, arch: int) -> Array:
        dropped, bits = np.uint32(_HF32_DROPPED_BITS[arch]), np.ascontiguousarray(values).view(np.uint32)
        nudge = (np.uint32(1) << dropped >> 1) - np.uint32(1) + (0 if self.ties_to_zero else bits >> dropped & 1)
        nearest = ((bits + nudge).astype(np.uint32) >> dropped << dropped).view(np.float32)
        return np.where(np.isfinite(values), nearest, values)


def operand(core: Core, held: Held, element: types.Scalar, rows: int, depth: int) -> tuple[Array, Flags]:
    """From rows of bytes: the numbers that count, and whether all of each row's are defined."""
    size = whole(depth, 2) if element.name == "int4b_t" else depth * element.size
    data, known = held.data[:rows, :size], np.asarray(held.defined[:rows, :size].all(1))
    if element.name == "int4b_t":
        return (split_nibbles(data)[:, :depth] ^ 8).astype(np.float64) - 8, known
    values = SMALL_FLOATS[element.name].decode(data) if element.name in _SMALL else data.view(element.dtype)
    if element is types.FLOAT and (mode := core.state(HalfFloat32)).is_on:
        values = mode.rounded(values, core.chip.arch)
    return values.astype(np.float64), known


def _largest(values: Array, known: Flags) -> float:
    return float(np.abs(values).max(initial=0, where=known & np.isfinite(values)))


def _length(rows: Array, known: Flags) -> float:
    """The lengths of two rows bound the sum of the magnitudes of their products."""
    return float(np.sqrt(_largest(np.einsum("ij,ij->i", rows, rows), known)))


def allow_any_order(core: Core, site: Site, element: types.Scalar, *parts: tuple[Array, Flags]) -> None:
    """Tell lockstep how far a card's sums may be off. The parts are the rows, the columns and their sums."""
    rows, columns, sums = parts
    precision = types.HALF if element is types.FLOAT and core.state(HalfFloat32).is_on else types.FLOAT
    leeway.approximate(
        core, site.name, site.place, precision.dtype, _length(*rows) * _length(*columns) + _largest(*sums)
    )


def _elements(site: Site) -> tuple[types.Scalar, types.Scalar, types.Scalar]:
    result, left, right = (site.element(name) for name in "TUS")
    sums = SUMS_OF[site.chip.arch]
    is_pair = left is right or (left.name.startswith("fp8") and right.name.startswith("fp8"))
    if not (is_pair and sums.get(left.name) == sums.get(right.name) == result.name):
        raise site.place.not_modelled(f"Mmad of {left} and {right} into {result} on the {site.chip.family}")
    return result, left, right


_OPERANDS = "const LocalTensor<T>&, const LocalTensor<U>&, const LocalTensor<S>&"


@LIBRARY.call(f"template <class T, class U, class S> void Mmad({_OPERANDS}, const MmadParams&)")
@LIBRARY.call(
    f"template <class T, class U, class S, class V> void Mmad({_OPERANDS}, const LocalTensor<V>&, const MmadParams&)"
)
def _mmad(site: Site) -> Run:
    place, is_950, (result, left, right) = site.place, site.chip.arch == 3510, _elements(site)
    per_block = 2 * BLOCK_BYTES if left.name == "int4b_t" else BLOCK_BYTES // left.size

    def read_left(core: Core, start: Pointer, m: int, k: int, is_vector: bool, aligns_k: bool) -> Held:
        blocks, rows = whole(k, per_block), whole(m, ROWS)
        if is_vector:
            return fractals.read(core, Pieces(start, (1,), (0,), blocks * BLOCK_BYTES), "M", place)
        pitch = 2 * whole(k, ROWS) if aligns_k and left is types.FLOAT else blocks
        steps = (rows * FRACTAL_BYTES, FRACTAL_BYTES) if is_950 else (FRACTAL_BYTES, pitch * FRACTAL_BYTES)
        held = fractals.read(core, Pieces(start, (blocks, rows), steps, FRACTAL_BYTES), "M", place)
        return held.shaped(blocks, -1, BLOCK_BYTES).moved(as_matrix)

    def run(core: Core, to: Tensor, first: Tensor, second: Tensor, *rest: Any) -> None:
        m, n, k, unit_flag, adds_bias, clears, is_bias, aligns_k, never_vector = rest[-1][:9]
        target, a, b = to.start(place), first.start(place), second.start(place)
        fractals.require_in("l0c", target, "Mmad's result", place)
        fractals.require_in("l0a", a, "Mmad's left matrix", place)
        fractals.require_in("l0b", b, "Mmad's right matrix", place)
        if max(m, n, k) > _LARGEST:
            raise place.fault(f"m, n and k are {m}, {n} and {k}, and none may be over {_LARGEST}")
        if not (m and n and k):
            return
        bias = rest[0].start(place) if len(rest) > 1 else Pointer(memory(core, "bt", place).whole, 0)
        if len(rest) > 1 and (adds_bias := bias.buffer.space != "l0c"):
            fractals.require_in("bt", bias, "Mmad's bias", place)
        clears = clears and not (is_bias and (is_950 or len(rest) == 1))

        is_vector = m == 1 and not (is_950 and never_vector)
        rows, rows_known = operand(core, read_left(core, a, m, k, is_vector, aligns_k), left, m, k)
        down, across, blocks = whole(m, ROWS), whole(n, ROWS), whole(k, per_block)
        held = fractals.read(core, Pieces(b, (), (), blocks * across * FRACTAL_BYTES), "M", place)
        columns, columns_known = operand(core, held.shaped(blocks, -1, BLOCK_BYTES).moved(as_matrix), right, n, k)
        sums, known = rows @ columns.T, np.logical_and.outer(rows_known, columns_known)

        count, fractal = down * across, target.address // RESULT_FRACTAL_BYTES
        with unit_flags.guarded(core, MATRIX, unit_flag, range(fractal, fractal + count), place):
            pieces = Pieces(target, (), (), count * RESULT_FRACTAL_BYTES)
            out = fractals.touch(core, pieces, True, "M", place, RESULT_FRACTAL_BYTES)
            if not clears:
                start = fractals.read(core, Pieces(bias, (1,), (0,), 4 * n), "M", place) if adds_bias else None
                values, flags = _as_words(start or out.shaped(across, -1, 4 * ROWS).moved(as_matrix), result)
                sums += values[:m, :n]
                known &= flags[:m, :n]
        if result is types.FLOAT:
            allow_any_order(core, site, left, (rows, rows_known), (columns, columns_known), (sums, known))
        store_sums(out.shaped(across, -1, 4 * ROWS), narrowed(core, sums, result), known)
        if count >= _ORDERED_FROM:
            core.clocks.order(MATRIX, MATRIX)

    return run


_ALL_FOUR = 0x01010101


def _as_words(held: Held, element: types.Scalar) -> tuple[Array, Flags]:
    return held.data.view(element.dtype), held.defined.view(np.uint32) == _ALL_FOUR


def narrowed(core: Core, sums: Array, result: types.Scalar) -> Array:
    if result is not types.FLOAT:
        return sums.clip(*result.limits).astype(np.int32)
    values = sums.astype(np.float32)
    return np.nan_to_num(values) if saturates(core) else settle_nans(values)


def store_sums(out: Held, values: Array, known: Flags) -> None:
    """The rest of each fractal is undefined."""
    (m, n), shape = values.shape, (out.data.shape[1], len(out.data) * ROWS)
    words, flags = np.full(shape, POISON_BYTE * _ALL_FOUR, np.uint32), np.zeros(shape, np.uint32)
    words[:m, :n], flags[:m, :n] = values.view(np.uint32), known * np.uint32(_ALL_FOUR)
    out.data.view(np.uint32)[...], out.defined.view(np.uint32)[...] = as_blocks(words, ROWS), as_blocks(flags, ROWS)


@LIBRARY.call("void SetHF32Mode(HF32Mode mode)")
@LIBRARY.call("void SetHF32Mode(bool on)")
@LIBRARY.call("void SetHF32TransMode(HF32TransMode mode)")
@LIBRARY.call("void SetHF32TransMode(bool towardsZero)")
def _set_hf32(site: Site) -> Run:
    """Each enum's first value means what `true` does."""
    field, yes = "is_on" if site.name == "SetHF32Mode" else "ties_to_zero", site.parameters[0] is types.BOOL
    return lambda core, value: setattr(core.state(HalfFloat32), field, bool(value) == yes)
