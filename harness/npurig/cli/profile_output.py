"""What the `prof` commands share: the progress bar, text tables, and where output goes."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from npurig.device.errors import InputError
from npurig.files.paths import atomic_path
from npurig.profiling import Profile, read_profile
from npurig.profiling.export import ROWS_PER_PART
from npurig.profiling.finding import find_capture, find_ranks
from npurig.profiling.folder import data_size
from npurig.profiling.ranks import labelled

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


def _check_output(capture: Path, output: Path | None) -> None:
    source = next((archive for archive in capture.parents if archive.is_file()), capture)
    if output and output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{output} is inside the capture, which is never written to; choose another place")


def read(path: Path, output: Path | None = None) -> Profile:
    capture = find_capture(path)
    _check_output(capture, output)
    with _bar("Reading", capture) as show:
        return read_profile(capture, show)


def read_ranks(path: Path, output: Path | None = None) -> tuple[dict[str, Profile], list[str]]:
    """The captures at or below `path` by label, and why any others cannot be read. A lone capture's label is empty."""
    captures = find_ranks(path)
    if len(captures) == 1:
        return {"": read(captures[0], output)}, []
    profiles, unread = [], []
    for capture in captures:
        _check_output(capture, output)
        try:
            profiles.append(read(capture))
        except (InputError, OSError) as error:
            unread.append(f"{capture}: not read: {error}")
    if not profiles:
        raise InputError("\n".join(unread))
    return labelled(profiles, path), unread


def name_undecoded(profiles: Iterable[Profile]) -> None:
    if kinds := sorted({kind for profile in profiles for kind in profile.not_decoded}):
        warn(f"not decoded: {', '.join(kinds)}")


def deliver(profiles: Mapping[str, Profile], parts: Iterable[bytes], output: Path | None, passes: int = 1) -> int:
    """Write `parts`, which go over the ops about `passes` times, then name the problems. Returns 1 if data is lost."""
    if output:
        profile = next(iter(profiles.values()))
        expected = passes * (profile.ops.height // ROWS_PER_PART + 1)
        with _bar("Writing", profile.folder) as show, atomic_path(output) as draft, draft.open("wb") as file:
            for done, part in enumerate(parts, 1):
                file.write(part)
                show(min(1, done / expected))
    else:
        for part in parts:
            click.echo(part, nl=False)
    name_undecoded(profiles.values())
    for label, profile in profiles.items():
        for problem in profile.problems:
            warn(f"{label}: {problem}" if label else str(problem))
    return int(any(problem.hides_ops for profile in profiles.values() for problem in profile.problems))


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
        table.add_column(Text(printable(heading)), justify="right", no_wrap=True)
    for row in rows:
        cells = ("" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        table.add_row(*(Text(printable(cell)) for cell in cells))
    text = io.StringIO()
    if table.row_count:
        Console(file=text, width=None if sys.stdout.isatty() else 200).print(table)
    return text.getvalue()
