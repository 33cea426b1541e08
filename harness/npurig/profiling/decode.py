"""From a capture's folder to the tables of a `Profile`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from npurig.device.errors import InputError
from npurig.files.paths import user_path
from npurig.profiling import enums, schemas
from npurig.profiling.archives import on_disk
from npurig.profiling.columns import named
from npurig.profiling.communication import with_collectives
from npurig.profiling.completeness import check_contexts, check_counters, check_descriptions
from npurig.profiling.counters import read_counters
from npurig.profiling.finding import find_capture, framework_rank, has_records, op_tables
from npurig.profiling.folder import DataFolder, meter
from npurig.profiling.from_tables import read_tables
from npurig.profiling.host import Host
from npurig.profiling.layouts import HWTS, Family
from npurig.profiling.matching import match_runs, report_tasks, task_key
from npurig.profiling.metadata import Clock, Metadata
from npurig.profiling.problems import Problem
from npurig.profiling.profile import Profile
from npurig.profiling.runs import read_runs, read_track
from npurig.profiling.steps import read_steps

_IS_DIRECT = pl.col("name").is_not_null() & pl.col("launch").is_null()


@dataclass(frozen=True)
class _Device:
    number: int
    metadata: Metadata
    clock: Clock
    data: DataFolder


def read_profile(path: str | os.PathLike[str], progress: Callable[[float], object] | None = None) -> Profile:
    """Decode a capture, or the only one in the folder or archive `path`, without writing to it.

    Damage is listed in `problems` and the rest is decoded. Raises InputError if there is nothing to decode it by.
    `progress` is told from time to time what share of the capture has been read.
    """
    capture = find_capture(user_path(path))
    with on_disk(capture) as folder:
        tables = {} if has_records(folder) else op_tables(folder)
        return replace(read_tables(folder, tables) if tables else _decode(folder, progress), folder=capture)


def _decode(folder: Path, progress: Callable[[float], object] | None) -> Profile:
    problems: list[Problem] = []
    on_read = meter(folder, progress)
    metadata = Metadata(folder / "host")
    family = metadata.family
    devices = _devices(folder, problems, on_read)
    host_data = DataFolder(folder, "host", problems, on_read)
    host = Host(host_data, family, _host_clock(metadata, devices, problems))

    tasks = host.tasks()
    wide = _fits_wide_ids(folder, devices[0], family, tasks) if host.wide_streams is None else host.wide_streams
    tracks = [(each, read_track(each.data, each.number)) for each in devices]
    runs = (read_runs(each.data, track, each.number, family, each.clock, wide) for each, track in tracks)
    steps = pl.concat(read_steps(each.data, track, each.number, family, each.clock) for each, track in tracks)
    tasks = match_runs(tasks, pl.concat(runs), family, host, problems).sort("device", "start_ns", "stream", "task")
    tasks = _described(tasks, host, problems)
    is_level_0 = _is_level_0(metadata, problems)
    if not is_level_0:
        tasks = _with_direct_launches(tasks)
    ops, tasks = _tables(with_collectives(tasks, host), host, family)
    tensors = host.tensors(ops.select("op", "launch", "node"))
    check_contexts(host_data, ops)
    if not is_level_0:
        check_descriptions(host_data, ops, tensors)
    collectives = schemas.fitted(ops.filter("is_collective"), schemas.COLLECTIVES)
    ops = schemas.fitted(ops, schemas.OPS)
    counters = _counters(devices, family, wide, ops.drop_nulls("task"), problems)
    fusions, api, rank = host.fusions(), host.api(), framework_rank(folder)
    sides = (host_data, *(each.data for each in devices))
    for data in sides:
        data.check_unread()
    return Profile(
        folder=folder,
        family=family.name,
        devices=tuple(each.number for each in devices),
        synthetic=metadata.synthetic,
        problems=tuple(problems),
        ops=ops,
        tensors=tensors,
        counters=counters,
        tasks=tasks,
        api=api,
        steps=steps,
        fusions=fusions,
        collectives=collectives,
        rank=metadata.rank if rank is None else rank,
        exported=False,
        not_decoded=tuple(sorted({kind for data in sides for kind in data.not_decoded})),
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
    track = read_track(data, device.number)
    narrow, wide = (
        read_runs(data, track, device.number, family, device.clock, each)
        .join(tasks, on=task_key(family), how="semi")
        .height
        for each in (False, True)
    )
    return wide >= narrow


def _is_level_0(metadata: Metadata, problems: list[Problem]) -> bool:
    try:
        return metadata.is_level_0()
    except InputError as error:
        problems.append(Problem("missing-file", f"read as level 0: {error}", "host"))
        return True


def _described(tasks: pl.DataFrame, host: Host, problems: list[Problem]) -> pl.DataFrame:
    """Make `name` text, and add the node of each kernel: the one that a sub-task names, or else its launch's last."""
    nodes = host.nodes()
    last = nodes.select("launch", "node").unique("launch", keep="last")
    tasks = tasks.join(host.contexts(), on=["launch", "context"], how="left", maintain_order="left")
    tasks = tasks.join(last, on="launch", how="left", maintain_order="left").with_columns(
        name=pl.coalesce("context_name", "name"),
        node=pl.when(pl.col("name").is_not_null() | pl.col("part").is_not_null()).then(
            pl.coalesce("context_name", "node", "name")
        ),
    )
    tasks = tasks.join(nodes, on=["launch", "node"], how="left", maintain_order="left")
    if unnamed := sum(not host.knows(value) for value in tasks["name"].drop_nulls().unique()):
        problems.append(Problem("unmatched", f"{unnamed} op name(s) are not in hash_dic, and are shown as numbers"))
    return tasks.with_columns(name=host.strings(tasks["name"]))


