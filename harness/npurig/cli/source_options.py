"""The options of the commands that read kernel source."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from npurig.cli.paths import UserPath

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _macros(context: click.Context, parameter: click.Parameter, written: tuple[str, ...]) -> dict[str, str]:
    return {name.strip(): value if equals else "1" for name, equals, value in (each.partition("=") for each in written)}


def source_options(command: _Command) -> _Command:
    folder = UserPath()
    for option in (
        click.option("--soc", metavar="NAME", help="The chip, such as 910B or Ascend950PR_9599 (the default)."),
        click.option("-I", "include_dirs", metavar="DIR", multiple=True, type=folder, help="A folder of headers."),
        click.option("-D", "defines", metavar="K=V", multiple=True, callback=_macros, help="A macro."),
    ):
        command = option(command)
    return command
