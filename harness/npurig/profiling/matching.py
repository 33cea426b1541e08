"""Pairing each task that the host issued with its runs on a device."""

from __future__ import annotations

import polars as pl

from npurig.profiling.host import Host
from npurig.profiling.layouts import Family
from npurig.profiling.problems import Problem, ProblemKind

_NAMED_PROBLEMS = 10


def task_key(family: Family) -> list[str]:
    return ["device", "task"] if family.device_wide_ids else ["device", "stream", "task", "batch"]


def match_runs(
    tasks: pl.DataFrame, runs: pl.DataFrame, family: Family, host: Host, problems: list[Problem]
) -> pl.DataFrame:
    """The finished runs, each with the task that issued it if known. A kernel that lacks a partner is reported."""
    key = task_key(family)
    if "batch" in key:
        runs = _with_lost_flips(runs, tasks)

    def report(kind: ProblemKind, rows: pl.DataFrame, what: str) -> None:
        if rows.height:
            report_tasks(problems, kind, rows.with_columns(name=host.strings(rows["name"]), fault=pl.lit(what)), what)

    is_kernel, started, ended = (pl.col(name).is_not_null() for name in ("name", "start_ns", "end_ns"))
    # Ids that repeat within a batch mean that a flip was lost. A guess could put a name on the wrong run.
    repeated = tasks.select(key).is_duplicated()
    report("unmatched", tasks.filter(is_kernel, repeated), "shares its id with another task")
    if strays := runs.filter("on_core").select(key).join(tasks, on=key, how="anti").height:
        problems.append(Problem("unmatched", f"{strays} kernel(s) ran that the host has no record of"))

    joined = tasks.filter(~repeated).join(runs, on=key, how="full", coalesce=True)
    report("unfinished", joined.filter(is_kernel, started, ~ended), "started and has no end")
    report("unmatched", joined.filter(is_kernel, ~started, ended), "ended and has no start")
    # A model's tasks are issued as it loads, whether or not they ever run.
    never_ran = joined.filter(is_kernel, ~started, ~ended, pl.col("is_loaded").ne_missing(True))
    report("unmatched", never_ran, "was launched and has no record on the device")
    stuck = joined.filter(pl.col("part").is_not_null(), ~is_kernel, started, ~ended)
    report("unfinished", stuck.with_columns(name="part"), "is a task of a collective that started and has no end")
    return joined.filter(started, ended)


def _with_lost_flips(runs: pl.DataFrame, tasks: pl.DataFrame) -> pl.DataFrame:
    """On a stream with fewer flips than the host saw, an id that ran as often as it was issued is paired in order."""
    stream, ids = ["device", "stream"], ["device", "stream", "task"]
    issued, ran = (side.group_by(stream).agg(pl.col("batch").max()) for side in (tasks, runs))
    short = issued.join(ran, on=stream).filter(pl.col("batch") > pl.col("batch_right"))
    if short.is_empty():
        return runs

    def placed(rows: pl.DataFrame, *group: str) -> pl.DataFrame:
        return rows.with_columns(nth=pl.int_range(pl.len()).over(group), of=pl.len().over(group))

    own = placed(tasks.join(short, on=stream, how="semi").select(*ids, issued="batch").sort("issued"), *ids)
    runs = placed(runs.sort(pl.coalesce("start_ns", "end_ns")), *ids, "context")
    runs = runs.join(own, on=[*ids, "nth", "of"], how="left")
    return runs.with_columns(batch=pl.coalesce("issued", "batch")).drop("nth", "of", "issued")


def report_tasks(problems: list[Problem], kind: ProblemKind, rows: pl.DataFrame, many: str) -> None:
    """Name the first of `rows` with their `fault`, and count the others, of each of which `many` is true."""
    shown = rows.sort("device", "stream", "task").head(_NAMED_PROBLEMS)
    for row in shown.iter_rows(named=True):
        place = f"device {row['device']}, stream {row['stream']}, task {row['task']}"
        problems.append(Problem(kind, f"{row['name']} ({place}) {row['fault']}"))
    if rows.height > shown.height:
        problems.append(Problem(kind, f"and {rows.height - shown.height} more, each of which {many}"))
