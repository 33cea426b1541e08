"""Two runs, op by op and by the time that they took."""

from __future__ import annotations

import polars as pl

from npurig.profiling.communication import lasting_name
from npurig.profiling.elapsed import elapsed
from npurig.profiling.export import described_ops
from npurig.profiling.profile import Profile

_OP = ("name", "input_shape", "input_dtype")
_ELAPSED_FLOOR_US = 100  # a host that is interrupted once loses this much


def compare_ops(before: Profile, after: Profile, percent: float, floor_us: float) -> pl.DataFrame:
    """Each op's runs and median time on both sides, and a `verdict`. The largest growth in total time is first.

    An op is a name with its inputs' shapes and dtypes, or only a name unless both sides recorded tensors.
    """
    key = _OP if before.tensors.height and after.tensors.height else _OP[:1]
    sides = [
        described_ops(profile)
        .with_columns(name=lasting_name())
        .with_columns(pl.col(_OP).fill_null(""))
        .group_by(key)
        .agg(pl.len().alias(f"runs_{side}"), (pl.col("duration_ns").median() / 1000).alias(f"median_us_{side}"))
        for side, profile in (("before", before), ("after", after))
    ]
    rows = sides[0].join(sides[1], on=key, how="full", coalesce=True).with_columns(pl.col("^runs_.*$").fill_null(0))
    old, new, old_runs, new_runs = map(pl.col, ("median_us_before", "median_us_after", "runs_before", "runs_after"))
    beyond = (new - old).abs().round(6) > pl.max_horizontal((old * percent / 100).round(6), floor_us)
    verdicts = {
        "added": old_runs == 0,
        "removed": new_runs == 0,
        "slower": beyond & (new > old),
        "more runs": new_runs > old_runs,
        "fewer runs": new_runs < old_runs,
        "faster": beyond,
    }
    growth = new.fill_null(0) * new_runs - old.fill_null(0) * old_runs
    return rows.with_columns(
        change_percent=pl.when(old > 0).then(100 * (new - old) / old),
        verdict=pl.coalesce(*(pl.when(test).then(pl.lit(word)) for word, test in verdicts.items()), pl.lit("same")),
    ).sort(-growth, *key)


def compare_elapsed(before: Profile, after: Profile, percent: float, floor_us: float) -> pl.DataFrame:
    """The span, busy and idle time `of` the whole capture and of a median step, on both sides, and a `verdict`.

    Each change is measured against the span, since an idle time near 0 may double and cost nothing.
    """
    rows = _elapsed(before).join(_elapsed(after), on=["of", "time"], maintain_order="left")
    rows = rows.select("of", "time", "span", us_before="us", us_after="us_right")
    growth = pl.col("us_after") - pl.col("us_before")
    beyond = growth.abs() > pl.max_horizontal(pl.col("span") * percent / 100, floor_us, _ELAPSED_FLOOR_US)
    return rows.with_columns(
        percent_of_span=pl.when(pl.col("span") > 0).then(100 * growth / pl.col("span")),
        verdict=pl.when(~beyond)
        .then(pl.lit("same"))
        .when(growth > 0)
        .then(pl.lit("longer"))
        .otherwise(pl.lit("shorter")),
    ).drop("span")


def _elapsed(profile: Profile) -> pl.DataFrame:
    """Of several devices, the longest time counts."""
    step = pl.format("step of model {}", "model").fill_null("step")
    of = pl.when(pl.col("step").is_null()).then(pl.lit("capture")).otherwise(step)
    times = {name: pl.col(f"{name}_ns").median() / 1000 for name in ("span", "busy", "idle")}
    rows = elapsed(profile).group_by("device", of=of).agg(**times).drop("device").group_by("of").max()
    long = rows.unpivot(index="of", variable_name="time", value_name="us").sort("of", maintain_order=True)
    return long.join(rows.select("of", "span"), on="of", maintain_order="left")
