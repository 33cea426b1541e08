"""What a failed comparison reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from npurig.compare.floats import bits, distance, is_inexact, magnitude, steps_apart, widen
from npurig.compare.patterns import describe_pattern, describe_places, format_index
from npurig.compare.rules import Exact, Rule, Tally
from npurig.compare.scan import Scan
from npurig.device.dtypes import Array, is_float


@dataclass(frozen=True, kw_only=True, eq=False)
class Mismatch:
    """How two arrays differ. `str` gives the explanation.

    `count` of the `total` compared elements are at fault, and `wrong`, of the actual array's shape, marks them.
    If the shapes or dtypes differ, all are at fault and there is no worst one.
    """

    kind: Literal["shape", "dtype", "unwritten", "values"]
    rule: str
    count: int
    total: int
    wrong: Array = field(repr=False)
    worst_index: tuple[int, ...] | None = None
    worst_actual: complex | None = None
    worst_expected: complex | None = None
    pattern: str | None = None
    largest_ulp: float = np.inf
    """The most steps of the type between a pair at fault. Infinite if a pair cannot be measured."""
    explanation: str = field(repr=False)

    def __str__(self) -> str:
        return self.explanation


def incomparable(kind: Literal["shape", "dtype"], actual: Array, rule: Rule, detail: str) -> Mismatch:
    return Mismatch(
        kind=kind,
        rule=str(rule),
        count=actual.size,
        total=actual.size,
        wrong=np.ones(actual.shape, bool),
        explanation=f"{kind} mismatch: {detail}",
    )


def never_written(side: str, written: Array, actual: Array, rule: Rule, where: Array | None) -> Mismatch | None:
    """The report on compared elements that hold no value, if there are any. No rule lets one pass."""
    wrong = np.asarray(~written if where is None else ~written & where)
    count, total = int(np.count_nonzero(wrong)), actual.size if where is None else int(np.count_nonzero(where))
    if not count:
        return None
    lines = [
        f"{count:,} of {total:,} elements of {side} were never written, in {actual.dtype.name}{list(actual.shape)}"
    ]
    if actual.size > 1:
        lines.append(f"  where:   {describe_places(wrong)}")
    lines.append("  note:    if they are padding, slice them off or give Out a padding")
    return Mismatch(
        kind="unwritten",
        rule=str(rule),
        count=count,
        total=total,
        wrong=wrong,
        pattern="never written",
        explanation="\n".join(lines),
    )


def explain(scan: Scan, tally: Tally, asked: Rule) -> Mismatch:
    """The report on a scan that failed. `asked` is the caller's rule, which integers may have overridden."""
    actual, expected, dtype = scan.actual, scan.expected, scan.actual.dtype
    wrong, worst = scan.locate(tally)
    count = int(np.count_nonzero(wrong))
    worst_actual, worst_expected = actual.flat[worst : worst + 1], expected.flat[worst : worst + 1]
    pattern = describe_pattern(actual, expected, wrong, scan.where)
    special = f"NaN or infinity does not match in {tally.special:,}" if tally.special else None
    limits = scan.rule._describe(dtype) if scan.rule == asked else f"bit for bit, as {dtype.name} is not a float type"
    lines = {
        "why": "; ".join(filter(None, [special, scan.rule._objection(tally, dtype)])),
        "where": describe_places(wrong) if actual.size > 1 else None,
        "pattern": pattern,
        "worst": f"at {format_index(worst, actual.shape)}, "
        + _describe_pair(worst_actual, worst_expected, show_bits=isinstance(scan.rule, Exact)),
        "rule": f"{asked}: {limits}",
        "note": None if tally.special else _rounding_note(actual, expected, wrong),
    }
    against = "" if dtype == expected.dtype else f" against {expected.dtype.name}"
    headline = (
        f"{count:,} of {tally.compared:,} elements {'differs' if count == 1 else 'differ'} "
        f"({100 * count / tally.compared:.3g}%) in {dtype.name}{list(actual.shape)}{against}"
    )
    return Mismatch(
        kind="values",
        rule=str(asked),
        count=count,
        total=tally.compared,
        wrong=wrong,
        worst_index=tuple(map(int, np.unravel_index(worst, actual.shape))),
        worst_actual=_plain(worst_actual),
        worst_expected=_plain(worst_expected),
        pattern=pattern,
        largest_ulp=_largest_ulp(actual[wrong], expected[wrong]),
        explanation="\n".join([headline, *(f"  {label + ':':9}{text}" for label, text in lines.items() if text)]),
    )


def _largest_ulp(actual: Array, expected: Array) -> float:
    if actual.dtype.kind == "b" or not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        return np.inf
    measure = steps_apart if is_inexact(actual.dtype) else distance
    return float(measure(actual, expected).max(initial=0))


def _plain(element: Array) -> complex:
    value: complex = (widen(element) if is_inexact(element.dtype) else element).item()
    return value


def _describe_pair(actual: Array, expected: Array, *, show_bits: bool) -> str:
    def show(element: Array) -> str:
        hides_bits = is_float(element.dtype) or element.dtype.kind == "b"
        pattern = f" (0x{bits(element)[0]:0{2 * element.itemsize}X})" if show_bits and hides_bits else ""
        # numpy's shortest form of a 16-bit float hides digits that a float64 reference beside it shows.
        return f"{_plain(element):.7g}{pattern}" if _is_short(element) else f"{element[0]!s}{pattern}"

    text = f"actual {show(actual)}, expected {show(expected)}"
    error, size = distance(actual, expected)[0], magnitude(expected)[0]
    if actual.dtype.kind == "b" or not 0 < error < np.inf:
        return text
    if not is_inexact(actual.dtype):
        return f"{text}: off by {abs(_plain(actual) - _plain(expected))}"
    relative = f"relative {error / size:.3g}, " if size else ""
    return f"{text}: off by {error:.3g} ({relative}{steps_apart(actual, expected)[0]:,.0f} ULP)"


def _is_short(element: Array) -> bool:
    return is_float(element.dtype) and element.itemsize < 4


def _rounding_note(actual: Array, expected: Array, wrong: Array) -> str | None:
    if actual.dtype == expected.dtype or steps_apart(actual[wrong], expected[wrong]).any():
        return None
    return (
        f"each of these is the reference correctly rounded, so no {actual.dtype.name} output can meet this rule; "
        "round the reference to that type first, or use ulp:N"
    )
