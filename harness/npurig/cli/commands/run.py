"""`npurig run`."""

from __future__ import annotations

import itertools
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from npurig.cli.paths import UserPath
from npurig.config import Profile, load_profile
from npurig.device.chips import find_chip
from npurig.device.errors import InputError
from npurig.report import merge_reports
from npurig.report.folder import reporting, start_report

_PLUGIN_FLAGS = {"capture": "profile", "profile": "config-profile"}
_OWN_OPTIONS = ("arguments", "workers", "hosts", "expression", "report", "keep_going")
_INTERRUPTED = 2  # as pytest has it
_GRACE_SECONDS = 20


class ReportingCommand(click.Command):
    """A mistake in the command line is one more way for a run not to start."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            only_report = click.Command(None, params=[each for each in self.params if each.name == "report"])
            found = only_report.make_context(None, given, resilient_parsing=True, ignore_unknown_options=True)
            with reporting(found.params["report"]) as last_resort:
                last_resort.append(f"it could not run: {error.format_message()}")
            if isinstance(error, click.NoSuchOption) and not error.possibilities:
                raise click.UsageError(f"{error.format_message()} Options for pytest go after `--`.", ctx) from None
            raise


@click.command(cls=ReportingCommand)
@click.argument("arguments", nargs=-1, metavar="[SUITE]... [-- PYTEST_ARGS]")
@click.option("--device", metavar="NAME", help="emulator (the default), cann, simulator, loopback or replay:FILE.")
@click.option("--soc", metavar="NAME", help="The chip or family to emulate, or that the card must be.")
@click.option("--seed", metavar="N", help="The seed of inputs and block order, or `random`.  [default: 0]")
@click.option("--keep-going", is_flag=True, help="List each distinct finding of a launch. It still fails.")
@click.option("--size", type=click.Choice(["default", "nightly"]), help="nightly goes ten times deeper.")
@click.option("-n", "workers", metavar="N", help="Run in N processes, or `auto` for one per core.")
@click.option("--host", "hosts", multiple=True, metavar="SPEC", help="Run on xdist workers, such as 4*ssh=npu1.")
@click.option("-k", "expression", metavar="EXPR", help="Run only the cases whose names match, as pytest does.")
@click.option("--report", type=UserPath(file_okay=False), help="Write junit.xml and index.html here.")
@click.option("--previous", type=UserPath(), metavar="DIR", help="An earlier report. The page says what has changed.")
@click.option("--rerun-limit", type=click.IntRange(0), metavar="N", help="Failures to rerun on a card.  [default: 20]")
@click.option("--record", type=UserPath(), metavar="FILE", help="Keep each test's commands and results, for replay.")
@click.option("--config", type=UserPath(dir_okay=False), help="A rig.yaml. Flags override it.")
@click.option("--profile", metavar="NAME", help="Which profile of the configuration.")
@click.option("--model", multiple=True, type=UserPath(), help="An .om file of your own, as cases.")
@click.option("--kernels", multiple=True, type=UserPath(), metavar="DIR", help="Your own kernel binaries, as cases.")
@click.option("--capture", multiple=True, type=UserPath(), metavar="DIR", help="Your own profiler capture, as cases.")
@click.option("--max-elements", type=click.IntRange(1), metavar="N", help="Skip larger rows of case files.")
@click.option("--compare", metavar="RULE", help="The rule for the float outputs of case files, in place of their own.")
@click.option("--opbase", type=UserPath(file_okay=False), help="A checkout of opbase, for case files' operators.")
@click.option("-I", "include_dir", multiple=True, type=UserPath(file_okay=False), help="More headers for those.")
def command(**options: Any) -> None:
    """Run the suites, and exit as pytest does.

    A SUITE is embedding, kernel_loading, microapi, profiling or contract, a file or case inside one, or a path to your
    own tests or TTK case files. With none, the first four run, or in a replay the recorded cases. A run that checked
    nothing fails.
    """
    report = options["report"] = options["report"] and options["report"].resolve()
    status = _INTERRUPTED
    with suppress(KeyboardInterrupt), reporting(report, options["previous"]) as last_resort:
        status = _run(options | {"previous": None}, last_resort)
        last_resort.append(f"pytest ended with status {status}, and wrote no results")
    if report is not None:
        click.echo(f"report: {report / 'index.html'}")
    raise SystemExit(status)


def _run(options: dict[str, Any], last_resort: list[str]) -> int:
    from npurig.plugin.runner import pytest_arguments, recorded_targets, run_pytest

    profile = _profile(options)
    device = options["device"] or profile.device or "emulator"
    workers, hosts = options["workers"], options["hosts"]
    if workers is not None and hosts:
        raise InputError("-n and --host exclude each other: give a host its number of workers, as in 4*ssh=npu1")
    if workers is None and not hosts:
        workers, hosts = None if profile.workers is None else str(profile.workers), tuple(profile.hosts)
    targets, for_pytest = split_arguments(options["arguments"])
    if targets:
        words = pytest_arguments(targets, workers, hosts)
    elif not profile.suites and (recorded := recorded_targets(device, hosts)):
        words = [*pytest_arguments(recorded, workers, hosts), "--npu-recorded-only"]
    else:
        words = [*pytest_arguments(profile.suites, workers, hosts), "--npu-whole-profile"]
    if options["soc"] is None and len(profile.chips) > 1:
        return _run_each_chip(profile.chips, options)
    words += [f"-k={options['expression']}"] if options["expression"] else []
    return run_pytest([*_plugin_arguments(options | {"device": device}), *words, *for_pytest], last_resort)


def _profile(options: dict[str, Any]) -> Profile:
    if options["config"]:
        return load_profile(options["config"], options["profile"])
    if options["profile"]:
        raise InputError("--profile names a part of the rig.yaml that --config gives. For a capture, use --capture")
    if Path("rig.yaml").is_file():
        click.echo("npurig: the rig.yaml here is not used. To use it, add --config rig.yaml", err=True)
    return Profile()


def split_arguments(arguments: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The suites and paths, and what follows them for pytest."""
    targets = list(itertools.takewhile(lambda argument: not argument.startswith("-"), arguments))
    return targets, list(arguments[len(targets) :])


