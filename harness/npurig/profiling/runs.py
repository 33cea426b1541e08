"""The device's side of a capture: when each task started and ended."""

from __future__ import annotations

import numpy as np
import polars as pl

from npurig.profiling import layouts
from npurig.profiling.columns import frame, with_batches
from npurig.profiling.folder import DataFolder
from npurig.profiling.layouts import Array
from npurig.profiling.metadata import Clock

_FIRST_CONTROL_ENTRY = 3  # on every chip, the queue entry types below it run kernels
_NEVER_SWAPPED = (3, 4)  # queue entry types: placeholder, event record


def stars_ids(stream: Array, task: Array, entry_type: Array, wide: bool) -> tuple[Array, Array]:
    """Stream and task ids from a record's two words, which the scheduler swaps in part for some tasks."""
    if wide:
        swapped = (stream & 0x8000 != 0) & ~np.isin(entry_type, _NEVER_SWAPPED)
        return np.where(swapped, task, stream) & 0x7FFF, np.where(swapped, task & 0x8000 | stream & 0x7FFF, task)
    extended = stream & 0x1000 != 0
    swapped = (stream & 0x2000 != 0) & ~extended
    ids = np.select([extended, swapped], [task & 0x1FFF | stream & 0xE000, stream & 0xFFF | task & 0xF000], task)
    return np.where(swapped, task, stream) & 0x7FF, ids


def _events(data: DataFolder, log: Array, layout: layouts.Layout, wide: bool) -> pl.DataFrame:
    """The starts and ends in a task log, whatever its layout. Where it names no stream, `stream` is 0."""
    function = log["head"] & (0x7 if layout is layouts.HWTS else 0x3F)
    wanted = np.isin(function, (layouts.TASK_START, layouts.TASK_END))
    stream, task, context = np.zeros(log.size, np.uint32), log["task"], np.full(log.size, layouts.NO_ID, np.uint32)
    entry_type = log["entry_type"] if layout is layouts.HWTS else log["head"] >> 10
    if layout is layouts.HWTS:
        stream = log["stream"] & 0x7FF
    elif layout is layouts.STARS:
        stream, task = stars_ids(log["stream"], task, entry_type, wide)
        subtask = np.isin(function, (layouts.SUBTASK_START, layouts.SUBTASK_END))
        context[subtask] = log["context"][subtask]
        wanted |= subtask
    for other in np.unique(function[~wanted]):
        data.leave(f"function {other} in {layout.stem}")
    return pl.DataFrame(
        {
            "stream": stream[wanted].astype(np.uint32),
            "task": task[wanted].astype(np.uint32),
            "context": context[wanted],
            "tick": log["tick"][wanted],
            "is_end": function[wanted] & 1 == 1,
            "entry_type": entry_type[wanted].astype(np.uint8),
        }
    )


def read_track(data: DataFolder, device: int) -> Array:
    """The scheduler's log of flips and steps."""
    return data.records(layouts.TS_TRACK, f"{layouts.TS_TRACK.stem}.{device}")


def read_runs(
    data: DataFolder, track: Array, device: int, family: layouts.Family, clock: Clock, wide: bool
) -> pl.DataFrame:
    """One row for each run of a task: its ids, `entry_type`, `on_core`, `start_ns`, `end_ns` and `duration_us`.

    A time is null if its record is not there. A task that has sub-tasks is represented by them.
    """
    log = data.records(family.task_log, f"{family.task_log.stem}.{device}")
    events = _events(data, log, family.task_log, wide).sort("stream", "task", "context", maintain_order=True)
    del log
    ticks = events["tick"].to_numpy()
    events = events.with_columns(time=pl.Series(clock.to_epoch_ns(ticks)))

    is_end, time = pl.col("is_end"), pl.col("time")
    same_task = pl.all_horizontal(pl.col(name) == pl.col(name).shift(-1) for name in ("stream", "task", "context"))
    paired = (same_task & ~is_end & is_end.shift(-1) & (time.shift(-1) >= time)).fill_null(False)
    runs = events.with_columns(
        start_ns=pl.when(~is_end).then(time),
        end_ns=pl.when(paired).then(time.shift(-1)).when(is_end).then(time),
        duration_us=pl.Series(clock.span_us(ticks, np.roll(ticks, -1))),
    ).filter(~paired.shift(1, fill_value=False))
    runs = runs.with_columns(context=pl.when(pl.col("context") != layouts.NO_ID).then("context"))

    flips = frame(track, "tag", "stream", "task", "flip", "tick").filter(tag=layouts.TAG_FLIP)
    runs = with_batches(runs, flips.clear() if family.device_wide_ids else flips, "tick")

    key = ["stream", "task", "batch"]
    subtasks = runs.filter(pl.col("context").is_not_null())
    whole = runs.filter(pl.col("context").is_null()).join(subtasks, on=key, how="anti")
    return pl.concat([whole, subtasks]).select(
        *(["task"] if family.device_wide_ids else key),
        *("context", "entry_type", "start_ns", "end_ns", "duration_us"),
        device=pl.lit(device, pl.UInt32),
        on_core=pl.col("entry_type") < _FIRST_CONTROL_ENTRY,
    )
