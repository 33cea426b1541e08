"""The options that the container commands share."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import click

from npurig.container.engine import default_tag
from npurig.container.job import Job
from npurig.device.errors import InputError
from npurig.files.paths import user_path

JOB_OPTIONS = [
    click.Option(["--image"], metavar="NAME", help="[default: npurig:nightly for a card, else npurig:emulator]"),
    click.Option(["--mount"], multiple=True, metavar="PATH", help="A further folder or file, read-only, or a device."),
    click.Option(["-e", "--env"], multiple=True, metavar="NAME[=VALUE]", help="A further variable."),
    click.Option(["--network"], default="none", show_default=True, metavar="NAME", help="Such as host or bridge."),
]


def new_job(kind: str, options: dict[str, Any]) -> Job:
    job = Job(options["image"] or default_tag(kind), options["network"])
    job.share(job.folder, writable=True)
    job.inherit_variables()
    job.environment |= assignments(options["env"])
    for path in options["mount"]:
        job.share(user_path(path))
    return job


def assignments(words: Iterable[str]) -> dict[str, str]:
    """As in Docker, a name alone takes its value from the environment."""
    found = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not name or (not equals and name not in os.environ):
            raise InputError(f"{word!r} is neither NAME=VALUE nor the name of a variable that is set")
        found[name] = value if equals else os.environ[name]
    return found
