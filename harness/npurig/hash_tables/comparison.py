"""Comparing hash tables whose new keys may have raced differently, and reading only what a call can have changed."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from npurig.compare import Mismatch, find_mismatch
from npurig.device import commands as cmd
from npurig.device.dtypes import Array, Bytes
from npurig.hash_tables.buckets import HEADER_BYTES, Buckets, cut_off

_READ_WHOLE_BELOW = 1 << 18
_BYTES_WORTH_A_READ = 1 << 12


def windows(operand: cmd.Operand, touched: Array) -> list[cmd.Operand]:
    """Runs of a large operand's rows that cover those touched. A small one is kept whole, to show stray writes."""
    tensor = operand.tensor
    if tensor.nbytes < _READ_WHOLE_BELOW:
        return [operand]
    row_bytes = tensor.nbytes // tensor.shape[0]
    breaks = np.flatnonzero(np.diff(touched) * row_bytes > _BYTES_WORTH_A_READ + row_bytes) + 1
    if len(breaks) * _BYTES_WORTH_A_READ * 4 > tensor.nbytes:
        return [operand]
    runs = [(int(run[0]), int(run[-1] - run[0]) + 1) for run in np.split(touched, breaks) if len(run)]
    parts = (replace(tensor, offset=tensor.offset + at * row_bytes, shape=(n, *tensor.shape[1:])) for at, n in runs)
    return [replace(operand, tensor=part) for part in parts]


class TablePair:
    """The same buckets of one table, from the subject and from the control."""

    def __init__(
        self,
        whole: cmd.Operand,
        parts: list[cmd.Operand],
        actual: dict[cmd.Operand, cmd.Contents],
        expected: dict[cmd.Operand, cmd.Contents],
    ) -> None:
        assert whole.table is not None
        self._layout, self._rule = whole.table, whole.rule or "exact"
        self._capacity, stride = whole.tensor.shape
        starts = [(part.tensor.offset - whole.tensor.offset) // stride for part in parts]
        self._numbers = np.concatenate(
            [np.arange(start, start + part.tensor.shape[0]) for start, part in zip(starts, parts, strict=True)]
        )
        self._subject, self._control = (Buckets(_joined(parts, side), whole.table.dim) for side in (actual, expected))
        self.mismatch: Mismatch | None = None
        """Of the rows, once `difference` has found one."""
        self._place = np.arange(len(self._numbers))
        """For each of the control's buckets, the subject's bucket with the same key."""

    def difference(self) -> str | None:
        if np.array_equal(self._subject.data, self._control.data):
            return None
        return self._match_keys() or self._compare_contents()

    def rows_after_race(self, rows: Array, picked: Array) -> Array:
        """The control's copies of rows, as they would be had its keys landed where the subject's did."""
        copies = np.flatnonzero(picked >= 0)
        sources = np.searchsorted(self._numbers, picked[copies])
        rows = rows.copy()
        rows[copies] = self._control.rows_at(self._place[sources])
        return rows

    def _match_keys(self) -> str | None:
        subject, control = self._subject, self._control
        taken = subject.flags != 0
        moved = np.flatnonzero((subject.keys != control.keys) | (taken != (control.flags != 0)))
        theirs, ours = (moved[side.flags[moved] != 0] for side in (subject, control))
        theirs, ours = theirs[np.argsort(subject.keys[theirs])], ours[np.argsort(control.keys[ours])]
        if not np.array_equal(subject.keys[theirs], control.keys[ours]):
            return self._describe_keys()
        lost = theirs[cut_off(subject.keys[theirs], self._numbers[theirs], self._numbers[taken], self._capacity)]
        if len(lost):
            return (
                f"key {subject.keys[lost[0]]} is in bucket {self._numbers[lost[0]]}, where no probe from its home "
                f"bucket reaches it; {len(lost)} key(s) are misplaced"
            )
        odd = np.flatnonzero(taken != (control.flags != 0))
        if len(odd):
            return f"bucket {self._numbers[odd[0]]} is free on one side only, which no order of insertion explains"
        self._place[ours] = theirs
        return None

    def _describe_keys(self) -> str:
        theirs, ours = (side.keys[side.flags != 0] for side in (self._subject, self._control))
        distinct, counts = np.unique(theirs, return_counts=True)
        kinds = {
            "lacks": np.setdiff1d(ours, theirs),
            "has stray": np.setdiff1d(theirs, ours),
            "has in several buckets": distinct[counts > 1],
        }
        faults = [f"{what} {len(keys)} key(s), such as {keys[0]}" for what, keys in kinds.items() if len(keys)]
        return f"the subject's table {', and '.join(faults)}"

    def _compare_contents(self) -> str | None:
        subject, control = self._subject, self._control
        for name in ("keys", "counters", "ready", "flags"):
            got, wanted = getattr(subject, name)[self._place], getattr(control, name)
            wrong = np.flatnonzero(got != wanted)
            if len(wrong):
                first = wrong[0]
                return f"the field '{name}' of {self._name(first)} is {got[first]}, and {wanted[first]} was expected"
        padding = slice(HEADER_BYTES + 4 * control.dim, None)
        if not np.array_equal(subject.data[:, padding], control.data[:, padding]):
            return "the padding behind a row was overwritten"
        places = self._place if self._layout.rows_follow == "key" else np.arange(len(self._place))
        mismatch = self.mismatch = find_mismatch(
            subject.rows_at(places), np.ascontiguousarray(control.rows), self._rule
        )
        if mismatch is not None:
            return f"rows differ, first that of {self._name(int(np.argwhere(mismatch.wrong)[0][0]))}\n{mismatch}"
        return None

    def _name(self, index: int) -> str:
        bucket = f"bucket {self._numbers[self._place[index]]}"
        return f"key {self._control.keys[index]} ({bucket})" if self._control.flags[index] else f"free {bucket}"


def _joined(parts: list[cmd.Operand], contents: dict[cmd.Operand, cmd.Contents]) -> Bytes:
    pieces = [np.frombuffer(contents[part].data, np.uint8) for part in parts]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
