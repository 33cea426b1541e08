"""A failure's heat map and source excerpt, from the properties that the plugin wrote."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import Annotated, TypeVar

import msgspec

from npurig.report.junit import Case

_T = TypeVar("_T")


class HeatMap(msgspec.Struct):
    rows: int
    columns: int
    cells: Annotated[list[Annotated[str, msgspec.Meta(pattern=r"^[0-9]+\Z")]], msgspec.Meta(min_length=1)]

    def paths(self) -> dict[int, str]:
        """For each level above 0, an SVG path of its cells."""
        runs = defaultdict(list)
        for y, row in enumerate(self.cells):
            x = 0
            for level, group in itertools.groupby(row):
                width = len(list(group))
                if level != "0":
                    runs[int(level)].append(f"M{x} {y}h{width}v1h-{width}z")
                x += width
        return {level: "".join(parts) for level, parts in runs.items()}


class Excerpt(msgspec.Struct):
    file: str
    line: int
    first: int
    lines: list[str]
    finding: str


def heat_map_of(case: Case) -> HeatMap | None:
    return _decode(case.first("heat_map"), HeatMap)


def excerpt_of(case: Case) -> Excerpt | None:
    return _decode(case.first("source"), Excerpt)


def _decode(text: str, kind: type[_T]) -> _T | None:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return None  # most failures have no figure, and the message stands without one
