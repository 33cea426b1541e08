"""The four tables of Huawei's `export summary`, with its columns."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from npurig.device.errors import InputError, unknown_name
from npurig.profiling.enums import ROLES
from npurig.profiling.export import parts_of, with_descriptions
from npurig.profiling.layouts import FAMILIES, HWTS, NO_ID, NO_STREAM, Family
from npurig.profiling.metrics import CUBE_UTILIZATION, quotient
from npurig.profiling.profile import Profile
from npurig.profiling.statistics import api_statistic, op_statistic


def to_csv(profile: Profile, table: str = "op_summary") -> str:
    """`op_summary`, `op_statistic`, `api_statistic` or `task_time`, as text with Huawei's columns."""
    if table not in _TABLES:
        raise unknown_name("table", table, _TABLES)
    return b"".join(csv_parts(printed_rows(profile, table))).decode()


def check_recorded(profile: Profile, table: str) -> None:
    if profile.exported and table in ("api_statistic", "task_time", "fusions"):
        raise InputError(f"{profile.folder} has only an exported table of ops, and {table} needs the raw PROF_* folder")


def printed_rows(profile: Profile, table: str) -> Iterator[pl.DataFrame]:
    """One of Huawei's tables, a few thousand rows at a time."""
    check_recorded(profile, table)
    return _TABLES[table](profile)


def plain_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """A table of our own as cells that a spreadsheet neither runs nor rounds."""
    rows = rows.with_columns(pl.col(pl.List(pl.String)).list.join(";"))
    return rows.with_columns(_as_text(pl.col(pl.String)), pl.col("^(.*_)?(start|end)_ns$").cast(pl.String) + "\t")


