"""The type of every path that a command takes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from npurig.files.paths import user_path


class UserPath(click.Path):
    """Gives a `Path`, with `~` as home also where a shell leaves it alone, as in `--output=~/x`."""

    def __init__(self, *, exists: bool = False, file_okay: bool = True, dir_okay: bool = True) -> None:
        super().__init__(exists=exists, file_okay=file_okay, dir_okay=dir_okay, path_type=Path)

    def convert(self, value: str | os.PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(user_path(value), param, ctx)
