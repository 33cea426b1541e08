"""`npurig run`."""

from __future__ import annotations

import itertools
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from npurig._config import Profile, load_profile
from npurig.device.chips import find_chip
from npurig.device.errors import InputError

_PLUGIN_FLAGS = {"capture": "profile", "profile": "config-profile"}


@click.command()
@click.argument("arguments", nargs=-1, metavar="[SUITE]... [-- PYTEST_ARGS]")
@click.option("--device", metavar="NAME", help="emulator (the default), cann, loopback or replay:FILE.")
@click.option("--soc", metavar="NAME", help="The chip or family to emulate, or that the card must be.")
@click.option("--seed", type=int, metavar="N", help="The seed of the cases' random inputs.  [default: 0]")
@click.option("--size", type=click.Choice(["default", "nightly"]), help="nightly goes ten times deeper.")
@click.option("-n", "workers", metavar="N", help="Run in N processes, or `auto` for one per core.")
@click.option("--host", "hosts", multiple=True, metavar="SPEC", help="Run on xdist workers, such as 4*ssh=npu1.")
@click.option("-k", "expression", metavar="EXPR", help="Run only the cases whose names match, as pytest does.")
@click.option("--report", type=click.Path(file_okay=False, path_type=Path), help="Write junit.xml and index.html here.")
@click.option("--record", metavar="FILE", help="Keep each test's commands and results, for replay.")
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="A rig.yaml. Flags override it.")
@click.option("--profile", metavar="NAME", help="Which profile of the configuration.")
@click.option("--model", multiple=True, metavar="PATH", help="An .om file of your own, as cases.")
@click.option("--kernels", multiple=True, metavar="DIR", help="A folder of your own kernel binaries, as cases.")
@click.option("--capture", multiple=True, metavar="DIR", help="A profiler capture of your own, as cases.")
def command(
    arguments: tuple[str, ...],
    workers: str | None,
    hosts: tuple[str, ...],
    expression: str | None,
    report: Path | None,
    **flags: Any,
) -> None:
    """Run the suites, and exit as pytest does.

    A SUITE is embedding, kernel_loading, microapi or profiling, a file or case inside one, or a path to your own tests.
    With none, all four run. A run in which every case was skipped fails.
    """
    from npurig.plugin._runner import pytest_arguments, run_pytest

    profile = load_profile(flags["config"], flags["profile"]) if flags["config"] else Profile()
    if not flags["config"]:
        if flags["profile"]:
            raise InputError("--profile names a part of the rig.yaml that --config gives. For a capture, use --capture")
        if Path("rig.yaml").is_file():
            click.echo("npurig: the rig.yaml here is not used. To use it, add --config rig.yaml", err=True)
        flags["device"] = flags["device"] or "emulator"
    if workers is not None and hosts:
        raise InputError("-n and --host exclude each other: give a host its number of workers, as in 4*ssh=npu1")
    if workers is None and not hosts:
        workers, hosts = None if profile.workers is None else str(profile.workers), tuple(profile.hosts)
    targets, for_pytest = split_arguments(arguments)
    words = pytest_arguments(targets or profile.suites, workers, hosts)
    words += [*([f"-k={expression}"] if expression else []), *for_pytest]
    if report is not None:
        report = report.resolve()
        _clear(report)
    if flags["soc"] is None and len(profile.chips) > 1:
        raise SystemExit(_run_each_chip(profile.chips, words, flags, report))
    status = run_pytest([*_plugin_arguments(flags, report), *words])
    _write_page(report)
    raise SystemExit(status)


def split_arguments(arguments: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The suites and paths, and what follows them for pytest."""
    targets = list(itertools.takewhile(lambda argument: not argument.startswith("-"), arguments))
    return targets, list(arguments[len(targets) :])


def _plugin_arguments(flags: dict[str, Any], report: Path | None) -> list[str]:
    given = [(name, each) for name, value in flags.items() for each in (value if isinstance(value, tuple) else [value])]
    words = [f"--npu-{_PLUGIN_FLAGS.get(name, name)}={value}" for name, value in given if value is not None]
    return words + ([f"--junitxml={report / 'junit.xml'}"] if report else [])


def _run_each_chip(chips: list[str], words: list[str], flags: dict[str, Any], report: Path | None) -> int:
    from npurig.report import merge_reports

    if flags["record"]:
        raise InputError("a recording holds one chip, and the profile has several: choose one with --soc")
    statuses, folders = [], []
    for chip in chips:
        folder = report / find_chip(chip).name if report else None
        if folder is not None:
            _clear(folder)
        # In a process of its own, because pytest cannot import the same tests twice.
        arguments = [*_plugin_arguments({**flags, "soc": chip}, folder), *words]
        statuses.append(subprocess.run([sys.executable, "-m", "pytest", *arguments], check=False).returncode)
        if folder is not None and _write_page(folder):
            folders.append(folder)
    if report is not None and len(folders) == len(chips):
        click.echo(f"report: {merge_reports(folders, report)}")
    return next(filter(None, statuses), 0)


def _clear(report: Path) -> None:
    report.mkdir(parents=True, exist_ok=True)
    for name in ("junit.xml", "index.html"):
        (report / name).unlink(missing_ok=True)  # an older run's verdict must not pass for this one's


def _write_page(report: Path | None) -> bool:
    if report is None or not (report / "junit.xml").exists():
        return False
    from npurig.report import write_report

    click.echo(f"report: {write_report(report)}")
    return True
