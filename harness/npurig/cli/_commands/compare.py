from __future__ import annotations

from pathlib import Path

import click

from npurig.compare import find_mismatch
from npurig.compare._load import load_pair
from npurig.compare._parse import choose_rule


@click.command("compare", short_help="Compare two arrays, and explain how they differ.")
@click.argument("actual", type=click.Path(path_type=Path))
@click.argument("expected", type=click.Path(path_type=Path))
@click.option("--rule", metavar="RULE", help="exact (default), ulp:N, mixed, mere-mare, thousandth or rtol=R,atol=A.")
@click.option("--rtol", type=float, help="Relative tolerance, in place of a rule.")
@click.option("--atol", type=float, help="Absolute tolerance, in place of a rule.")
@click.option("--dtype", metavar="TYPE", help="The type of any file that does not name its own, such as float16.")
@click.option("--expected-dtype", metavar="TYPE", help="The type of EXPECTED, where it differs, such as float64.")
@click.option("--shape", metavar="SHAPE", help="Such as 4096,64 or -1,64, so that wrong rows can be named.")
def command(
    actual: Path,
    expected: Path,
    rule: str | None,
    rtol: float | None,
    atol: float | None,
    dtype: str | None,
    expected_dtype: str | None,
    shape: str | None,
) -> None:
    """Compare the output in ACTUAL with the reference in EXPECTED. Each is a .npy file or raw little-endian data.

    Exits 0 if they agree, 1 if they differ and 2 on unusable input.
    """
    chosen = choose_rule(rule, rtol, atol)
    output, reference = load_pair(actual, expected, dtype, expected_dtype, shape)
    if mismatch := find_mismatch(output, reference, chosen):
        click.echo(str(mismatch))
        raise click.exceptions.Exit(1)
    click.echo(f"{output.dtype.name}{list(output.shape)} agrees under {chosen}")
