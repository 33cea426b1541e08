"""Asking a table of ops which kernels ran."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

import polars as pl

_LISTED = 20


def _matches(ops: pl.DataFrame, column: str, pattern: str) -> pl.Expr:
    # A name may itself hold brackets, so it always matches itself.
    found = [text for text in ops[column].drop_nulls().unique() if text == pattern or fnmatchcase(text, pattern)]
    return pl.col(column).is_in(pl.Series(found, dtype=pl.String).implode()).fill_null(False)


def matching(ops: pl.DataFrame, pattern: str) -> pl.DataFrame:
    return ops.filter(pl.any_horizontal(_matches(ops, column, pattern) for column in ("name", "op_type", "call")))


def runs_of(ops: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """The matching ops, but only the first kernel of a call that matches."""
    found = matching(ops, pattern)
    return found.filter(~_matches(found, "call", pattern) | pl.col("call_id").is_first_distinct())


def untyped_lookalike(ops: pl.DataFrame, pattern: str) -> str | None:
    """An op of unknown type that does not match, though a word of its name does, as a type in a name would."""
    untyped = ops.filter(pl.col("op_type").is_null()).join(matching(ops, pattern), on="op", how="anti")
    names: list[str] = untyped["name"].unique(maintain_order=True).to_list()
    return next((name for name in names if any(fnmatchcase(word, pattern) for word in re.split("[_/]", name))), None)


def what_ran(ops: pl.DataFrame) -> str:
    if ops.is_empty():
        return "No kernel ran."
    groups = ops.group_by("name", "call", "core", maintain_order=True).len()
    lines = [
        f"  {count} x {name!r}" + (f" in {call}" if call else "") + (f" on {core}" if core else "")
        for name, call, core, count in groups.head(_LISTED).iter_rows()
    ]
    more = [f"  and {groups.height - _LISTED} more"] if groups.height > _LISTED else []
    return "\n".join(["These ran:", *lines, *more])
