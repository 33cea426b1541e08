"""Run the shipped suites with no fault planted, under many seeds, orders and worker counts. Each run must pass,
and may skip only what docs/reference/suites.md justifies for its chip."""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from npurig.plugin.runner import SUITES
from npurig.report.junit import read_runs

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/suites.md"
CHIPS = ("950", "910B", "310P")
WORKERS = (0, 2, 3, 1, 4)
ORDERS = ("global", "module", "global", "none")  # how far pytest-random-order moves a case


def justified_skips(chip):
    """The texts in the first column of the rows that name this chip, or `all`."""
    section = PAGE.read_text(encoding="utf-8").partition("## Skips")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?`) \| (.*?) \|", section, re.MULTILINE)
    return [text for texts, chips in rows if {chip, "all"} & {*chips.split(", ")} for text in texts.split("`")[1::2]]


def run(chip, seed):
    """The line to print, the reasons of the skips, and whether it passed."""
    arguments = [*SUITES, f"--soc={chip}", f"--seed={seed}", f"-n{WORKERS[seed % len(WORKERS)]}"]
    order = [f"--random-order-bucket={ORDERS[seed % len(ORDERS)]}", f"--random-order-seed={seed}"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "npurig", "run", *arguments, f"--report={folder}", "--", *order]
        done = subprocess.run(command, capture_output=True, text=True)
        cases = read_runs(Path(folder))[0].cases if Path(folder, "junit.xml").exists() else []
    counts = ", ".join(f"{count} {status}" for status, count in sorted(Counter(case.status for case in cases).items()))
    line = f"npurig run {' '.join(arguments)} -- {' '.join(order)}: {counts}"
    skips = Counter(case.message for case in cases if case.status == "skipped")
    return (f"{line}\n{done.stdout}{done.stderr}" if done.returncode else line), skips, done.returncode == 0


@click.command(help=__doc__)
@click.option("--soc", "chips", multiple=True, type=click.Choice(CHIPS), default=CHIPS)
@click.option("--runs", type=click.IntRange(1), default=20, show_default=True, help="For each chip.")
@click.option("--first-seed", type=click.IntRange(0), default=1, show_default=True)
def main(chips, runs, first_seed):
    problems = 0
    with ThreadPoolExecutor(2) as pool:
        for chip in chips:
            most_skips, green = Counter(), 0
            for line, skips, passed in pool.map(run, [chip] * runs, range(first_seed, first_seed + runs)):
                click.echo(f"{'green' if passed else 'RED  '}  {line}")
                most_skips |= skips
                green += passed
            click.echo(f"{chip}: {green} of {runs} runs green. Skips:")
            problems += runs - green
            for reason, count in most_skips.most_common():
                justified = any(text in reason for text in justified_skips(chip))
                click.echo(f"{count:6}  {reason}{'' if justified else f'   <- NOT JUSTIFIED in {PAGE.name}'}")
                problems += not justified
    sys.exit(problems > 0)


if __name__ == "__main__":
    main()
