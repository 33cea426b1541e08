"""Passes over two arrays, a piece at a time, so that the working memory stays in the cache."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npurig.compare.floats import is_inexact, same_bytes, specials_agree
from npurig.compare.rules import Rule, Tally
from npurig.device.dtypes import Array

_PIECE = 1 << 15


class _Piece(NamedTuple):
    places: slice | Array  # in the flattened arrays
    actual: Array
    expected: Array

    def indices(self) -> Array:
        return np.arange(self.places.start, self.places.stop) if isinstance(self.places, slice) else self.places

    def only(self, keep: Array) -> _Piece:
        return _Piece(self.indices()[keep], self.actual[keep], self.expected[keep])


@dataclass(frozen=True)
class Scan:
    actual: Array
    expected: Array
    rule: Rule
    where: Array | None

    def tally(self) -> Tally:
        """The figures that decide the verdict."""
        tally = Tally(compared=self.actual.size if self.where is None else int(np.count_nonzero(self.where)))
        for piece in self._pieces():
            finite, special = _settle_specials(piece)
            error, outside = self.rule._measure(finite.actual, finite.expected)
            tally.special += len(special)
            tally.measured += len(error)
            tally.outside += int(np.count_nonzero(outside))
            tally.error_max = max(tally.error_max, float(error.max(initial=0)))
            if self.rule._uses_mean:
                tally.error_sum += float(error.sum())
        return tally

    def locate(self, tally: Tally) -> tuple[Array, int]:
        """After a failure: the elements at fault, and the flat index of the worst. NaN and infinity are worst."""
        wrong = np.zeros(self.actual.size, bool)
        finite_fail = self.rule._objection(tally, self.actual.dtype) is not None
        worst, worst_rank = 0, (False, -1.0)
        for piece in self._pieces():
            finite, special = _settle_specials(piece)
            wrong[special] = True
            if len(special) and not worst_rank[0]:
                worst, worst_rank = int(special[0]), (True, 0.0)
            if finite_fail and len(finite.actual):
                error, outside = self.rule._measure(finite.actual, finite.expected)
                blamed = self.rule._blame(error, outside, tally, self.actual.dtype)
                wrong[finite.places] = blamed
                at = np.argmax(np.where(blamed, error, -1))
                if blamed[at] and (False, error[at]) > worst_rank:
                    worst, worst_rank = int(finite.indices()[at]), (False, error[at])
        return wrong.reshape(self.actual.shape), worst

    def _pieces(self) -> Iterator[_Piece]:
        """The compared elements in C order, less the pieces that are identical and so cannot change the verdict."""
        skip_identical = self.actual.dtype == self.expected.dtype and not self.rule._uses_mean
        arrays = [self.actual, self.expected, *([] if self.where is None else [self.where])]
        stop = 0
        for parts in np.nditer(arrays, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_PIECE):
            actual, expected, *where = parts
            start, stop = stop, stop + len(actual)
            if skip_identical and same_bytes(actual, expected):
                continue
            piece = _Piece(slice(start, stop), actual, expected)
            yield piece.only(where[0]) if where and not where[0].all() else piece


def _settle_specials(piece: _Piece) -> tuple[_Piece, Array]:
    """The pairs that are finite on both sides, and the flat indices of the wrong ones among the rest."""
    if is_inexact(piece.actual.dtype):
        finite = np.isfinite(piece.actual) & np.isfinite(piece.expected)
        if not finite.all():
            special = piece.only(~finite)
            return piece.only(finite), special.indices()[~specials_agree(special.actual, special.expected)]
    return piece, np.empty(0, np.intp)
