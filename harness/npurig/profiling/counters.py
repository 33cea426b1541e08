"""Hardware counters: from a device's records to a row of metrics for each op."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from npurig.profiling import layouts
from npurig.profiling.columns import frame
from npurig.profiling.folder import DataFolder
from npurig.profiling.layouts import Array, Family
from npurig.profiling.metadata import Clock, CoreKind, Cores
from npurig.profiling.metrics import ABSENT_UNITS, CUBE_UTILIZATION, event_column, metrics, quotient
from npurig.profiling.runs import stars_ids

_CUBE, _FFTS_PLUS = 0, 4  # a record's mode
_CUBE_SUBTASKS = (0, 6)  # plain and mixed
_OVERFLOW = 1 << 2  # in a record's flags
_HEADROOM = 2  # a core may run above its nominal rate, but not by this factor
_SETTLING_US = 5  # counting may start before the task log's stamp


def read_counters(
    data: DataFolder, device: int, family: Family, clock: Clock, cores: Cores, wide: bool, ops: pl.DataFrame
) -> pl.DataFrame:
    """For each of `ops` that has counters: `op`, `fault` (why they cannot be true, or null), and metrics."""
    layout = family.counters
    log = data.records(layout, f"{layout.stem}.{device}")
    records = _records(log, family, clock, wide)
    del log
    records = _by_order(records, ops) if layout is layouts.AICORE else _by_time(records, ops, family)
    records = records.filter(~pl.col("of_block") | ((pl.col("mix_blocks") > 0) & _of_helper_core()))
    if records["of_block"].any():
        records = _add_up_blocks(records)
    records = records.with_columns(mhz=_frequencies(data, device, family, cores, records["tick"].to_numpy()))

    kinds = {"aic_": cores.cube, "aiv_": cores.vector} if family.split_cores else {"": cores.cube}
    table = records.select("op").unique().sort("op").with_columns(fault=pl.lit(None, pl.String))
    for prefix, kind in kinds.items():
        own = records.filter(pl.col("on_vector") == (prefix == "aiv_")).unique("op", keep="first")
        table = table.join(_metrics(own, family, kind, cores.mhz, prefix), on="op", how="left", maintain_order="left")
        table = table.with_columns(fault=pl.coalesce("fault", "fault_right")).drop("fault_right")
    return table.select(sorted(table.columns, key=CUBE_UTILIZATION.__eq__))


def _records(log: Array, family: Family, clock: Clock, wide: bool) -> pl.DataFrame:
    records = frame(log, "cycles").with_columns(
        pl.Series(f"count{index}", np.ascontiguousarray(counts)) for index, counts in enumerate(log["counts"].T)
    )
    if family.counters is layouts.AICORE:
        records = records.with_columns(key=_key(log["stream"] & 0x7FF, log["task"], 0))
        return records.with_columns(tick=pl.lit(0, pl.UInt64), of_block=False, on_vector=False, overflow=False)
    of_block, on_vector = log["head"] & 0x3F == layouts.BLOCK_COUNTS, log["core"] & 1 == 1
    if family.device_wide_ids:
        key = _key(0, log["task"], 0)
        records = records.with_columns(span_us=pl.Series(clock.span_us(log["start"], log["tick"])))
    else:
        mode = log["mode"] >> 5
        context = np.where(mode == _FFTS_PLUS, log["context"], 0)
        key = _key(*stars_ids(log["stream"], log["task"], np.zeros(log.size, np.uint8), wide), context)
        on_cube = np.where(mode == _FFTS_PLUS, np.isin(log["subtask_type"], _CUBE_SUBTASKS), mode == _CUBE)
        on_vector = np.where(of_block, on_vector, ~on_cube) & family.split_cores
    return records.with_columns(
        key=key,
        tick=frame(log, "tick")["tick"],
        at_ns=pl.Series(clock.to_epoch_ns(log["tick"])),
        of_block=pl.Series(of_block),
        on_vector=pl.Series(on_vector),
        overflow=pl.Series((log["flags"] & _OVERFLOW != 0) & ~of_block),
    ).filter(~(pl.col("of_block") & family.device_wide_ids))  # a 950 also records the sums


def _key(stream: Array | int, task: Array, context: Array | int) -> pl.Series:
    high, middle = (np.asarray(part, np.uint64) for part in (stream, context))
    return pl.Series(high << np.uint64(48) | middle << np.uint64(32) | task.astype(np.uint64))


def _keyed(ops: pl.DataFrame, device_wide_ids: bool) -> pl.DataFrame:
    stream, task, context = (ops[name].fill_null(0).to_numpy() for name in ("stream", "task", "context"))
    key = _key(0 if device_wide_ids else stream, task, context)
    return ops.select("op", "start_ns", "duration_ns", "blocks", "mix_blocks", "core", key=key)


def _by_time(records: pl.DataFrame, ops: pl.DataFrame, family: Family) -> pl.DataFrame:
    """A record belongs to the run of its task during which it was made."""
    joined = records.sort("at_ns").join_asof(
        _keyed(ops, family.device_wide_ids), left_on="at_ns", right_on="start_ns", by="key", check_sortedness=False
    )
    return joined.filter(pl.col("at_ns") <= pl.col("start_ns") + pl.col("duration_ns"))


def _by_order(records: pl.DataFrame, ops: pl.DataFrame) -> pl.DataFrame:
    """Older chips put no time in a record. Where an id has not as many records as runs, none is trusted."""
    place = {"nth": pl.int_range(pl.len()).over("key"), "of": pl.len().over("key")}
    on_cores = _keyed(ops.filter(pl.col("core").ne_missing("AI_CPU")), device_wide_ids=False)
    return records.with_columns(**place).join(on_cores.with_columns(**place), on=["key", *place])


def _of_helper_core() -> pl.Expr:
    """A mixed kernel has one record for the cores that lead it, and only a record for each block of the others."""
    return pl.when("on_vector").then(pl.col("core") == "MIX_AIC").otherwise(pl.col("core") == "MIX_AIV")


def _add_up_blocks(records: pl.DataFrame) -> pl.DataFrame:
    summed = pl.selectors.matches("^(cycles|count[0-9]+)$")
    helpers = records.filter("of_block").group_by("op").agg(summed.sum(), (~summed - pl.selectors.by_name("op")).last())
    return pl.concat([records.filter(~pl.col("of_block")), helpers.with_columns(blocks="mix_blocks")], how="diagonal")


def _frequencies(data: DataFolder, device: int, family: Family, cores: Cores, ticks: Array) -> pl.Series:
    """The cores' MHz at each tick: the nominal rate until the log of changes says otherwise."""
    log = data.records(layouts.FREQUENCIES, f"{layouts.FREQUENCIES.stem}.{device}")
    changes = log["entries"][np.arange(log["entries"].shape[1]) < log["count"][:, None]]
    if family.counters is not layouts.FFTS or not changes["mhz"].all():
        changes = changes[:0]
    changes = changes[np.argsort(changes["tick"], kind="stable")]
    return pl.Series(np.append(cores.mhz, changes["mhz"])[np.searchsorted(changes["tick"], ticks, side="right")])


