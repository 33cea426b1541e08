"""Joining what the host issued to what the devices ran."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from npurig.device.errors import InputError
from npurig.profiling._folder import DataFolder, find_capture
from npurig.profiling._host import Host
from npurig.profiling._layouts import Family
from npurig.profiling._metadata import Metadata
from npurig.profiling._problems import Problem, ProblemKind
from npurig.profiling._runs import read_runs

_NAMED_PROBLEMS = 10
_OP_COLUMNS = (
    *("op", "device", "stream", "task", "context", "name", "op_type", "state", "core", "task_type", "call", "call_id"),
    *("start_ns", "duration_ns", "wait_ns", "blocks", "mix_blocks", "hf32"),
)
_TENSOR_COLUMNS = ("op", "role", "shape", "dtype", "format", "raw_dims", "ambiguous")


@dataclass(frozen=True, eq=False)
class Profile:
    """One decoded capture. docs/profiling.md lists the tables' columns."""

    folder: Path
    family: str
    synthetic: bool
    """True if the emulator wrote it. Its times then say nothing about a card."""
    problems: tuple[Problem, ...]
    ops: pl.DataFrame = field(repr=False)
    """One row for each kernel that finished, by device and start time."""
    tensors: pl.DataFrame = field(repr=False)
    """The ops' inputs and outputs in order. `op` is the row in `ops`."""


def read_profile(path: str | os.PathLike[str]) -> Profile:
    """Decode a `PROF_*` folder, or the only one below `path`, without writing to it.

    Damage is listed in `problems` and the rest is decoded. Raises InputError if there is nothing to decode it by.
    """
    folder = find_capture(Path(path))
    problems: list[Problem] = []
    metadata = Metadata(folder / "host")
    family = metadata.family
    host = Host(DataFolder(folder, "host", problems), family)
    tasks = host.tasks()
    runs = _all_runs(folder, family, host.wide_streams, problems)

    kernels = _match(tasks, runs, family, host, problems)
    kernels = kernels.join(host.contexts(), on=["launch", "context"], how="left")
    kernels = kernels.with_columns(name=pl.coalesce("context_name", "name"))
    kernels = kernels.join(host.nodes(), on=["launch", "name"], how="left")
    if unnamed := sum(not host.knows(value) for value in kernels["name"].unique()):
        problems.append(Problem("unmatched", f"{unnamed} op name(s) are not in hash_dic, and are shown as numbers"))

    gap = (pl.col("start_ns") - pl.col("end_ns").shift(1).over("device")).clip(lower_bound=0)
    kernels = kernels.sort("device", "start_ns", "stream", "task").with_row_index("op")
    kernels = kernels.with_columns(duration_ns=pl.col("end_ns") - pl.col("start_ns"), wait_ns=gap.fill_null(0))
    tensors = host.tensors().join(kernels.select("op", "launch", "name"), on=["launch", "name"]).sort("op", "order")
    ops = kernels.with_columns(name=host.strings(kernels["name"])).select(_OP_COLUMNS)
    return Profile(folder, family.name, metadata.synthetic, tuple(problems), ops, tensors.select(_TENSOR_COLUMNS))


def _all_runs(folder: Path, family: Family, wide: bool, problems: list[Problem]) -> pl.DataFrame:
    runs, errors = [], []
    for side in sorted(folder.iterdir()):
        if not (match := re.fullmatch("device_([0-9]{1,4})", side.name)):
            continue
        try:
            clock = Metadata(side).device_clock()
        except InputError as error:
            errors.append(error)
            problems.append(Problem("missing-file", f"left out for want of a clock: {error}", side.name))
            continue
        own = read_runs(DataFolder(folder, side.name, problems), int(match[1]), family, clock, wide)
        runs.append(own.with_columns(device=pl.lit(int(match[1]), pl.UInt32)))
    if not runs:
        raise errors[0] if errors else InputError(f"{folder} has no device_N folder, so no task was recorded")
    return pl.concat(runs)


def _match(
    tasks: pl.DataFrame, runs: pl.DataFrame, family: Family, host: Host, problems: list[Problem]
) -> pl.DataFrame:
    """The finished runs of kernels, each with the task that issued it. Whatever lacks a partner is reported."""
    key = ["device", "stream", "task", "batch"]
    if family.device_wide_ids:
        key, runs = ["device", "task"], runs.drop("stream", "batch")

    def report(kind: ProblemKind, rows: pl.DataFrame, what: str) -> None:
        shown = rows.sort(key).head(_NAMED_PROBLEMS)
        for name, row in zip(host.strings(shown["name"]), shown.iter_rows(named=True), strict=True):
            place = f"device {row['device']}, stream {row['stream']}, task {row['task']}"
            problems.append(Problem(kind, f"{name} ({place}) {what}"))
        if rows.height > shown.height:
            problems.append(Problem(kind, f"and {rows.height - shown.height} more, each of which {what}"))

    is_kernel, started, ended = (pl.col(name).is_not_null() for name in ("name", "start_ns", "end_ns"))
    # Ids that repeat within a batch mean that a flip was lost. A guess could put a name on the wrong run.
    repeated = pl.len().over(key) > 1
    report("unmatched", tasks.filter(is_kernel, repeated), "shares its id with another task")
    if strays := runs.filter("on_core").join(tasks, on=key, how="anti").height:
        problems.append(Problem("unmatched", f"{strays} kernel(s) ran that the host has no record of"))

    kernels = tasks.filter(is_kernel, ~repeated).join(runs, on=key, how="left")
    report("unfinished", kernels.filter(started, ~ended), "started and has no end")
    report("unmatched", kernels.filter(~started, ended), "ended and has no start")
    report("unmatched", kernels.filter(~started, ~ended), "was launched and has no record on the device")
    return kernels.filter(started, ended)
