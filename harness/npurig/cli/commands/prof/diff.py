"""`npurig prof diff`."""

from __future__ import annotations

import math
from pathlib import Path

import click
import msgspec
import polars as pl

from npurig.cli.paths import UserPath
from npurig.cli.profile_output import printable, read, text_table, warn
from npurig.profiling import structural_differences
from npurig.profiling.diff import compare_ops
from npurig.profiling.export import FORMAT_VERSION

_HEADINGS = {"verdict": "Verdict", "name": "Op", "input_shape": "Input shapes", "input_dtype": "Dtypes"}
_NUMBERS = {
    "runs_before": "Runs before",
    "runs_after": "After",
    "median_us_before": "Median us before",
    "median_us_after": "After",
    "change_percent": "Change",
}


def _amount(context: click.Context, option: click.Parameter, text: str) -> float:
    try:
        value = float(text.removesuffix("%") if option.name == "threshold" else text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise click.BadParameter(f"{text!r} is not a number of 0 or more")
    return value


@click.command()
@click.argument("before", type=UserPath())
@click.argument("after", type=UserPath())
@click.option(
    "--threshold", default="10", callback=_amount, metavar="PERCENT", help="How much slower may an op be? [10]"
)
@click.option("--floor", default="0.5", callback=_amount, metavar="US", help="A change this small is noise. [0.5]")
@click.option("--times-only", is_flag=True, help="Let ops come, go and run more or less often.")
@click.option("--json", "as_json", is_flag=True, help="Print an object with every op.")
def command(before: Path, after: Path, threshold: float, floor: float, times_only: bool, as_json: bool) -> None:
    """Compare the median time and the number of runs of each op in two captures.

    Exits 1 if an op is slower or ran another number of times, or if a capture is empty or has lost data.
    """
    old, new = read(before), read(after)
    faults = [
        f"{profile.folder}: {problem}"
        for profile in (old, new)
        for problem in profile.check()
        if problem.kind != "impossible-counter"
    ]
    if old.synthetic or new.synthetic:
        warn("the emulator's times are synthetic, and say nothing about a card")
    if old.synthetic != new.synthetic:
        card, emulator = (new, old) if old.synthetic else (old, new)
        faults += structural_differences(card.folder, emulator.folder)
        ops, failed, outcome = pl.DataFrame(), 0, "Compared by structure only"
    else:
        ops = compare_ops(old, new, threshold, floor)
        verdict = pl.col("verdict")
        failed = ops.filter(verdict == "slower" if times_only else ~verdict.is_in(["same", "faster"])).height
        counts = ops["verdict"].value_counts().sort("verdict").iter_rows()
        outcome = "Ops: " + (", ".join(f"{count} {word}" for word, count in counts) or "none")
        if ops.height and ops["change_percent"].null_count() == ops.height:
            faults.append("the captures have no op in common, so no time was compared")
    passed = not failed and not faults
    if as_json:
        document = {"format": FORMAT_VERSION, "passed": passed, "problems": list(map(printable, faults))}
        click.echo(msgspec.json.encode({**document, "ops": ops.to_dicts()}))
    else:
        click.echo(_changes(ops) if ops.height else "", nl=False)
        for line in (*faults, f"{outcome}. {'Passed' if passed else 'Failed'}."):
            click.echo(printable(line))
    click.get_current_context().exit(0 if passed else 1)


def _changes(ops: pl.DataFrame) -> str:
    words = [name for name in _HEADINGS if name in ops.columns]
    changed = ops.filter(pl.col("verdict") != "same").select(*words, *_NUMBERS)
    rows = ((*row, None if change is None else f"{change:+.1f}%") for *row, change in changed.iter_rows())
    return text_table([_HEADINGS[name] for name in words], list(_NUMBERS.values()), rows)