def _metrics(records: pl.DataFrame, family: Family, kind: CoreKind, mhz: float, prefix: str) -> pl.DataFrame:
    cycles, blocks, duration_us = pl.col("cycles"), pl.col("blocks"), pl.col("duration_ns") / 1000
    rounds = (blocks / kind.count).ceil()
    time = (
        pl.col("span_us")
        if family.device_wide_ids
        else pl.when(blocks > 0).then(cycles / pl.col("mhz") / blocks * rounds)
    )
    slots = dict(zip(map(event_column, kind.events), records.select("^count[0-9]+$").columns, strict=False))
    group = metrics(family, kind.group, kind.events[: len(slots)])
    columns = {
        "aiv_time(us)" if prefix == "aiv_" else "aicore_time(us)": pl.col("time"),
        f"{prefix}total_cycles": cycles,
    }
    for name, formula in group.items():
        if not (prefix and re.match(ABSENT_UNITS[prefix], name)):
            columns[prefix + name] = formula
    if "mac_ratio" in group and prefix != "aiv_":
        columns[CUBE_UTILIZATION] = quotient(100 * cycles.cast(pl.Float64), mhz * kind.count * duration_us)

    possible = (duration_us + _SETTLING_US) * mhz * kind.count * _HEADROOM
    too_many = pl.format("counts {} cycles in {} us, more than its cores have", cycles, duration_us.round(3))
    fault = pl.when("overflow").then(pl.lit("overflowed its counters")).when(cycles > possible).then(too_many)
    inputs = records.lazy().with_columns(**slots, time=time, hertz=mhz * 1e6)
    return inputs.select("op", fault=fault, **columns).collect()