def _with_direct_launches(tasks: pl.DataFrame) -> pl.DataFrame:
    """A kernel outside any launch has no node. Above level 0, Huawei makes do with its name and its kind of task."""
    return tasks.with_columns(
        op_type=pl.when(_IS_DIRECT).then("name").otherwise("op_type"),
        core=pl.when(_IS_DIRECT).then(pl.col("task_type").replace(enums.CORES_OF_TASK_TYPES)).otherwise("core"),
    )


def _tables(tasks: pl.DataFrame, host: Host, family: Family) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The ops with all their columns, and the table of tasks."""
    is_op = pl.col("name").is_not_null() & ~pl.col("core").is_in(enums.NO_OP_CORES).fill_null(False)
    tasks = tasks.with_columns(
        op=pl.when(is_op).then(is_op.cum_sum() - 1), duration_ns=pl.col("end_ns") - pl.col("start_ns")
    )
    gap = pl.col("start_ns") - pl.col("end_ns").shift(1).over("device")
    ops = tasks.drop_nulls("op").with_columns(wait_ns=gap.clip(lower_bound=0).fill_null(0))
    entry_types = enums.HWTS_ENTRIES if family.task_log is HWTS else enums.STARS_ENTRIES
    tasks = tasks.with_columns(
        kernel=host.strings(tasks["kernel"]),
        task_type=pl.coalesce("task_type", named(tasks["entry_type"], lambda code: entry_types.get(code, str(code)))),
    )
    return ops, schemas.fitted(tasks.filter(~pl.col("is_collective")), schemas.TASKS)


def _counters(
    devices: list[_Device], family: Family, wide: bool, ops: pl.DataFrame, problems: list[Problem]
) -> pl.DataFrame:
    tables = [ops.clear().select("op", fault=pl.lit(None, pl.String))]
    for device in devices:
        stem, own, table = f"{family.counters.stem}.{device.number}", ops.filter(device=device.number), tables[0]
        try:
            wanted = device.metadata.counts_each_task()
            cores = device.metadata.cores() if device.data.has(stem) else None
        except InputError as error:
            problems.append(Problem("missing-file", f"counters left out: {error}", f"device_{device.number}"))
            continue
        if cores:
            table = read_counters(device.data, device.number, family, device.clock, cores, wide, own)
            tables.append(table)
        if wanted:
            check_counters(device.data, stem, own, table)
    counters = pl.concat(tables, how="diagonal_relaxed")
    faulty = counters.select("op", "fault").drop_nulls().join(ops, on="op")
    report_tasks(problems, "impossible-counter", faulty, "has counters that cannot be true")
    return counters.drop("fault")
