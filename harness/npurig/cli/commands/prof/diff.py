"""`npurig prof diff`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import msgspec
import polars as pl

from npurig.cli.paths import UserPath
from npurig.cli.profile_output import name_undecoded, printable, read_ranks, text_table, warn
from npurig.device.errors import InputError
from npurig.profiling import Profile, structural_differences
from npurig.profiling.diff import compare_elapsed, compare_ops
from npurig.profiling.export import FORMAT_VERSION

_HEADINGS = {"verdict": "Verdict", "name": "Op", "input_shape": "Input shapes", "input_dtype": "Dtypes"}
_NUMBERS = {
    "runs_before": "Runs before",
    "runs_after": "After",
    "median_us_before": "Median us before",
    "median_us_after": "After",
    "change_percent": "Change",
}


@dataclass(frozen=True)
class _Limits:
    threshold: float
    floor: float
    times_only: bool
    elapsed_threshold: float | None
    ignore_elapsed: bool


@dataclass(frozen=True)
class _Comparison:
    ops: pl.DataFrame
    elapsed: pl.DataFrame
    faults: list[str]
    outcome: str
    passed: bool


def _amount(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        value = float(text.removesuffix("%") if option.metavar == "PERCENT" else text)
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
@click.option(
    "--elapsed-threshold",
    callback=_amount,
    metavar="PERCENT",
    help="By what share of the span may the span, busy or idle time grow? [as --threshold]",
)
@click.option("--ignore-elapsed", is_flag=True, help="Show the elapsed times, and do not fail on them.")
@click.option("--json", "as_json", is_flag=True, help="Print an object with every op.")
def command(before: Path, after: Path, as_json: bool, **options: Any) -> None:
    """Compare two captures, or two folders rank by rank: each op's median time and runs, and the elapsed time.

    Exits 1 if an op is slower or ran another number of times, if the run took longer, or if a capture is empty or
    has lost data.
    """
    pairs = _pairs(before, after)
    profiles = [profile for pair in pairs.values() for profile in pair]
    if any(profile.synthetic for profile in profiles):
        warn("the emulator's times are synthetic, and say nothing about a card")
    name_undecoded(profiles)
    results = {label: _compare(*pair, _Limits(**options)) for label, pair in pairs.items()}
    failed = [label for label, result in results.items() if not result.passed]
    if as_json:
        captures = [{"capture": label, **_fields(result)} for label, result in results.items()]
        fields = _fields(results[""]) if "" in results else {"passed": not failed, "captures": captures}
        click.echo(msgspec.json.encode({"format": FORMAT_VERSION, **fields}))
    else:
        for label, result in results.items():
            click.echo(f"{printable(label)}\n{_text(result)}\n" if label else _text(result))
        if "" not in results:
            click.echo(printable(f"Failed: {', '.join(failed)}." if failed else f"All {len(results)} passed."))
    click.get_current_context().exit(1 if failed else 0)


def _pairs(before: Path, after: Path) -> dict[str, tuple[Profile, Profile]]:
    (old, old_unread), (new, new_unread) = read_ranks(before), read_ranks(after)
    if old_unread or new_unread:
        raise InputError("\n".join(old_unread + new_unread))
    if old.keys() != new.keys():
        first, second = (", ".join(side) or "one capture" for side in (old, new))
        raise InputError(f"{before} holds {first}, and {after} holds {second}; name one capture on each side")
    return {label: (old[label], new[label]) for label in old}


def _compare(old: Profile, new: Profile, limits: _Limits) -> _Comparison:
    faults = [
        f"{profile.folder}: {problem}"
        for profile in (old, new)
        for problem in profile.check()
        if problem.kind != "impossible-counter"
    ]
    if old.synthetic != new.synthetic:
        card, emulator = (new, old) if old.synthetic else (old, new)
        faults += structural_differences(card.folder, emulator.folder)
        return _Comparison(pl.DataFrame(), pl.DataFrame(), faults, "Compared by structure only", not faults)
    ops, verdict = compare_ops(old, new, limits.threshold, limits.floor), pl.col("verdict")
    failed = ops.filter(verdict == "slower" if limits.times_only else ~verdict.is_in(["same", "faster"])).height
    counts = ops["verdict"].value_counts().sort("verdict").iter_rows()
    outcome = "Ops: " + (", ".join(f"{count} {word}" for word, count in counts) or "none")
    if ops.height and ops["change_percent"].null_count() == ops.height:
        faults.append("the captures have no op in common, so no time was compared")

    percent = limits.threshold if limits.elapsed_threshold is None else limits.elapsed_threshold
    elapsed = compare_elapsed(old, new, percent, limits.floor)
    if longer := elapsed.filter(verdict="longer").height:
        outcome += ". Elapsed time: longer"
        # Where ops may come and go, more of them may take longer.
        if limits.ignore_elapsed or (limits.times_only and (ops["runs_before"] != ops["runs_after"]).any()):
            outcome, longer = f"{outcome}, which is allowed", 0
    return _Comparison(ops, elapsed, faults, outcome, not (failed or longer or faults))


def _fields(result: _Comparison) -> dict[str, object]:
    tables = {"ops": result.ops.to_dicts(), "elapsed": result.elapsed.to_dicts()}
    return {"passed": result.passed, "problems": list(map(printable, result.faults)), **tables}


def _text(result: _Comparison) -> str:
    rows = (
        (verdict, of, time, before, after, None if share is None else f"{share:+.1f}%")
        for of, time, before, after, share, verdict in result.elapsed.iter_rows()
    )
    elapsed = text_table(("Verdict", "Of", "Time"), ("Before us", "After us", "Of the span"), rows)
    lines = (*result.faults, f"{result.outcome}. {'Passed' if result.passed else 'Failed'}.")
    tables = filter(None, (_changes(result.ops) if result.ops.height else "", elapsed))
    return "\n".join(tables) + "\n".join(map(printable, lines))


def _changes(ops: pl.DataFrame) -> str:
    words = [name for name in _HEADINGS if name in ops.columns]
    changed = ops.filter(pl.col("verdict") != "same").select(*words, *_NUMBERS)
    rows = ((*row, None if change is None else f"{change:+.1f}%") for *row, change in changed.iter_rows())
    return text_table([_HEADINGS[name] for name in words], list(_NUMBERS.values()), rows)
