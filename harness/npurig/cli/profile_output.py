"""What the `prof` commands share: the progress bar, text tables, and where output goes."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from npurig.device.errors import InputError
from npurig.files.paths import atomic_path
from npurig.profiling import Profile, read_profile
from npurig.profiling.export import ROWS_PER_PART
from npurig.profiling.folder import data_size, find_capture

SYNTHETIC = "the emulator wrote this capture, so its times are synthetic"
_LONG_BYTES = 20 * 2**20
_STEPS = 100


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def warn(text: str) -> None:
    click.echo(f"npurig: {printable(text)}", err=True)


@contextmanager
def _bar(label: str, capture: Path) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. It draws only on a terminal, and only for a large capture."""
    if not sys.stderr.isatty() or data_size(capture) < _LONG_BYTES:
        yield lambda share: None
        return
    with click.progressbar(length=_STEPS, label=label, file=sys.stderr) as bar:
        yield lambda share: bar.update(int(share * _STEPS) - bar.pos)
        bar.update(_STEPS - bar.pos)


def read(path: Path, output: Path | None = None) -> Profile:
    capture = find_capture(path)
    if output and output.resolve().is_relative_to(capture.resolve()):
        raise InputError(f"{output} is inside the capture, which is never written to; choose another place")
    with _bar("Reading", capture) as show:
        return read_profile(capture, show)


def deliver(profile: Profile, parts: Iterable[bytes], output: Path | None, passes: int = 1) -> None:
    """Write `parts`, which go over the ops about `passes` times, then name the problems. Lost data exits 1."""
    if output:
        expected = passes * (profile.ops.height // ROWS_PER_PART + 1)
        with _bar("Writing", profile.folder) as show, atomic_path(output) as draft, draft.open("wb") as file:
            for done, part in enumerate(parts, 1):
                file.write(part)
                show(min(1, done / expected))
    else:
        for part in parts:
            click.echo(part, nl=False)
    for problem in profile.problems:
        warn(str(problem))
    if any(problem.hides_ops for problem in profile.problems):
        click.get_current_context().exit(1)


def text_table(words: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns headed `words`, then columns headed `numbers`."""
    # Imported here so that the other formats start sooner.
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        cells = ("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    text = io.StringIO()
    if table.row_count:
        Console(file=text, width=None if sys.stdout.isatty() else 200).print(table)
    return text.getvalue()
