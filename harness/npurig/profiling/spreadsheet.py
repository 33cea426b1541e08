"""A CSV file of Huawei's, as it wrote it or as a spreadsheet saved it again."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from npurig.device.errors import InputError

_TITLE_LINES = 20
_ROWS_PER_PART = 50_000
_ENOUGH_TO_TELL = 6  # rows, all of which end in 0 by chance once in a million tables
_ROUNDED = "a spreadsheet has rounded the start times. Use the file as it was exported"


def _plain(heading: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", heading)).lower()


class Sheet:
    """Text `cells` under our names for the columns. An empty cell, or one of a column that is not there, is null."""

    def __init__(self, path: Path, headings: Mapping[str, Sequence[str]], required: Sequence[str]) -> None:
        self.path = path
        self._headings = headings
        try:
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                skipped, separator, header = self._header(file, required)
                self._places = self._find(header)
                self.other_headings = [each for at, each in enumerate(header) if at not in self._places.values()]
                rows, parts = self._rows(file, separator, skipped, len(header)), []
                schema = {"line": pl.Int64, **dict.fromkeys(self._places, pl.String)}
                while part := list(islice(rows, _ROWS_PER_PART)):
                    parts.append(pl.DataFrame(part, schema, orient="row"))
        except csv.Error as error:
            raise InputError(f"{path} is no table of comma-separated UTF-8 text: {error}") from None
        absent = {name: pl.lit(None, pl.String) for name in headings if name not in self._places}
        self.cells = pl.concat([pl.DataFrame(schema=schema), *parts]).with_columns(**absent)

    def refuse(self, column: str, is_bad: pl.Expr | pl.Series, reason: str) -> None:
        for line, cell in self.cells.filter(is_bad).select("line", column).head(1).iter_rows():
            raise InputError(f"{self.path}, line {line}: {self._headings[column][0]} is {cell or ''!r}: {reason}")

    def whole_numbers(self, column: str) -> pl.Series:
        """Null for Huawei's ways to say that there is none."""
        text = pl.col(column).str.replace(r"[.,]0{1,2}$", "")
        numbers = self.cells.select(text.cast(pl.UInt32, strict=False)).to_series()
        self.refuse(column, numbers.is_null() & ~text.str.to_uppercase().is_in(["N/A", "-1"]), "it is no whole number")
        return numbers

    def nanoseconds(self, column: str) -> pl.Series:
        """From microseconds. The digits are split as text, since a double cannot hold those of a start time."""
        text = self.cells[column]
        # A comma is the decimal mark only if it cannot be one that groups thousands.
        if not text.str.contains(".", literal=True).any() and not text.str.contains(r"^\d{1,3}(,\d{3})*$").all():
            text = text.str.replace(",", ".", literal=True)
        self.refuse(column, text.str.contains(r"^[0-9.,]+[eE]\+?1[0-9]$"), _ROUNDED)
        is_grouped = text.str.contains(r"^[0-9]{1,3}(,[0-9]{3})+\.[0-9]+$")
        text = text.str.replace_all(",", "", literal=True).zip_with(is_grouped, text)
        powers = text.filter(text.str.contains(r"^[0-9](\.[0-9]+)?[eE][-+]?[0-9]{1,2}$")).unique()
        text = text.replace({power: f"{Decimal(power):f}" for power in powers})
        parts = text.str.extract_groups(r"^([0-8]?[0-9]{1,15})(?:\.([0-9]*))?$").struct.unnest()
        whole, fraction = parts.get_columns()
        self.refuse(column, whole.is_null(), "write a number of microseconds, such as 1234.567")
        tenths = fraction.fill_null("").str.pad_end(4, "0").str.head(4).cast(pl.Int64)
        times = whole.cast(pl.Int64) * 1000 + (tenths + 5) // 10
        # A spreadsheet keeps 15 digits, and a time since 1970 has 16 before its point.
        is_cut = (times >= 10**18) & (times % 10_000 == 0)
        if times.len() >= _ENOUGH_TO_TELL and is_cut.all():
            self.refuse(column, is_cut, _ROUNDED)
        return times

    def _find(self, header: Sequence[str]) -> dict[str, int]:
        places = {}
        for name, spellings in self._headings.items():
            found = [at for at, heading in enumerate(header) if _plain(heading) in map(_plain, spellings)]
            if len(found) > 1:
                raise InputError(f"{self.path} has {len(found)} columns headed {spellings[0]}")
            if found:
                places[name] = found[0]
        return places

    def _header(self, file: IO[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
        """The line number, separator and cells of the first line that has the `required` headings."""
        for number, line in enumerate(islice(file, _TITLE_LINES), 1):
            for separator in ",;\t|":
                header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                if self._find(header).keys() >= set(required):
                    return number, separator, header
        wanted = ", ".join(self._headings[name][0] for name in required)
        raise InputError(f"{self.path} has no line with the headings {wanted}. It must be a table of ops, as UTF-8 CSV")

    def _rows(self, file: IO[str], separator: str, skipped: int, width: int) -> Iterator[list[int | str | None]]:
        last = ""
        reader = csv.reader(((last := text) for text in file), delimiter=separator, skipinitialspace=True)
        places = list(self._places.values())
        for row in reader:
            if not any(map(str.strip, row)):
                continue
            line = skipped + reader.line_num
            if len(row) <= max(places) or any(map(str.strip, row[width:])):
                raise InputError(f"{self.path}, line {line} has {len(row)} cell(s) under {width} headings")
            if len(row) < width and not last.endswith(("\n", "\r")):
                raise InputError(f"{self.path} is cut short in line {line}, so it may lack later rows too")
            yield [line, *(row[at].strip() or None for at in places)]
