"""Comparing our CSV with the one that Huawei's parser exported from the same capture, cell by cell, as decimals."""

import csv
import io
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import pairwise

from npurig.profiling import to_csv

TABLES = ("op_summary", "op_statistic", "api_statistic", "task_time")

_CLOSE = Decimal("0.002")
_ONE_DOUBLE = Decimal("0.25")  # the step between doubles, for microseconds since 1970
_START, _WAIT = "Task Start Time(us)", "Task Wait Time(us)"
_TIMESTAMPS = {_START, "task_start(us)", "task_stop(us)"}
_CORE_TIMES = ("aicore_time(us)", "aiv_time(us)")
# A wait is made of two starts and a duration. Each may be a nanosecond from ours, and printing adds half of one.
_WAIT_SLACK = 3 * Decimal("0.001") + Decimal("0.0005")
_IDENTITY = {
    "op_summary": ("Device_id", "Stream ID", "Task ID"),
    "op_statistic": ("Device_id", "OP Type", "Core Type"),
    "api_statistic": ("Device_id", "Level", "API Name"),
    "task_time": ("Device_id", "stream_id", "task_id"),
}
# What earlier versions of Huawei's parser wrote.
_OLD_HEADINGS = {"Block Dim": "Block Num", "Mix Block Dim": "Mix Block Num"}


def _rows(text):
    rows = csv.DictReader(io.StringIO(text))
    return [{_OLD_HEADINGS.get(heading, heading): cell.strip() for heading, cell in row.items()} for row in rows]


def differences(profile, table, slices, python_path, reconcile=None):
    """Sentences, none if the files in `slices` hold our `table`.

    `python_path` says that Huawei's C++ core did not make them.
    `reconcile` may undo what another version of the parser does differently.
    """
    ours = _rows(to_csv(profile, table))
    theirs = [row for path in slices for row in _rows(path.read_text(encoding="utf-8-sig"))]
    if reconcile:
        ours, theirs = reconcile(table, ours, theirs)
    if ours and theirs and list(ours[0]) != list(theirs[0]):
        return [f"{table} has the columns {','.join(ours[0])}, and Huawei's has {','.join(theirs[0])}"]
    if table == "api_statistic" and python_path and ours and ours[0]["Device_id"] == "host":
        # The Python code repeats the rows for each device, under its number.
        theirs = [{**row, "Device_id": "host"} for row in theirs if row["Device_id"] == theirs[0]["Device_id"]]
    if len(ours) != len(theirs):
        return [f"{table} has {len(ours)} rows, and Huawei's has {len(theirs)}"]
    rounds = profile.family in ("910B", "950") and (python_path or (profile.family == "950" and _is_rounded(theirs)))
    allowed = {heading: _allowed(heading, python_path, rounds) for heading in (ours[0] if ours else ())}

    def identity(row):
        return [row[heading] for heading in _IDENTITY[table]]

    lost = dict(_lost_to_doubles(theirs)) if table == "op_summary" and not python_path else {}
    return [
        f"{table}, row {'/'.join(identity(other))}: {heading} is {cell}, and Huawei's is {other[heading]}"
        for own, other in zip(sorted(ours, key=identity), sorted(theirs, key=identity), strict=True)
        for heading, cell in own.items()
        if not _agree(cell, other[heading], allowed[heading] + (lost.get(id(other), 0) if heading == _WAIT else 0))
    ]


def _lost_to_doubles(rows):
    """Huawei takes a wait from two starts as doubles, so it is off by the difference of what each loses as one."""
    with suppress(InvalidOperation):  # a start that is no number is reported as it stands
        for before, row in pairwise(sorted(rows, key=lambda row: (row["Device_id"], Decimal(row[_START])))):
            first, second = (Decimal(float(each[_START])) - Decimal(each[_START]) for each in (before, row))
            yield id(row), abs(second - first)


def _is_rounded(rows):
    """The exporter on a real 950's host names the host as the C++ core does, and yet rounds core times to 0.01 us."""
    return all(len(row.get(name, "").partition(".")[2]) <= 2 for row in rows for name in _CORE_TIMES)


def _allowed(heading, python_path, rounds):
    if heading == _WAIT:  # the Python code prints starts that are doubles already, each up to half a step off
        return _WAIT_SLACK + (_ONE_DOUBLE if python_path else 0)
    if python_path and heading in _TIMESTAMPS:
        return _ONE_DOUBLE
    if rounds and heading.startswith("ai") and heading.endswith("time(us)"):
        return _CLOSE + Decimal("0.005")  # it rounds core time to 0.01 us, which the C++ core and we do not
    return _CLOSE


def _agree(ours, theirs, allowed):
    if (ours, theirs) == ("N/A", "NULL"):  # as the exporter on a 950's host spells a tensor that was not recorded
        return True
    try:
        return ours == theirs or abs(Decimal(ours) - Decimal(theirs)) <= allowed
    except InvalidOperation:
        return False
