"""What the `prof` commands print, parsed by the standard library."""

import csv
import io
import json
from decimal import Decimal

from click.testing import CliRunner

from npurig.cli import main
from npurig.profiling import to_csv


def csv_rows(profile, table="op_summary"):
    return list(csv.DictReader(io.StringIO(to_csv(profile, table))))


def cells(profile, table, *headings):
    return [tuple(row[heading] for heading in headings) for row in csv_rows(profile, table)]


def prof(*arguments):
    return CliRunner().invoke(main, ["prof", *map(str, arguments)], catch_exceptions=False)


def prof_json(*arguments):
    """The exit status and the document, with exact decimals."""
    result = prof(*arguments)
    return result.exit_code, json.loads(result.stdout, parse_float=Decimal)
