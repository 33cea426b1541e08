"""The steps of a run, from the marks in a device's `ts_track` log."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass

import numpy as np
import polars as pl

from npurig.profiling import layouts, schemas
from npurig.profiling.columns import frame
from npurig.profiling.folder import DataFolder
from npurig.profiling.layouts import Array, Family
from npurig.profiling.metadata import Clock

_MODEL_START, _MODEL_END, _FORWARD_START, _BACKWARD_END, _ITERATION_END = range(5)
_STEP_START, _STEP_END = 60000, 60001  # set by the program itself
_OTHER_MARKS = {
    "mstx marks": (11, 11),
    "all-reduce marks": (10000, 19999),
    "get-next marks": (20000, 59999),
}
_OTHER_TAGS = {11: "copy states", 12: "task types", 13: "flips of old drivers", 15: "block counts", 61: "model queues"}


@dataclass
class _Step:
    start_ns: int
    end_ns: int | None = None
    forward_start_ns: int | None = None
    backward_end_ns: int | None = None


def read_steps(data: DataFolder, track: Array, device: int, family: Family, clock: Clock) -> pl.DataFrame:
    """Each run or iteration of a model, counted from 1, and each step that the program marked, with no `model`."""
    for tag in np.setdiff1d(track["tag"], [layouts.TAG_STEP, layouts.TAG_FLIP]).tolist():
        data.leave(f"{_OTHER_TAGS.get(tag, f'tag {tag}')} in ts_track.data")
    track = track[track["tag"] == layouts.TAG_STEP]
    marks = frame(track, "model", "index").with_columns(
        mark=pl.Series(track["mark_32" if family.device_wide_ids else "mark"].copy()),
        time=pl.Series(clock.to_epoch_ns(track["tick"])),
    )
    marks, mark = marks.unique(maintain_order=True).sort("time", maintain_order=True), pl.col("mark")
    is_own = mark.is_in([_STEP_START, _STEP_END])
    for number in marks.filter(mark > _ITERATION_END, ~is_own)["mark"].unique():
        kinds = (kind for kind, (first, last) in _OTHER_MARKS.items() if first <= number <= last)
        data.leave(f"{next(kinds, f'mark {number}')} in ts_track.data")

    rows: list[tuple[int | None, ...]] = []
    for (model,), own in marks.filter(mark <= _ITERATION_END).group_by("model"):
        steps = _iterations(own.select("mark", "time").iter_rows(), data)
        rows += [(device, model, number, *astuple(step)) for number, step in enumerate(steps, 1)]
    for (index,), own in marks.filter(is_own).group_by("index"):
        if own["mark"].to_list() == [_STEP_START, _STEP_END]:
            rows.append((device, None, index, *astuple(_Step(*own["time"]))))
        else:
            data.leave("a step that has not one start and one end")
    return pl.DataFrame(rows, schemas.STEPS, orient="row").sort("start_ns", "model")


def _iterations(marks: Iterable[tuple[int, int]], data: DataFolder) -> Iterator[_Step]:
    """A model that loops on the device ends each iteration with a mark, at which the next one starts if any does."""
    running: deque[_Step] = deque()  # in a pipeline, a run starts before the last has ended
    is_looping = False
    for mark, time in marks:
        if is_looping and mark in (_MODEL_START, _MODEL_END):
            running.pop()
            is_looping = False
            if mark == _MODEL_END:
                continue
        if mark == _MODEL_START:
            running.append(_Step(time))
        elif not running:
            data.leave("a step that has not one start and one end")
        elif mark == _FORWARD_START:
            next((step for step in running if step.forward_start_ns is None), running[-1]).forward_start_ns = time
        elif mark == _BACKWARD_END:
            next((step for step in running if step.backward_end_ns is None), running[-1]).backward_end_ns = time
        else:
            running[0].end_ns = time
            yield running.popleft()
            if mark == _ITERATION_END and not running:
                running.append(_Step(time))
                is_looping = True
    if running and not is_looping:
        data.leave("a step that has not one start and one end")
