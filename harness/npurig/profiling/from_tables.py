"""A `Profile` from the table of ops that Huawei's tools exported, for a capture that has no raw records."""

from __future__ import annotations

import re
from itertools import zip_longest
from pathlib import Path

import polars as pl

from npurig.device.errors import InputError
from npurig.profiling import schemas
from npurig.profiling.enums import COMMUNICATION, ROLES
from npurig.profiling.finding import framework_rank
from npurig.profiling.layouts import MAX_RANK, NO_ID
from npurig.profiling.problems import Problem
from npurig.profiling.profile import Profile
from npurig.profiling.spreadsheet import Sheet

_DESCRIPTIONS = {"shape": "Shapes", "dtype": "Data Types", "format": "Formats"}
# As PyTorch's kernel_details.csv and msprof's op_summary.csv spell them.
_HEADINGS = {
    "name": ("Name", "Op Name"),
    "start": ("Start Time(us)", "Task Start Time(us)"),
    "duration": ("Duration(us)", "Task Duration(us)"),
    "step": ("Step Id",),
    "device": ("Device_id",),
    "model": ("Model ID",),
    "stream": ("Stream ID",),
    "task": ("Task ID",),
    "context": ("Context ID",),
    "op_type": ("Type", "OP Type"),
    "state": ("OP State",),
    "core": ("Accelerator Core", "Task Type"),
    "blocks": ("Block Num", "Block Dim"),
    "mix_blocks": ("Mix Block Num", "Mix Block Dim"),
    "hf32": ("HF32 Eligible",),
    **{
        f"{role}_{name}": (f"{role.title()} {text}",) for role in ROLES.values() for name, text in _DESCRIPTIONS.items()
    },
}
_NUMBERS = ("step", "device", "model", "stream", "task", "context", "blocks", "mix_blocks")
_NOTHING = ["N/A", "n/a", "NULL"]


def read_tables(capture: Path, files: dict[int, Path]) -> Profile:
    """`files` are the slices of one table, by number."""
    sheets = [Sheet(file, _HEADINGS, required=("name", "start", "duration")) for _, file in sorted(files.items())]
    problems: tuple[Problem, ...] = ()
    if len(files) <= max(files):
        problems = (Problem("missing-file", "an earlier slice of this table is gone", files[max(files)].name),)
    rows = pl.concat(map(_typed, sheets)).sort("device", "start_ns", "stream", "task", "name")
    # PyTorch's table may list a collective twice.
    rows = rows.filter(
        pl.col("core").ne_missing(COMMUNICATION) | pl.struct("device", "name", "start_ns").is_first_distinct()
    )
    start, end = pl.col("start_ns"), pl.col("start_ns") + pl.col("duration_ns")
    rows = rows.with_row_index("op").with_columns(
        duration_us=pl.col("duration_ns") / 1000,
        wait_ns=(start - end.shift(1).over("device")).clip(lower_bound=0).fill_null(0),
    )
    steps = rows.drop_nulls("step").group_by("device", "step").agg(start_ns=start.min(), end_ns=end.max())
    has_counters = any(re.search("cycles", heading, re.IGNORECASE) for heading in sheets[0].other_headings)
    return Profile(
        folder=capture,
        family="unknown",
        devices=tuple(rows["device"].unique().sort()),
        synthetic=False,
        problems=problems,
        ops=schemas.fitted(rows, schemas.OPS),
        tensors=_tensors(rows, sheets[0].path),
        counters=rows.clear().select("op"),
        tasks=schemas.fitted(rows.drop_nulls("task"), schemas.TASKS),
        api=pl.DataFrame(schema=schemas.API),
        steps=schemas.fitted(steps.sort("device", "start_ns"), schemas.STEPS),
        fusions=pl.DataFrame(schema=schemas.FUSIONS),
        collectives=schemas.fitted(rows.filter(core=COMMUNICATION), schemas.COLLECTIVES),
        rank=framework_rank(capture),
        exported=True,
        not_decoded=(f"the counters in {sheets[0].path.name}",) if has_counters else (),
    )


def _typed(sheet: Sheet) -> pl.DataFrame:
    sheet.refuse("name", pl.col("name").is_null(), "every op has a name")
    text = pl.exclude("line", "name", "start", "duration", *_NUMBERS)
    rows = sheet.cells.select("name", pl.when(~text.is_in(_NOTHING)).then(text)).with_columns(
        *map(sheet.whole_numbers, _NUMBERS),
        start_ns=sheet.nanoseconds("start"),
        duration_ns=sheet.nanoseconds("duration"),
    )
    # Where no kernel ran, older exporters list the control tasks instead.
    is_control = sheet.cells["model"].cast(pl.String).eq_missing("-1") & (rows["name"] == "N/A")
    return rows.filter(~is_control).with_columns(
        pl.col("device").fill_null(0),
        pl.col("core").str.to_uppercase().replace("HCCL", COMMUNICATION),
        pl.col("hf32").str.to_uppercase() == "YES",
        model=pl.when(pl.col("model") != NO_ID).then("model"),
    )


def _tensors(rows: pl.DataFrame, file: Path) -> pl.DataFrame:
    tables = []
    for role in ROLES.values():
        key = pl.struct(f"{role}_{name}" for name in _DESCRIPTIONS)
        # Most ops repeat, so each distinct description is taken apart once.
        groups = rows.drop_nulls(f"{role}_dtype").group_by(key.alias("texts")).agg("op").with_row_index("group")
        tensors = [
            (group, role, *_tensor(file, *fields))
            for group, texts in enumerate(groups["texts"])
            for fields in zip_longest(*((text or "").strip('"').split(";") for text in texts.values()), fillvalue="")
        ]
        schema = {"group": pl.UInt32, **{name: kind for name, kind in schemas.TENSORS.items() if name != "op"}}
        described = pl.DataFrame(tensors, schema, orient="row")
        tables.append(described.join(groups.select("group", "op").explode("op"), on="group", maintain_order="left"))
    return schemas.fitted(pl.concat(tables).sort("op", maintain_order=True), schemas.TENSORS)


def _tensor(file: Path, shape: str, dtype: str, format_: str) -> tuple[object, ...]:
    try:
        dims = [int(size) & 0xFFFFFFFF for size in shape.split(",") if size.strip()]
    except ValueError:
        raise InputError(f"{file}: {shape!r} is no shape") from None
    return dims, dtype.upper(), format_.removeprefix("FORMAT_"), (dims + [0] * MAX_RANK)[:MAX_RANK], False