def command_line(options: dict[str, Any]) -> list[str]:
    """What gives another npurig this run."""
    words = ["run"]
    for option in command.params:
        if isinstance(option, click.Option) and option.is_flag:
            words += [option.opts[0]] if options[str(option.name)] else []
        elif isinstance(option, click.Option):
            for value in _values(options[str(option.name)]):
                words += [option.opts[0], str(value)]
    return [*words, "--", *options["arguments"]]


def _values(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else () if value is None else (value,)


def _plugin_arguments(options: dict[str, Any]) -> list[str]:
    names = [name for name in options if name not in _OWN_OPTIONS]
    flags = {name: _PLUGIN_FLAGS.get(name, name.replace("_", "-")) for name in names}
    words = [f"--npu-{flags[name]}={value}" for name in names for value in _values(options[name])]
    words.append("--npu-cases")
    words += ["--npu-keep-going"] if options["keep_going"] else []
    return words + ([f"--junitxml={options['report'] / 'junit.xml'}"] if options["report"] else [])


def _run_each_chip(chips: list[str], options: dict[str, Any]) -> int:
    """Each in a process of its own, because pytest cannot import the same tests twice."""
    if options["record"]:
        raise InputError("a recording holds one chip, and the profile has several: choose one with --soc")
    report = options["report"]
    folders = {chip: report / find_chip(chip).name for chip in chips} if report else {}
    for folder in folders.values():
        start_report(folder, folder.name)
    try:
        statuses = [_run_child(options | {"soc": chip, "report": folders.get(chip)}) for chip in chips]
    finally:
        if report is not None:
            merge_reports(list(folders.values()), report)
    return next(filter(None, statuses), 0)


def _run_child(options: dict[str, Any]) -> int:
    child = subprocess.Popen([sys.executable, "-m", "npurig", *command_line(options)])
    try:
        return child.wait()
    except KeyboardInterrupt:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)  # for its report
        raise
    finally:
        child.kill()
        child.wait()
