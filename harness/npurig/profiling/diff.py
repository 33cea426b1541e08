"""Two runs, op by op."""

from __future__ import annotations

import polars as pl

from npurig.profiling.export import described_ops
from npurig.profiling.profile import Profile

_OP = ("name", "input_shape", "input_dtype")


def compare_ops(before: Profile, after: Profile, percent: float, floor_us: float) -> pl.DataFrame:
    """Each op's runs and median time on both sides, and a `verdict`. The largest growth in total time is first.

    An op is a name with its inputs' shapes and dtypes, or only a name unless both sides recorded tensors.
    """
    key = _OP if before.tensors.height and after.tensors.height else _OP[:1]
    sides = [
        described_ops(profile)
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
