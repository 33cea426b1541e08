"""Where a device's time went: in ops, in communication, or in the gaps between them."""

from __future__ import annotations

import numpy as np
import polars as pl

from npurig.profiling import schemas
from npurig.profiling.enums import COMMUNICATION
from npurig.profiling.layouts import Array
from npurig.profiling.profile import Profile

_TIMES = ("start_ns", "span_ns", "busy_ns", "idle_ns", "compute_ns", "communication_ns", "overlap_ns")
_ELAPSED = {"device": pl.UInt32, "model": pl.UInt64, "step": pl.UInt64, **dict.fromkeys(_TIMES, pl.Int64)}


def _work(profile: Profile) -> pl.DataFrame:
    """The ops, and the kernels inside collectives, which Huawei counts as computation. By device and start."""
    times = ("device", "start_ns", (pl.col("start_ns") + pl.col("duration_ns")).alias("end_ns"))
    ops = profile.ops.select(*times, "name", communicates=pl.col("core").eq_missing(COMMUNICATION))
    inner = profile.tasks.filter(pl.col("op").is_null(), core=COMMUNICATION)
    inner = inner.select(*times, name=pl.coalesce("kernel", "task_type"), communicates=False)
    return pl.concat([ops, inner]).sort("device", "start_ns", maintain_order=True)


def elapsed(profile: Profile) -> pl.DataFrame:
    """For each device, a row with no `step` from its first op's start to its last op's end, then one for each step."""
    tables = [pl.DataFrame(schema=_ELAPSED)]
    for (device,), ops in _work(profile).group_by("device", maintain_order=True):
        whole = ops.select(pl.col("device").first(), pl.col("start_ns").min(), pl.col("end_ns").max())
        windows = pl.concat([whole, profile.steps.filter(device=device)], how="diagonal")
        windows = windows.with_columns(
            span_ns=pl.col("end_ns") - pl.col("start_ns"),
            busy_ns=_covered(ops, windows),
            compute_ns=_covered(ops.filter(communicates=False), windows),
            communication_ns=_covered(ops.filter(communicates=True), windows),
        ).with_columns(
            idle_ns=pl.col("span_ns") - pl.col("busy_ns"),
            overlap_ns=pl.col("compute_ns") + pl.col("communication_ns") - pl.col("busy_ns"),
        )
        tables.append(schemas.fitted(windows, _ELAPSED))
    return pl.concat(tables)


def _covered(ops: pl.DataFrame, windows: pl.DataFrame) -> pl.Series:
    """For how long in each window at least one of `ops` ran. They are in order of their starts."""
    if ops.is_empty():
        return pl.zeros(windows.height, pl.Int64, eager=True)
    starts, reached = ops["start_ns"].to_numpy(), ops["end_ns"].cum_max().to_numpy()
    totals = np.cumsum(reached - np.maximum(starts, np.append(starts[0], reached[:-1])))

    def until(times: Array) -> Array:
        last = np.searchsorted(starts, times, side="right") - 1
        return np.where(last < 0, 0, totals[last] - np.maximum(reached[last] - times, 0))

    return pl.Series(until(windows["end_ns"].to_numpy()) - until(windows["start_ns"].to_numpy()))


def gaps(profile: Profile) -> pl.DataFrame:
    """Each time that a device ran no op, the longest first, with the ops that it came `after` and `before`."""
    reached = pl.col("end_ns").cum_max().over("device")
    last = pl.when(reached == pl.col("end_ns")).then("name").forward_fill()
    ops = _work(profile).with_columns(reached=reached, last=last)
    idle_from = pl.col("reached").shift(1).over("device")
    rows = ops.select(
        "device",
        after=pl.col("last").shift(1),
        before="name",
        start_ns=idle_from,
        duration_ns=pl.col("start_ns") - idle_from,
    )
    return rows.filter(pl.col("duration_ns") > 0).sort("duration_ns", descending=True, maintain_order=True)
