"""`npurig compare`."""

from __future__ import annotations

import re
from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.compare import find_mismatch
from npurig.compare.parse import choose_rule
from npurig.device.dtypes import Array
from npurig.device.errors import InputError
from npurig.files.arrays import ArrayFile


@click.command("compare", short_help="Compare two arrays, and explain how they differ.")
@click.argument("actual", type=UserPath())
@click.argument("expected", type=UserPath())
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
    output, reference = _read_pair(ArrayFile(actual), ArrayFile(expected), dtype, expected_dtype, shape)
    if mismatch := find_mismatch(output, reference, chosen):
        click.echo(str(mismatch))
        raise click.exceptions.Exit(1)
    click.echo(f"{output.dtype.name}{list(output.shape)} agrees under {chosen}")


def _read_pair(
    actual: ArrayFile, expected: ArrayFile, dtype: str | None, expected_dtype: str | None, shape: str | None
) -> tuple[Array, Array]:
    """`dtype` serves whichever file does not name its type, and a raw file takes the other's shape."""
    # An option that no file needs is still a claim about one, and is checked rather than ignored.
    serves_expected = expected_dtype is None and not expected.names_its_type
    output = actual.read(None if serves_expected and actual.names_its_type else dtype)
    reference = expected.read(dtype if serves_expected else expected_dtype)
    if shape is not None:
        return _reshape(actual.path, output, shape), _reshape(expected.path, reference, shape)
    if output.size == reference.size and (actual.is_raw or expected.is_raw):
        known = reference.shape if actual.is_raw else output.shape
        return output.reshape(known), reference.reshape(known)
    return output, reference


def _reshape(path: Path, array: Array, shape: str) -> Array:
    sizes = re.split(r"\s*[,x*]\s*|\s+", shape.lower().strip().strip("()[]").strip(", "))
    if not all(re.fullmatch(r"[0-9]{1,18}|-1", size) for size in sizes):
        raise InputError(f"shape {shape!r}: write whole numbers, as in 4096,64 or -1,64")
    try:
        return array.reshape([int(size) for size in sizes])
    except ValueError:
        raise InputError(f"{path}: its {array.size:,} {array.dtype.name} elements do not make shape {shape}") from None
