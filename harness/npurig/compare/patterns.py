"""Where the wrong elements lie and what they hold, in the terms of the bugs that put them there."""

from __future__ import annotations

import numpy as np

from npurig.compare.floats import is_inexact, is_poison
from npurig.device.dtypes import POISON_BYTE, Array

_BLOCK_BYTES = 32
_RUNS_SHOWN = 8
# A region counts as wrong when this share of it is, since some of its elements match by chance.
_MOST = 0.75


def format_index(flat: int, shape: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, np.unravel_index(flat, shape)))}]"


def describe_places(wrong: Array) -> str:
    """The wrong elements' indices. A row runs along the last axis."""
    if wrong.ndim < 2:
        return _runs("element", wrong.reshape(-1), wrong.shape)
    rows = wrong.reshape(-1, wrong.shape[-1])
    return (
        f"{_runs('row', _any(rows, axis=1), wrong.shape[:-1])}; {_runs('column', _any(rows, axis=0), wrong.shape[-1:])}"
    )


def describe_pattern(actual: Array, expected: Array, wrong: Array, where: Array | None) -> str | None:
    compared = np.broadcast_to(True, wrong.shape) if where is None else where
    found = [
        _content(actual[wrong], expected[wrong]),
        _in_rows(wrong, compared, actual.itemsize),
        _at_the_end(wrong, compared, actual.itemsize),
    ]
    return "; ".join(filter(None, found)) or None


def _content(actual: Array, expected: Array) -> str | None:
    poisoned = np.count_nonzero(is_poison(actual))
    # Those bytes are also an ordinary integer, so a few of them among wrong integers mean nothing.
    if poisoned and (is_inexact(actual.dtype) or poisoned >= _MOST * len(actual)):
        share = "" if poisoned == len(actual) else f"{poisoned:,} of them "
        return f"{share}never written (every byte is 0x{POISON_BYTE:02X}, as in fresh emulated memory)"
    if actual.dtype == expected.dtype and (actual == expected).all():
        return "true is stored as a byte other than 1" if actual.dtype.kind == "b" else "only the sign of zero differs"
    if len(actual) > 1 and actual.dtype.kind != "b" and (actual == 0).all():
        return "every wrong element is zero"
    return None


def _in_rows(wrong: Array, compared: Array, itemsize: int) -> str | None:
    if wrong.ndim < 2:
        return None
    row_shape, width = wrong.shape[:-1], wrong.shape[-1]
    hit = _any(wrong, axis=-1)
    wrong, compared = wrong.reshape(-1, width)[hit], compared.reshape(-1, width)[hit]
    if start := _tail_start(wrong, compared, itemsize):
        rows = "every row" if hit.all() else _runs("row", hit, row_shape)
        return f"the tail of {rows} {_boundary('column', start, itemsize)}"
    return _whole_rows(wrong, compared, hit, row_shape)


def _at_the_end(wrong: Array, compared: Array, itemsize: int) -> str | None:
    start = _tail_start(wrong.reshape(1, -1), compared.reshape(1, -1), itemsize)
    if not start or (wrong.ndim > 1 and wrong.shape[-1] == wrong.size):
        return None
    return f"the tail {_boundary('flat element' if wrong.ndim > 1 else 'element', start, itemsize)}"


def _any(marked: Array, axis: int) -> Array:
    return np.ravel(marked.any(axis=axis))


def _whole_rows(wrong: Array, compared: Array, hit: Array, shape: tuple[int, ...]) -> str | None:
    """`wrong` and `compared` hold only the rows that `hit` marks."""
    counts, widths = np.count_nonzero(wrong, axis=1), np.count_nonzero(compared, axis=1)
    whole = counts >= _MOST * widths
    if counts[whole].sum() < _MOST * counts.sum():
        return None
    chosen = np.zeros_like(hit)
    chosen[hit] = whole
    if chosen.all() and len(chosen) > 1:
        return None
    spared = int((widths - counts)[whole].sum())
    but = f" (but for {spared:,} matching element{'s' if spared > 1 else ''})" if spared else ""
    strays = "" if whole.all() else f", and {counts[~whole].sum():,} more elsewhere"
    return f"whole {_runs('row', chosen, shape)}{but}{strays}"


def _tail_start(wrong: Array, compared: Array, itemsize: int) -> int:
    """The column on a block boundary from which these rows are wrong to their end, or 0 if there is none."""
    first = int(np.argmax(wrong.any(axis=0)))
    start = first - first % (_BLOCK_BYTES // itemsize)
    in_tail = np.count_nonzero(compared[:, start:])
    # The last test tells a tail from a run of errors that merely begins somewhere within a block.
    if np.count_nonzero(wrong) < _MOST * in_tail or np.count_nonzero(compared[:, start:first].any(axis=0)) > 1:
        return 0
    return start if wrong[:, -(_BLOCK_BYTES // itemsize) :].any() or not compared[:, -1].any() else 0


def _boundary(noun: str, start: int, itemsize: int) -> str:
    return f"after a {_BLOCK_BYTES}-byte boundary, from {noun} {start} (byte {start * itemsize})"


def _runs(noun: str, marked: Array, shape: tuple[int, ...]) -> str:
    """Such as `rows 3, 7-9`, or `rows [0, 2]-[0, 5]` where an index has several parts."""

    def name(flat: int) -> str:
        return format_index(flat, shape) if len(shape) > 1 else str(flat)

    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    shown = edges[:_RUNS_SHOWN].tolist()
    text = ", ".join(name(start) if stop == start + 1 else f"{name(start)}-{name(stop - 1)}" for start, stop in shown)
    count = np.count_nonzero(marked)
    if rest := count - sum(stop - start for start, stop in shown):
        text += f" and {rest:,} more, up to {name(edges[-1, 1] - 1)}"
    return f"{noun}{'s' if count > 1 else ''} {text}"
