"""`npurig container doctor`."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

from npurig.cann.install import VISIBLE_DEVICES
from npurig.cli.container_options import JOB_OPTIONS, new_job
from npurig.container.cards import give_cards
from npurig.container.run import run_job


@click.command(params=[*JOB_OPTIONS])
def command(**options: Any) -> None:
    """`npurig doctor --device cann`, in the container that a run on the cards would get."""
    job = new_job("nightly", options)
    give_cards(job, os.environ.get(VISIBLE_DEVICES))
    job.command = ["doctor", "--device", "cann"]
    raise SystemExit(run_job(job, sys.stdout.buffer, sys.stderr.buffer))
