"""The entry points, and the checks of shape and dtype that come before any value is read."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from npurig.compare import count
from npurig.compare.floats import is_inexact, reference_dtype
from npurig.compare.mismatch import Mismatch, explain, incomparable, never_written
from npurig.compare.parse import choose_rule
from npurig.compare.partly_written import PartlyWritten
from npurig.compare.rules import Exact, Rule
from npurig.compare.scan import Scan
from npurig.device.dtypes import Array, as_numpy, resolve_dtype
from npurig.device.errors import InputError


def assert_close(
    actual: npt.ArrayLike,
    expected: npt.ArrayLike,
    rule: str | Rule | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    """Raise `AssertionError`, with an explanation, unless the arrays agree.

    Give a rule (`exact`, `ulp:N`, `mixed`, `mere-mare`, `thousandth`) or tolerances; with neither, it is `exact`.
    Shapes and dtypes must be equal, except that under any rule but `exact` a narrower float may have a float64
    reference.
    """
    __tracebackhide__ = True
    if mismatch := find_mismatch(actual, expected, choose_rule(rule, rtol, atol)):
        error = AssertionError(str(mismatch))
        vars(error)["mismatch"] = mismatch  # the report draws it
        raise error
    if _as_array("actual", actual).size:
        count.assertions += 1


def find_mismatch(
    actual: npt.ArrayLike, expected: npt.ArrayLike, rule: str | Rule, *, where: npt.ArrayLike | None = None
) -> Mismatch | None:
    """How the arrays differ under the rule, or None if they agree. Only elements where `where` is true count."""
    rule = choose_rule(rule)
    # Overflow and NaN are what is being looked for, not accidents to warn of.
    with np.errstate(all="ignore"):
        output = _as_array("actual", actual)
        reference = _as_array("expected", expected)
        if _is_literal(expected):
            reference = _adopt_dtype(reference, output)
        if output.shape != reference.shape:
            return incomparable("shape", output, rule, f"actual is {output.shape}, expected is {reference.shape}")
        if conflict := _dtype_conflict(output, reference, rule):
            return incomparable("dtype", output, rule, conflict)
        mask = _as_mask(where, output.shape)
        for side, values in (("actual", actual), ("expected", expected)):
            if isinstance(values, PartlyWritten) and (gaps := never_written(side, values.written, output, rule, mask)):
                return gaps
        scan = Scan(output, reference, rule._for_dtype(output.dtype), mask)
        tally = scan.tally()
        if not tally.special and scan.rule._objection(tally, output.dtype) is None:
            return None
        return explain(scan, tally, rule)


def _as_array(side: str, values: Any) -> Array:
    try:
        array = values._values if isinstance(values, PartlyWritten) else as_numpy(values)
        return array.astype(resolve_dtype(array.dtype), copy=False)
    except (InputError, TypeError, ValueError) as error:
        raise InputError(f"{side} is not an array of numbers: {error}") from None


def _is_literal(values: object) -> bool:
    return all(map(_is_literal, values)) if isinstance(values, list | tuple) else type(values) in (int, float)


def _adopt_dtype(literal: Array, actual: Array) -> Array:
    """Python's own numbers have no width, so they take the output's type if it holds them without loss."""
    if actual.dtype.kind == "b":
        return literal
    if literal.dtype.kind == "i" and is_inexact(actual.dtype):
        if (literal.astype(np.float64).astype(np.int64) != literal).any():
            return literal
        literal = literal.astype(np.float64)
    if literal.size and is_inexact(literal.dtype) != is_inexact(actual.dtype):
        return literal
    cast = literal.astype(actual.dtype)
    return cast if ((cast == literal) | (np.isnan(cast) & np.isnan(literal))).all() else literal


def _dtype_conflict(actual: Array, expected: Array, rule: Rule) -> str | None:
    if actual.dtype == expected.dtype:
        return None
    conflict = f"actual is {actual.dtype.name}, expected is {expected.dtype.name}"
    if not (is_inexact(actual.dtype) and is_inexact(expected.dtype)) or actual.itemsize >= expected.itemsize:
        return conflict
    wide = reference_dtype(actual.dtype)
    if isinstance(rule, Exact):
        return f"{conflict}; exact compares bits, so cast expected to the output's type, or give a rule such as ulp:1"
    return None if expected.dtype == wide else f"{conflict}; a reference of higher precision must be {wide.name}"


def _as_mask(where: npt.ArrayLike | None, shape: tuple[int, ...]) -> Array | None:
    if where is None:
        return None
    mask = as_numpy(where)
    if mask.dtype.kind != "b":
        raise InputError(f"where must be an array of bool, not of {mask.dtype.name}")
    try:
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise InputError(f"where has shape {mask.shape}, which does not fit arrays of shape {shape}") from None