def csv_parts(parts: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    for index, rows in enumerate(parts):
        text = io.BytesIO()
        rows = rows.with_columns(pl.col(pl.Float64).round(3))
        rows.write_csv(text, null_value="N/A", include_header=index == 0)
        yield text.getvalue()


def _family(profile: Profile) -> Family:
    return next(family for family in FAMILIES.values() if family.name == profile.family)


def _op_summary(profile: Profile) -> Iterator[pl.DataFrame]:
    columns = {
        "Device_id": pl.col("device"),
        "Model ID": pl.col("model").fill_null(NO_ID),
        "Task ID": pl.col("task"),
        "Stream ID": pl.col("stream"),
        "Op Name": _as_text(pl.col("name")),
        "OP Type": _as_text(pl.col("op_type")),
        "OP State": pl.col("state"),
        "Task Type": _as_text(pl.col("core")),
        "Task Start Time(us)": _timestamp(pl.col("start_ns")),
        "Task Duration(us)": pl.col("duration_ns") / 1000,
        "Task Wait Time(us)": pl.col("wait_ns") / 1000,
        "Block Num": pl.col("blocks").fill_null(0),
        "Mix Block Num": pl.when(pl.col("task").is_not_null()).then(pl.col("mix_blocks").fill_null(0)),
        "HF32 Eligible": pl.when("hf32").then(pl.lit("YES")).when(~pl.col("hf32")).then(pl.lit("NO")),
    }
    for role in ROLES.values():
        columns[f"{role.title()} Shapes"] = '"' + pl.col(f"{role}_shape") + '"'
        columns[f"{role.title()} Data Types"] = pl.col(f"{role}_dtype")
        columns[f"{role.title()} Formats"] = pl.col(f"{role}_format")
    columns["Context ID"] = pl.col("context")
    if not profile.exported and _family(profile).task_log is HWTS:
        del columns["Mix Block Num"], columns["Context ID"]  # these chips have no sub-tasks
    for ops, tensors, counters in parts_of(profile):
        counters = counters if profile.exported else _printed_counters(counters, _family(profile))
        rows = with_descriptions(ops, tensors).join(counters, on="op", how="left", maintain_order="left")
        yield rows.select(**columns, **{name: name for name in counters.columns[1:]})


def _printed_counters(counters: pl.DataFrame, family: Family) -> pl.DataFrame:
    """Huawei prints 0 for what an op with counters lacks, and on some chips derives columns from rounded ones."""
    counters = counters.fill_null(0)
    if family.split_cores or "aicore_time(us)" not in counters.columns:
        return counters
    time = pl.col("aicore_time(us)")
    counters = counters.with_columns(pl.selectors.ends_with("time(us)") * quotient(time.round(2), time))
    for suffix in ("_ratio", "_exe_ratio"):
        if "vec" + suffix in counters.columns:
            vec, mac, mte2 = (pl.col(pipe + suffix).round(3) for pipe in ("vec", "mac", "mte2"))
            counters = counters.with_columns(memory_bound=quotient(mte2, pl.max_horizontal(vec, mac)))
    if CUBE_UTILIZATION in counters.columns:
        usage = pl.when(pl.col("mac_ratio").round(3) > 0).then(pl.col(CUBE_UTILIZATION)).otherwise(0.0)
        counters = counters.select(pl.exclude(CUBE_UTILIZATION), usage)
    if family.name == "310B" and "vec_ratio" in counters.columns:  # this chip counts its vector pipe in another group
        counters = counters.with_columns(pl.lit(None).alias(name) for name in ("vec_time(us)", "vec_ratio"))
    return counters


def _headed(rows: pl.DataFrame, headings: str, *columns: str | pl.Expr) -> pl.DataFrame:
    return rows.select(**dict(zip(headings.split(","), columns, strict=True)))


def _op_statistic(profile: Profile) -> Iterator[pl.DataFrame]:
    yield _headed(
        op_statistic(profile),
        "Device_id,OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)",
        *(
            "device",
            _as_text(pl.col("op_type")),
            _as_text(pl.col("core")),
            "count",
            "total_us",
            "min_us",
            "mean_us",
            "max_us",
            "percent",
        ),
    )


def _api_statistic(profile: Profile) -> Iterator[pl.DataFrame]:
    """Huawei's C++ core lists the calls once, and its Python code once for each device."""
    owners, rows = ("host",) if _family(profile).split_cores else profile.devices, api_statistic(profile)
    yield _headed(
        pl.concat(rows.with_columns(owner=pl.lit(str(owner))) for owner in owners),
        "Device_id,Level,API Name,Time(us),Count,Avg(us),Min(us),Max(us),Variance",
        *("owner", "level", _as_text(pl.col("name")), "total_us", "count", "mean_us", "min_us", "max_us", "variance"),
    )


def _task_time(profile: Profile) -> Iterator[pl.DataFrame]:
    start, duration = pl.col("start_ns"), pl.col("duration_ns")
    # Huawei leaves out a task that has several sub-tasks, as a collective's may.
    is_split = pl.col("context").is_not_null() & (pl.col("context").max().over("device", "stream", "task") > 0)
    yield _headed(
        profile.tasks.filter(~is_split),
        "Device_id,kernel_name,kernel_type,stream_id,task_id,task_time(us),task_start(us),task_stop(us)",
        *(
            "device",
            _as_text(pl.col("kernel")),
            _as_text(pl.coalesce("core", "task_type")),
            pl.col("stream").fill_null(NO_STREAM),
            "task",
        ),
        *(duration / 1000, _timestamp(start), _timestamp(start + duration)),
    )


def _timestamp(nanoseconds: pl.Expr) -> pl.Expr:
    """Microseconds, with more digits than a double has. The tab stops a spreadsheet from rounding them."""
    size = nanoseconds.abs()
    sign = pl.when(nanoseconds < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    return pl.format("{}{}.{}\t", sign, size // 1000, (size % 1000).cast(pl.String).str.zfill(3))


def _as_text(text: pl.Expr) -> pl.Expr:
    """A leading apostrophe on what a spreadsheet would run as a formula, and no control characters."""
    return text.str.replace_all(r"\p{Cc}", "\ufffd").str.replace(r"^(\s*[=+\-@])", "'$1")


_TABLES: dict[str, Callable[[Profile], Iterator[pl.DataFrame]]] = {
    "op_summary": _op_summary,
    "op_statistic": _op_statistic,
    "api_statistic": _api_statistic,
    "task_time": _task_time,
}
