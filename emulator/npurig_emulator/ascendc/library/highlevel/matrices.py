"""What the high-level calls on rows share: padded matrices, and formulas that carry undefined elements along."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.operands import Values, Where
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.tilings import parameter
from npurig_emulator.ascendc.library.highlevel.work import Work, rounded, wide
from npurig_emulator.ascendc.library.memory.forms import spelled

FLOAT, HALF = np.dtype(np.float32), np.dtype(np.float16)
FLOATS = "const LocalTensor<float>&"
FRACTAL = 16
"""The NZ format keeps a matrix as strips of this many columns."""


def on_950(site: Site) -> bool:
    if site.chip.arch not in (2201, 3510):
        raise site.place.not_modelled(f"{site.name} on {site.chip.name}")
    return site.chip.arch == 3510


def element(site: Site, index: int, on_910b: str, more_on_950: str = "") -> np.dtype[Any]:
    """What the tensor holds that is this parameter. Huawei's code compiles for other types too, and may work."""
    tensor = parameter(site, index)
    assert isinstance(tensor, types.Record)
    found = tensor.arguments[0]
    allowed = f"{on_910b} {more_on_950}" if on_950(site) else on_910b
    if str(found) not in spelled(allowed).split():
        raise site.place.not_modelled(
            f"{site.name} on {found}", f"; its page lists {', '.join(spelled(allowed).split())}"
        )
    assert isinstance(found, types.Scalar)
    return found.dtype


def declared_shapes(site: Site, tensor: Tensor) -> tuple[Sequence[int], Sequence[int]]:
    """The shape and the original shape that `SetShapeInfo` gave."""
    if not (tensor.shape and all(tensor.shape[:2])):
        raise site.place.finding("uninitialized", f"{site.name} is given no shape, and its tensor has no ShapeInfo")
    rank, original_rank, _, *sizes = tensor.shape
    return sizes[:rank], sizes[len(sizes) // 2 :][:original_rank]


def round_up(count: int, unit: int) -> int:
    return count + -count % unit


def per_block(dtype: np.dtype[Any]) -> int:
    return BLOCK_BYTES // dtype.itemsize


def require_fit(site: Site, *shape: int) -> None:
    """Before anything of that shape is made, since a wrong tiling can hold any numbers."""
    count = 1
    for size in shape:
        count *= max(size, 1)
    if count > 2 * site.chip.ub_bytes or min(shape) < 0:
        raise site.place.finding("out-of-bounds", f"{site.name} is asked for {' x '.join(map(str, shape))} elements")


def require_whole_blocks(site: Site, columns: int, dtype: np.dtype[Any]) -> None:
    if columns % per_block(dtype):
        detail = f"{site.name} takes rows that are a multiple of 32 bytes, and these have {columns * dtype.itemsize}"
        raise site.place.finding("misaligned", detail)


class Matrix(NamedTuple):
    """`rows` of `columns` elements, each padded to `stride`. In the NZ format, a strip has `strip_rows`."""

    rows: int
    columns: int
    stride: int
    strip_rows: int = 0

    def indices(self, start: int, stop: int) -> Array:
        """Of these columns."""
        rows, columns = np.arange(self.rows)[:, None], np.arange(start, stop)
        if self.strip_rows:
            return np.asarray((columns // FRACTAL * self.strip_rows + rows) * FRACTAL + columns % FRACTAL)
        return np.asarray(rows * self.stride + columns)

    @property
    def where(self) -> Where:
        is_dense = self.columns == self.stride and not self.strip_rows
        return self.rows * self.columns if is_dense else self.indices(0, self.columns).ravel()


def dense(rows: int, columns: int) -> Matrix:
    return Matrix(rows, columns, columns)


def each_part(change: Callable[[Array], Array], values: Values) -> Values:
    """Moves the elements and their flags alike."""
    return Values(change(values.data), None if values.known is None else change(values.known))


def evaluate(formula: Callable[..., Sequence[Array]], *inputs: Values) -> list[Values]:
    """In float64. A result is undefined if NaNs in place of the undefined inputs are what makes it a NaN."""

    def given(filler: float) -> Sequence[Array]:
        return formula(
            *(wide(data) if known is None else np.where(known, wide(data), filler) for data, known in inputs)
        )

    results = given(1.0)
    if all(each.known is None for each in inputs):
        return [Values(each) for each in results]
    return [Values(each, np.isnan(each) | ~np.isnan(probe)) for each, probe in zip(results, given(np.nan), strict=True)]


def largest(values: Values) -> float:
    """The greatest finite magnitude."""
    sizes = np.abs(wide(values.data))
    counts = np.isfinite(sizes) if values.known is None else np.isfinite(sizes) & values.known
    return float(sizes.max(initial=0, where=counts))


class MatrixWork(Work):
    def __enter__(self) -> MatrixWork:
        super().__enter__()
        return self

    def load(self, tensor: Tensor, dtype: np.dtype[Any], matrix: Matrix, alignment: int = BLOCK_BYTES) -> Values:
        self._require_valid(matrix)
        flat = self.read(tensor, dtype, matrix.where, alignment)
        return each_part(lambda part: part.reshape(matrix[:2]), flat)

    def store(
        self, tensor: Tensor, dtype: np.dtype[Any], matrix: Matrix, values: Values, alignment: int = BLOCK_BYTES
    ) -> None:
        """The values are broadcast to the matrix, and rounded if they are float64. Its padding becomes undefined."""
        self._require_valid(matrix)
        if values.data.dtype == np.float64:
            values = Values(rounded(self._core, values.data, dtype), values.known)
        flat = each_part(lambda part: np.broadcast_to(part, matrix[:2]).ravel(), values)
        self.write(tensor, dtype, matrix.where, flat, alignment)
        if matrix.columns < matrix.stride:
            self.spoil(tensor, dtype, matrix.indices(matrix.columns, matrix.stride).ravel())

    def _require_valid(self, matrix: Matrix) -> None:
        require_fit(self._site, matrix.rows, matrix.stride)
        if matrix.columns > matrix.stride:
            detail = f"{self._site.name} is asked for {matrix.columns} elements of rows that have {matrix.stride}"
            raise self._site.place.finding("out-of-bounds", detail)
