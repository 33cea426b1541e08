"""`Pad`, `UnPad`, and the `Transpose` that takes a tiling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Values
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FRACTAL,
    Matrix,
    MatrixWork,
    dense,
    element,
    on_950,
    per_block,
    require_fit,
    require_whole_blocks,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.tilings import by_name, parameter
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, Work, add_overloads

LIBRARY = Library(
    "AscendC",
    """
    CONSTRUCTED struct PadParams { uint16_t leftPad = 0, rightPad = 0; int32_t padValue = 0; };
    CONSTRUCTED struct UnPadParams { uint16_t leftPad = 0, rightPad = 0; };
    """,
)
_TYPES = "i16 u16 f16 i32 u32 f32"
_NOWHERE = -1
"""In a map from each result to its source, this stands for padding."""


def _pad(site: Site) -> Run:
    dtype, settings, tiling = element(site, 0, _TYPES), by_name(site, "Params"), by_name(site, "Tiling")

    def run(core: Core, to: Tensor, source: Tensor, given: Slot, shared: Tensor | None, planned: Slot) -> None:
        pads, plan = settings(given), tiling(planned)
        rows, width, left, right = plan.srcHeight, plan.srcWidth, pads.leftPad, pads.rightPad
        stride = round_up(width, per_block(dtype))
        columns, left = (plan.srcOriWidth, 0) if width == stride else (width, left)
        if left + columns + right != stride if width < stride else not columns + right <= stride:
            detail = f"Pad fills rows to 32 bytes, which is {stride} elements, not {left} + {columns} + {right}"
            raise site.place.finding("misaligned", detail)
        size = 0 if width == stride or on_950(site) else 2 * plan.tmpBuffer2Offset * dtype.itemsize
        with MatrixWork(core, site, shared, scratch=size, touches=size, in_place=width == stride) as work:
            data, known = work.load(source, dtype, dense(rows, width))
            result, flags = (
                np.full((rows, stride), np.array(pads.padValue).astype(dtype)),
                np.ones((rows, stride), bool),
            )
            kept = np.r_[0:columns, columns + right : width]
            result[:, left + kept], flags[:, left + kept] = data[:, kept], True if known is None else known[:, kept]
            work.store(to, dtype, dense(rows, stride), Values(result, flags))

    return run


def _unpad(site: Site) -> Run:
    dtype, settings, tiling = element(site, 0, _TYPES), by_name(site, "Params"), by_name(site, "Tiling")

    def run(core: Core, to: Tensor, source: Tensor, given: Slot, shared: Tensor | None, planned: Slot) -> None:
        plan, right = tiling(planned), settings(given).rightPad
        require_whole_blocks(site, plan.srcWidth, dtype)
        require_fit(site, plan.srcHeight, plan.srcWidth - right)
        matrix = Matrix(plan.srcHeight, plan.srcWidth - right, plan.srcWidth)
        with MatrixWork(core, site) as work:
            work.store(to, dtype, dense(*matrix[:2]), work.load(source, dtype, matrix))

    return run


add_overloads(LIBRARY, "template <class T> void Pad", [TENSOR, TENSOR, "PadParams&", f"?{SCRATCH}", "PadTiling&"], _pad)
add_overloads(
    LIBRARY,
    "template <class T> void UnPad",
    [TENSOR, TENSOR, "UnPadParams&", "?LocalTensor<uint8_t>&", "UnPadTiling&"],
    _unpad,
)


def _numbered(site: Site, *shape: int) -> Array:
    require_fit(site, *shape)
    return np.arange(np.prod(shape)).reshape(shape)


def _from_strips(site: Site, *shape: int) -> Array:
    """Where each element lies, for matrices in the NZ format."""
    *outer, rows, columns = shape
    return _numbered(site, *outer, columns // FRACTAL, rows, FRACTAL).swapaxes(-3, -2).reshape(shape)


def _to_strips(matrices: Array) -> Array:
    return matrices.reshape(*matrices.shape[:-1], -1, FRACTAL).swapaxes(-3, -2)


def _padded(matrices: Array) -> Array:
    widths = [(0, 0)] * (matrices.ndim - 1) + [(0, -matrices.shape[-1] % FRACTAL)]
    return np.pad(matrices, widths, constant_values=_NOWHERE)


def _heads_swapped(site: Site, p: list[int]) -> Array:
    return _from_strips(site, p[1], p[2], p[4], p[3]).swapaxes(1, 2)


def _heads_split(site: Site, batch: int, heads: int, size: int, rows: int) -> Array:
    joined = _from_strips(site, batch, rows, round_up(heads * size, FRACTAL))[..., : heads * size]
    return _padded(joined.reshape(batch, rows, heads, size).swapaxes(1, 2))


def _heads_joined(site: Site, p: list[int]) -> Array:
    batch, heads, size, rows = p[1], p[2], p[3], p[6] * FRACTAL
    apart = _from_strips(site, batch, heads, rows, round_up(size, FRACTAL))[..., :size]
    return _padded(apart.swapaxes(1, 2).reshape(batch, rows, heads * size))


_MAPS: dict[str, Callable[[Site, list[int]], Array]] = {
    "NZ2ND_0213": _heads_swapped,
    "NZ2NZ_0213": lambda site, p: _to_strips(_heads_swapped(site, p)),
    "NZ2NZ_012_WITH_N": lambda site, p: _to_strips(_heads_split(site, p[1], p[2], p[3], p[7] * FRACTAL)),
    "NZ2ND_012_WITH_N": lambda site, p: _heads_split(site, p[1], p[2], p[3], p[6] * FRACTAL),
    "NZ2ND_012_WITHOUT_N": _heads_joined,
    "NZ2NZ_012_WITHOUT_N": lambda site, p: _to_strips(_heads_joined(site, p)),
    "ND2ND_ONLY": lambda site, p: _numbered(site, p[1], p[2]).T,
}
"""From the fields of a `ConfusionTransposeTiling`, where each element of the result comes from."""
_AXES_ON_950 = {"ND2ND_021": (0, 2, 1), "ND2ND_102": (1, 0, 2), "ND2ND_210": (2, 1, 0)}


def _gather(work: Work, dtype: np.dtype[Any], to: Tensor, source: Tensor, origins: Array) -> None:
    origins = origins.ravel()
    filled = np.flatnonzero(origins != _NOWHERE)
    work.write(to, dtype, filled, work.read(source, dtype, origins[filled]))
    if filled.size < origins.size:
        work.spoil(to, dtype, origins.size)


def _transpose(site: Site) -> Run:
    dtype, kinds = element(site, 0, _TYPES, "i8 u8 bf16"), parameter(site, -2)
    assert isinstance(kinds, types.Enum)

    def run(core: Core, to: Tensor, source: Tensor, shared: Tensor | None, number: int, planned: Slot) -> None:
        kind, p = kinds.names[number].removeprefix("TRANSPOSE_"), planned.get()
        if not all(p[:3]):
            raise site.place.finding("uninitialized", f"{site.name}'s tiling is blank")
        size = 0
        if kind in _AXES_ON_950 and on_950(site):
            origins = _numbered(site, *p[:3]).transpose(_AXES_ON_950[kind])
        elif kind in _MAPS and dtype.itemsize > 1:
            origins = _MAPS[kind](site, p)
            if kind != "ND2ND_ONLY":
                size = dtype.itemsize * (p[6] if kind.endswith("0213") else 2 * FRACTAL**2)
            elif p[1] % FRACTAL or p[2] % FRACTAL:
                raise site.place.finding("misaligned", f"both sides must be multiples of 16, not {p[1]} x {p[2]}")
        else:
            raise site.place.not_modelled(f"TRANSPOSE_{kind} of {site.element()} with a tiling on {site.chip.name}")
        with Work(core, site, shared, scratch=size, touches=size, in_place=False) as work:
            _gather(work, dtype, to, source, origins)

    return run


add_overloads(
    LIBRARY,
    "template <class T> void Transpose",
    [TENSOR, TENSOR, f"?{SCRATCH}", "TransposeType", "ConfusionTransposeTiling&"],
    _transpose,
)
