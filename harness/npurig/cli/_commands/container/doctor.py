"""`npurig container doctor`."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

from npurig._container._cards import give_cards
from npurig._container._run import run_job
from npurig.cann._install import VISIBLE_DEVICES
from npurig.cli._commands.container._options import JOB_OPTIONS, new_job


@click.command(params=[*JOB_OPTIONS])
def command(**options: Any) -> None:
    """`npurig doctor --device cann`, in the container that a run on the cards would get."""
    job = new_job("nightly", options)
    give_cards(job, os.environ.get(VISIBLE_DEVICES))
    job.command = ["doctor", "--device", "cann"]
    raise SystemExit(run_job(job, sys.stdout.buffer, sys.stderr.buffer))
