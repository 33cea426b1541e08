"""Joining what the host issued to what the devices ran."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from npurig.device.errors import InputError
from npurig.profiling import _enums as enums
from npurig.profiling._columns import named
from npurig.profiling._counters import read_counters
from npurig.profiling._folder import DataFolder, find_capture, meter
from npurig.profiling._host import Host
from npurig.profiling._layouts import HWTS, Family
from npurig.profiling._metadata import Clock, Metadata
from npurig.profiling._problems import Problem, ProblemKind
from npurig.profiling._profile import Profile
from npurig.profiling._runs import read_runs

_NAMED_PROBLEMS = 10
_IDS = ("device", "stream", "task", "context")
_OP_COLUMNS = (
    *("op", *_IDS, "name", "op_type", "state", "core", "task_type", "call", "call_id"),
    *("start_ns", "duration_ns", "wait_ns", "duration_us", "blocks", "mix_blocks", "hf32"),
)
_TASK_COLUMNS = (*_IDS, "op", "kernel", "task_type", "start_ns", "duration_ns", "thread", "issued_ns")


@dataclass(frozen=True)
class _Device:
    number: int
    metadata: Metadata
    clock: Clock
    data: DataFolder


def read_profile(path: str | os.PathLike[str], progress: Callable[[float], object] | None = None) -> Profile:
    """Decode a `PROF_*` folder, or the only one below `path`, without writing to it.

    Damage is listed in `problems` and the rest is decoded. Raises InputError if there is nothing to decode it by.
    `progress` is told from time to time what share of the capture has been read.
    """
    folder = find_capture(Path(path))
    problems: list[Problem] = []
    on_read = meter(folder, progress)
    metadata = Metadata(folder / "host")
    family = metadata.family
    devices = _devices(folder, problems, on_read)
    host_data = DataFolder(folder, "host", problems, on_read)
    host = Host(host_data, family, _host_clock(metadata, devices, problems))

    tasks = host.tasks()
    wide = _fits_wide_ids(folder, devices[0], family, tasks) if host.wide_streams is None else host.wide_streams
    runs = (read_runs(each.data, each.number, family, each.clock, wide) for each in devices)
    tasks = _match(tasks, pl.concat(runs), family, host, problems)
    tasks = tasks.sort("device", "start_ns", "stream", "task").with_columns(
        op=pl.when(pl.col("name").is_not_null()).then(pl.col("name").cum_count() - 1),
        duration_ns=pl.col("end_ns") - pl.col("start_ns"),
    )
    kernels = _kernels(tasks.drop_nulls("op"), host, problems)
    ops = kernels.with_columns(name=host.strings(kernels["name"])).select(_OP_COLUMNS)
    tensors = host.tensors(kernels.select("op", "launch", "name"))
    counters = _counters(devices, family, wide, ops, problems)
    for data in (host_data, *(each.data for each in devices)):
        data.check_unread()

    entry_types = enums.HWTS_ENTRIES if family.task_log is HWTS else enums.STARS_ENTRIES
    tasks = tasks.with_columns(
        kernel=host.strings(tasks["kernel"]),
        task_type=pl.coalesce("task_type", named(tasks["entry_type"], lambda code: entry_types.get(code, str(code)))),
    ).select(_TASK_COLUMNS)
    numbers, api = tuple(each.number for each in devices), host.api()
    return Profile(
        folder, family.name, numbers, metadata.synthetic, tuple(problems), ops, tensors, counters, tasks, api
    )


def _devices(folder: Path, problems: list[Problem], on_read: Callable[[int], None]) -> list[_Device]:
    devices, errors = [], []
    for side in sorted(folder.iterdir()):
        if not (match := re.fullmatch("device_([0-9]{1,4})", side.name)):
            continue
        try:
            metadata = Metadata(side)
            clock = metadata.device_clock()
        except InputError as error:
            errors.append(error)
            problems.append(Problem("missing-file", f"left out for want of a clock: {error}", side.name))
            continue
        devices.append(_Device(int(match[1]), metadata, clock, DataFolder(folder, side.name, problems, on_read)))
    if not devices:
        raise errors[0] if errors else InputError(f"{folder} has no device_N folder, so no task was recorded")
    return sorted(devices, key=lambda device: device.number)


def _host_clock(metadata: Metadata, devices: list[_Device], problems: list[Problem]) -> Clock:
    try:
        return metadata.host_clock()
    except InputError as error:
        # A device's folder has the same files, read from the host's counter a moment later.
        problems.append(Problem("missing-file", f"the host's times rest on a device's files: {error}", "host"))
        return devices[0].metadata.host_clock()


def _fits_wide_ids(folder: Path, device: _Device, family: Family, tasks: pl.DataFrame) -> bool:
    """Whether more of the device's runs match the host's tasks when their ids are read as wide ones."""
    data = DataFolder(folder, f"device_{device.number}", [], lambda count: None)
    narrow, wide = (
        read_runs(data, device.number, family, device.clock, each).join(tasks, on=_key(family), how="semi").height
        for each in (False, True)
    )
    return wide >= narrow


def _key(family: Family) -> list[str]:
    return ["device", "task"] if family.device_wide_ids else ["device", "stream", "task", "batch"]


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


def _report(problems: list[Problem], kind: ProblemKind, rows: pl.DataFrame, many: str) -> None:
    """Name the first of `rows` with their `fault`, and count the others, of each of which `many` is true."""
    shown = rows.sort("device", "stream", "task").head(_NAMED_PROBLEMS)
    for row in shown.iter_rows(named=True):
        place = f"device {row['device']}, stream {row['stream']}, task {row['task']}"
        problems.append(Problem(kind, f"{row['name']} ({place}) {row['fault']}"))
    if rows.height > shown.height:
        problems.append(Problem(kind, f"and {rows.height - shown.height} more, each of which {many}"))


def _match(
    tasks: pl.DataFrame, runs: pl.DataFrame, family: Family, host: Host, problems: list[Problem]
) -> pl.DataFrame:
    """The finished runs, each with the task that issued it if known. A kernel that lacks a partner is reported."""
    key = _key(family)
    if "batch" in key:
        runs = _with_lost_flips(runs, tasks)

    def report(kind: ProblemKind, rows: pl.DataFrame, what: str) -> None:
        _report(problems, kind, rows.with_columns(name=host.strings(rows["name"]), fault=pl.lit(what)), what)

    is_kernel, started, ended = (pl.col(name).is_not_null() for name in ("name", "start_ns", "end_ns"))
    # Ids that repeat within a batch mean that a flip was lost. A guess could put a name on the wrong run.
    repeated = tasks.select(key).is_duplicated()
    report("unmatched", tasks.filter(is_kernel, repeated), "shares its id with another task")
    if strays := runs.filter("on_core").select(key).join(tasks, on=key, how="anti").height:
        problems.append(Problem("unmatched", f"{strays} kernel(s) ran that the host has no record of"))

    joined = tasks.filter(~repeated).join(runs, on=key, how="full", coalesce=True)
    report("unfinished", joined.filter(is_kernel, started, ~ended), "started and has no end")
    report("unmatched", joined.filter(is_kernel, ~started, ended), "ended and has no start")
    report("unmatched", joined.filter(is_kernel, ~started, ~ended), "was launched and has no record on the device")
    return joined.filter(started, ended)


def _kernels(kernels: pl.DataFrame, host: Host, problems: list[Problem]) -> pl.DataFrame:
    kernels = kernels.join(host.contexts(), on=["launch", "context"], how="left", maintain_order="left")
    kernels = kernels.with_columns(name=pl.coalesce("context_name", "name"))
    kernels = kernels.join(host.nodes(), on=["launch", "name"], how="left", maintain_order="left")
    if unnamed := sum(not host.knows(value) for value in kernels["name"].unique()):
        problems.append(Problem("unmatched", f"{unnamed} op name(s) are not in hash_dic, and are shown as numbers"))
    gap = (pl.col("start_ns") - pl.col("end_ns").shift(1).over("device")).clip(lower_bound=0)
    return kernels.with_columns(wait_ns=gap.fill_null(0))


def _counters(
    devices: list[_Device], family: Family, wide: bool, ops: pl.DataFrame, problems: list[Problem]
) -> pl.DataFrame:
    tables = [ops.clear().select("op", fault=pl.lit(None, pl.String))]
    for device in devices:
        if not device.data.has(f"{family.counters.stem}.{device.number}"):
            continue
        try:
            cores = device.metadata.cores()
        except InputError as error:
            problems.append(Problem("missing-file", f"counters left out: {error}", f"device_{device.number}"))
            continue
        own = ops.filter(device=device.number)
        tables.append(read_counters(device.data, device.number, family, device.clock, cores, wide, own))
    counters = pl.concat(tables, how="diagonal_relaxed")
    faulty = counters.select("op", "fault").drop_nulls().join(ops, on="op")
    _report(problems, "impossible-counter", faulty, "has counters that cannot be true")
    return counters.drop("fault")
