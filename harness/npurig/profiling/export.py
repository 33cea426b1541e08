"""The op table joined to its tensors, for the formats that other programs read."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import polars as pl

from npurig.profiling.enums import ROLES
from npurig.profiling.layouts import MAX_RANK
from npurig.profiling.profile import Profile

FORMAT_VERSION = 1
ROWS_PER_PART = 20_000  # text takes several times the room of the numbers, so it is made in parts


def parts_of(profile: Profile) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]]:
    """Runs of `ops`, each with its `tensors` and `counters`. There is at least one, which may be empty."""

    def part(table: pl.DataFrame, first: int) -> pl.DataFrame:
        start, stop = table["op"].search_sorted(pl.Series([first, first + ROWS_PER_PART], dtype=pl.UInt32), "left")
        return table[start:stop]

    for first in range(0, max(1, profile.ops.height), ROWS_PER_PART):
        yield part(profile.ops, first), part(profile.tensors, first), part(profile.counters, first)


def nested_ops(profile: Profile) -> pl.DataFrame:
    """`ops`, and for each its `inputs` and `outputs` as lists, then its counters. They are null where not recorded."""
    ops = profile.ops
    tensors = profile.tensors.with_columns(pl.col("raw_dims").arr.to_list())  # older polars cannot write it as JSON
    for role in ROLES.values():
        fields = pl.struct(tensors.drop("op", "role").columns).filter(pl.col("role") == role).alias(f"{role}s")
        ops = ops.join(tensors.group_by("op").agg(fields), on="op", how="left")
    return ops.join(profile.counters, on="op", how="left").sort("op")


def with_descriptions(ops: pl.DataFrame, tensors: pl.DataFrame) -> pl.DataFrame:
    """Add the text columns `input_shape`, `input_dtype`, `input_format` and the same for outputs."""
    # Most ops repeat, so the text is made once for each list of tensors. A list is known by a 64-bit hash.
    op = tensors["op"].to_numpy()
    firsts = np.flatnonzero(np.diff(op, prepend=-1))
    place = np.arange(op.size) - firsts.repeat(np.diff(firsts, append=op.size))
    dims = (pl.col("raw_dims").arr.get(index).alias(str(index)) for index in range(MAX_RANK))
    hashes = tensors.select("role", "dtype", "format", *dims, place=pl.Series(place)).hash_rows().to_numpy()
    lists = pl.DataFrame({"op": op[firsts], "list": np.add.reduceat(hashes, firsts)})
    texts = lists.unique("list")
    shape = pl.col("shape").cast(pl.List(pl.String)).list.join(",")
    tensors = tensors.filter(pl.col("op").is_in(texts["op"].implode())).select("op", "role", shape, "dtype", "format")
    for role in ROLES.values():
        own = tensors.filter(role=role).group_by("op").agg("shape", "dtype", "format")
        joined = own.select("op", pl.exclude("op").list.join(";").name.prefix(f"{role}_"))
        texts = texts.join(joined, on="op", how="left")
    texts = lists.join(texts.drop("op"), on="list").drop("list")
    return ops.join(texts, on="op", how="left", maintain_order="left")


def described_ops(profile: Profile) -> pl.DataFrame:
    return pl.concat(with_descriptions(ops, tensors) for ops, tensors, _ in parts_of(profile))
