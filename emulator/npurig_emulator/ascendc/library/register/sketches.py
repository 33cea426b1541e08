"""Bare numpy for the lane-by-lane calls that reductions are made of.

It ignores NaN's bits, the sign of zero and saturation, so it only usually gives a call's result. A batch uses it to
guess what a carried register holds on each iteration, and then verifies the guess with the call itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.library.binding import Run


class Sketch(NamedTuple):
    """Of a call whose first argument takes the result, and whose last is the mask."""

    compute: Callable[..., Array]
    """It takes `out` and `where`, as a ufunc does."""
    dtype: np.dtype[Any]
    operands: Sequence[int]
    """The positions of the arguments that `compute` takes."""
    merging: bool


def _multiply_add(left: Array, right: Array, addend: Array, **options: Any) -> Array:
    return np.asarray(np.add(np.multiply(left, right, dtype=np.float64), addend, **options))


_COMPUTE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "fma": _multiply_add,
}


def attach(run: Run, operation: str, dtype: np.dtype[Any], operands: Sequence[int], *, merging: bool) -> None:
    if operation in _COMPUTE and (operation != "fma" or dtype.kind == "f"):
        vars(run)["sketch"] = Sketch(_COMPUTE[operation], dtype, operands, merging)


def sketch_of(run: Run) -> Sketch | None:
    return getattr(run, "sketch", None)
