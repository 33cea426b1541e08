"""`npurig container run`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from npurig.cann.install import VISIBLE_DEVICES
from npurig.cli.commands.run import ReportingCommand, command_line, split_arguments
from npurig.cli.commands.run import command as plain_run
from npurig.cli.container_options import JOB_OPTIONS, new_job
from npurig.config import Profile, load_profile
from npurig.container.cards import give_cards
from npurig.container.job import Job
from npurig.container.run import run_job
from npurig.device.errors import InputError
from npurig.files.paths import user_path
from npurig.report.folder import reporting


@click.command(cls=ReportingCommand, params=[*plain_run.params, *JOB_OPTIONS])
def command(**options: Any) -> None:
    """`npurig run`, in a container, with the same arguments, report and exit status.

    It runs as you, with no network, and sees the current folder and the paths that its arguments name.
    With the device cann, it also gets the host's cards and driver.
    """
    with reporting(options["report"], options["previous"]) as last_resort:
        status = run_job(plan(options), sys.stdout.buffer, sys.stderr.buffer)
        last_resort.append(f"its container ended with status {status}, and wrote no results")
    raise SystemExit(status)


def plan(options: dict[str, Any]) -> Job:
    profile = load_profile(options["config"], options["profile"]) if options["config"] else Profile()
    device, _, argument = (options["device"] or profile.device or "emulator").partition(":")
    on_card = device.lower() == "cann"
    if options["hosts"] or (profile.hosts and options["workers"] is None):
        raise InputError("a container runs on one host. To spread a run over several, use `npurig run --host`")
    job = new_job("nightly" if on_card else "emulator", options)
    if on_card:
        give_cards(job, os.environ.get(VISIBLE_DEVICES, profile.environment().get(VISIBLE_DEVICES)))

    options = options | _shared_paths(job, options) | {"previous": None}  # the page is written again outside
    if device.lower() == "replay" and argument:
        options["device"] = f"replay:{job.share(user_path(argument))}"
    if on_card and options["report"]:  # or CANN's logs would go with the container
        job.environment.setdefault("ASCEND_PROCESS_LOG_PATH", str(job.folder / options["report"] / "cann-logs"))
    targets, for_pytest = split_arguments(options["arguments"])
    shared = [_shared_target(job, target) for target in targets or profile.suites]
    job.command = command_line(options | {"arguments": [*shared, *for_pytest]})
    return job


def _shared_paths(job: Job, options: dict[str, Any]) -> dict[str, Any]:
    """The options that name paths, as the container must be told them."""
    paths: dict[str, Any] = {}
    if options["report"]:
        paths["report"] = job.share_output(options["report"])
    if options["record"]:
        record = options["record"].resolve() if options["record"].is_symlink() else options["record"]
        paths["record"] = job.share_output(record.parent) / record.name
    for name in ("config", "opbase"):
        if options[name]:
            paths[name] = job.share(options[name])
    for name in ("model", "kernels", "capture", "include_dir"):
        paths[name] = tuple(job.share(path) for path in options[name])
    return paths


def _shared_target(job: Job, target: str) -> str:
    name, separator, case = target.partition("::")
    path = user_path(name)
    if not name or not path.exists():
        return target  # a shipped suite, or a mistake that the run will name
    if path.is_file():
        job.share(path.resolve().parent)  # for its conftest.py and the modules beside it
    shared = job.share(path)
    return target if shared == Path(name) else f"{shared}{separator}{case}"
