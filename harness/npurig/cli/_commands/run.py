"""`npurig run`."""

from __future__ import annotations

import itertools
from pathlib import Path

import click


@click.command()
@click.argument("arguments", nargs=-1, metavar="[SUITE]... [-- PYTEST_ARGS]")
@click.option("--device", default="emulator", show_default=True, metavar="NAME", help="The backend.")
@click.option("--soc", metavar="NAME", help="The chip or family to emulate, or that the card must be.")
@click.option("--seed", type=int, metavar="N", help="The seed of the cases' random inputs.  [default: 0]")
@click.option("--size", type=click.Choice(["default", "nightly"]), help="nightly goes ten times deeper.")
@click.option("--model", multiple=True, metavar="PATH", help="An .om file of your own, as cases.")
@click.option("--kernels", multiple=True, metavar="DIR", help="A folder of your own kernel binaries, as cases.")
@click.option("--profile", multiple=True, metavar="DIR", help="A capture of your own, as cases.")
@click.option("-n", "workers", metavar="N", help="Run in N processes, or `auto` for one per core.")
@click.option("-k", "expression", metavar="EXPR", help="Run only the cases whose names match, as pytest does.")
@click.option("--report", type=click.Path(file_okay=False, path_type=Path), help="Write junit.xml and index.html here.")
def command(
    arguments: tuple[str, ...],
    device: str,
    soc: str | None,
    seed: int | None,
    size: str | None,
    workers: str | None,
    expression: str | None,
    report: Path | None,
    **own_files: tuple[str, ...],
) -> None:
    """Run the suites, and exit as pytest does.

    A SUITE is embedding, kernel_loading, microapi or profiling, a file or case inside one, or a path to your own tests.
    With none, all four run. A run in which every case was skipped fails.
    """
    from npurig.plugin._runner import pytest_arguments, run_pytest
    from npurig.report import write_report

    targets = list(itertools.takewhile(lambda argument: not argument.startswith("-"), arguments))
    options = {
        "--npu-device": device,
        "--npu-soc": soc,
        "--npu-seed": seed,
        "--npu-size": size,
        "--numprocesses": workers,
    }
    words = [*pytest_arguments(targets), "-rfEs"]
    words += [f"{flag}={value}" for flag, value in options.items() if value is not None]
    words += [f"--npu-{name}={path}" for name, paths in own_files.items() for path in paths]
    words += ["-k", expression] if expression else []
    if report is not None:
        report = report.resolve()
        report.mkdir(parents=True, exist_ok=True)
        for name in ("junit.xml", "index.html"):
            (report / name).unlink(missing_ok=True)  # an older run's verdict must not pass for this one's
        words.append(f"--junitxml={report / 'junit.xml'}")
    status = run_pytest([*words, *arguments[len(targets) :]])
    if report is not None and (report / "junit.xml").exists():
        click.echo(f"report: {write_report(report, exit_status=status)}")
    raise SystemExit(status)
