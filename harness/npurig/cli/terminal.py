"""Names from a file, on a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

_WIDEST_COLUMN = 60


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligned lines. Nothing wraps or is cut, so that a kernel's name can be copied and searched for."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(cell_len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
