"""Totals by op type and by API, in microseconds that are not rounded."""

from __future__ import annotations

import polars as pl

from npurig.profiling.enums import COMMUNICATION
from npurig.profiling.metrics import quotient
from npurig.profiling.profile import Profile

_US = pl.col("duration_us")
_TOTALS = {"count": pl.len(), "total_us": _US.sum(), "min_us": _US.min(), "mean_us": _US.mean(), "max_us": _US.max()}


def op_statistic(profile: Profile) -> pl.DataFrame:
    """The longest first. It is empty for a level 0 capture, whose ops have no type."""
    kernels = profile.ops.filter(pl.col("core").ne_missing(COMMUNICATION))
    groups = kernels.drop_nulls("op_type").group_by("device", "op_type", "core", maintain_order=True).agg(**_TOTALS)
    # Huawei's whole also holds the tasks that have a node and are no ops.
    others = profile.tasks.filter(pl.col("op").is_null()).filter(pl.col("core") != COMMUNICATION)
    others = others.group_by("device").agg(others_us=pl.col("duration_ns").sum() / 1000)
    groups, total = groups.join(others, on="device", how="left", maintain_order="left"), pl.col("total_us")
    whole = total.sum().over("device") + pl.col("others_us").fill_null(0)
    groups = groups.with_columns(percent=quotient(100 * total, whole)).drop("others_us")
    return groups.sort("total_us", descending=True, maintain_order=True)


def api_statistic(profile: Profile) -> pl.DataFrame:
    return profile.api.group_by("level", "name").agg(**_TOTALS, variance=_US.var(ddof=0)).sort("name", "level")
