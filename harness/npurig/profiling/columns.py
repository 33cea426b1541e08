"""Steps that the host's and the device's tables share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl

from npurig.profiling.layouts import STREAM_DESTROYED, Array


def frame(records: Array, *fields: str) -> pl.DataFrame:
    return pl.DataFrame({field: np.ascontiguousarray(records[field]) for field in fields})


def named(codes: pl.Series, name: Callable[[int], str | None]) -> pl.Series:
    """`name` of each code, called once for each distinct one."""
    distinct = codes.drop_nulls().unique()
    if distinct.is_empty():
        return codes.cast(pl.String)
    names = pl.Series([name(code) for code in distinct.to_list()], dtype=pl.String)
    return codes.replace_strict(distinct, names, default=None, return_dtype=pl.String)


def with_batches(tasks: pl.DataFrame, flips: pl.DataFrame, clock: str) -> pl.DataFrame:
    """Add `batch`: how often the ids of the task's stream had started again, by wrapping or by a new stream.

    Both tables are of one device, and have `stream`, `task` and the column `clock`.
    """
    batch = np.zeros(tasks.height, np.uint32)
    streams, ids, times = (tasks[name].to_numpy() for name in ("stream", "task", clock))
    for (stream,), own in flips.sort(clock).group_by("stream"):
        rows = np.flatnonzero(streams == stream)
        rows = rows[np.argsort(times[rows], kind="stable")]
        cuts = np.searchsorted(times[rows], own[clock].to_numpy())
        for index, (task, number) in enumerate(own.select("task", "flip").iter_rows()):
            # Other threads may take the first ids after a wrap before the flip task gets its own.
            floor = cuts[index - 1] if index else 0
            while number != STREAM_DESTROYED and cuts[index] > floor and ids[rows[cuts[index] - 1]] < task:
                cuts[index] -= 1
        batch[rows] = np.searchsorted(cuts, np.arange(rows.size), side="right")
    return tasks.with_columns(batch=pl.Series(batch))
