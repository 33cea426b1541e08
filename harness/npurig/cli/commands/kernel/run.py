from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import npurig
from npurig.cli.launch_options import announce_auto_sync, launch_options, launching_device
from npurig.cli.paths import UserPath
from npurig.cli.source_options import source_options
from npurig.compare import PartlyWritten
from npurig.device.commands import Acceptance
from npurig.device.dtypes import Array, resolve_dtype
from npurig.device.errors import Finding, InputError, NotModelledError, unknown_name
from npurig.files.arrays import ArrayFile, save_arrays
from npurig.files.paths import check_outputs, user_path
from npurig_emulator.ascendc import read_source, run_kernel

_FORMS = "in:FILE, out:FILE:DTYPE:COUNT, inout:FILE, workspace:BYTES, tiling:NAME=VALUE,... or a number"
_SOURCE_SUFFIXES = (".asc", ".cce", ".cpp", ".cc", ".cxx", ".h", ".hpp")
_FULL_WIDTH = str.maketrans("\uff0c\uff1b\uff1d", ",;=")
_AXIS = r"([0-9]{1,12})(?:\s*\+\s*([0-9]{1,12}))?"
_SHAPE = rf"\s*(?P<shape>{_AXIS}(?:[x,]{_AXIS})*)"


class _Argument(NamedTuple):
    value: Any
    reads: Path | None = None
    writes: Path | None = None


# Unknown options pass, so that a negative number is an argument.
@click.command(
    "run", short_help="Run a kernel or a vector function.", context_settings={"ignore_unknown_options": True}
)
@click.argument("file", type=UserPath())
@click.argument("written", metavar="ARG...", nargs=-1)
@click.option("--entry", metavar="'NAME<ARGS>'", required=True, help="The function, with any template arguments.")
@click.option("--blocks", type=int, default=1, show_default=True, help="How many blocks a kernel runs on.")
@click.option("--threads", type=int, help="How many threads a block has, for a kernel that is SIMT alone.")
@click.option("--dynamic-ub", type=int, default=0, metavar="BYTES", help="The launch's dynamic UB.")
@source_options
@launch_options
@click.option(
    "--device", "backend", default="emulator", show_default=True, help="emulator, cann, simulator or loopback."
)
@click.option(
    "--rule",
    help="How a card's outputs must agree with the emulator's.  [default: exact, unless a call is approximate]",
)
@click.option("--strict", is_flag=True, help="A warning fails the run, as a finding does.")
def command(
    file: Path,
    written: tuple[str, ...],
    entry: str,
    blocks: int,
    threads: int | None,
    dynamic_ub: int,
    defines: dict[str, str],
    include_dirs: tuple[Path, ...],
    soc: str | None,
    auto_sync: bool | None,
    accepted: list[Acceptance],
    keep_going: bool,
    seed: int | None,
    backend: str,
    rule: str | None,
    strict: bool,
) -> None:
    """Run a __global__ kernel or a __simd_vf__ function of FILE, with every check on.

    There is one ARG for each parameter: in:x.npy, out:y.npy:float32:4096 (type and count), inout:z.npy,
    workspace:BYTES, tiling:count=100,gain=0.5 (a struct's fields), or a number.
    A count of 100+28 has 28 elements of padding, which need not be written.
    A file named .bin is raw bytes. Exits 0 if all is well, 1 on a finding and 2 on unusable input.
    """
    arguments = [_argument(each, rule) for each in written]
    outputs = [each.writes for each in arguments if each.writes]
    headers = map(Path, read_source(file, defines, include_dirs).includes)
    _check_outputs(outputs, [file, *headers, *(each.reads for each in arguments if each.reads and not each.writes)])
    with (
        _failing_on_warnings() if strict else nullcontext(),
        launching_device(backend, soc, seed, accepted, keep_going) as device,
    ):
        announce_auto_sync([file], device.chip, auto_sync)
        values = [each.value for each in arguments]
        result = run_kernel(
            device,
            file,
            entry,
            *values,
            blocks=blocks,
            threads=threads,
            dynamic_ub=dynamic_ub,
            defines=defines,
            include_dirs=include_dirs,
            auto_sync=auto_sync,
        )
    arrays = dict(zip(outputs, [result] if len(outputs) == 1 else result or (), strict=True))
    _review(device, arrays, strict)
    click.echo(f"{entry} ran on {backend} ({device.chip.name})")
    save_arrays(arrays)
    for path, array in arrays.items():
        click.echo(f"wrote {path}: {array.dtype.name}{list(array.shape)}")


@contextmanager
def _failing_on_warnings() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", UserWarning)
        yield
    if caught:
        raise _strict_failure(f"{each.filename}:{each.lineno}: {each.message}" for each in caught)


def _strict_failure(reasons: Iterable[str]) -> click.ClickException:
    return click.ClickException("\n".join(["with --strict, a warning fails the run:", *dict.fromkeys(reasons)]))


def _review(device: npurig.Device, arrays: dict[Path, Any], strict: bool) -> None:
    for reason in device.outcome.not_compared:
        if not device.info.runs_machine_code:  # then nothing has computed the outputs
            raise NotModelledError(reason)
        if strict:
            raise _strict_failure([f"not compared with the emulator: {reason}"])
        click.echo(f"warning: not compared with the emulator: {reason}", err=True)
    for path, array in arrays.items():
        if isinstance(array, PartlyWritten):
            advice = "Declare padding with a count such as 100+28, and scratch memory as workspace:BYTES"
            raise Finding("uninitialized", f"{array._gaps(str(path))}. {advice}")


def _is_raw(path: Path) -> bool:
    return path.suffix.lower() == ".bin"


def _argument(written: str, rule: str | None) -> _Argument:
    if written.startswith("--"):
        options = [name for parameter in command.params for name in parameter.opts if name.startswith("--")]
        raise unknown_name("option", written.partition("=")[0], options)
    kind, colon, rest = written.strip().partition(":")
    if not colon:
        return _Argument(_number(written))
    if kind.lower() == "out" and (match := re.fullmatch(rf"(.+):([^:]+):{_SHAPE}", rest)):
        shape, padding = _shape(match["shape"])
        return _Argument(npurig.Out(shape, match[2], rule=rule, padding=padding), writes=user_path(match[1]))
    if kind.lower() == "workspace" and (match := re.fullmatch(r"(?:([^:]+):)?\s*([0-9]{1,12})", rest)):
        return _Argument(npurig.Workspace(int(match[2]), match[1] or "uint8", rule=rule))
    if kind.lower() == "tiling":
        return _Argument(_fields(rest))
    if kind.lower() not in ("in", "inout") or not rest:
        raise InputError(f"{written!r} is not an argument; write {_FORMS}")
    typed = re.fullmatch(r"(.+\.(?:npy|bin)):(\w+)", rest, re.IGNORECASE)
    path = user_path(typed[1] if typed else rest)
    array = _read(path, typed[2] if typed else "uint8" if _is_raw(path) else None)
    return _Argument(array, path) if kind.lower() == "in" else _Argument(npurig.InOut(array, rule=rule), path, path)


def _fields(written: str) -> dict[str, int | float | list[int | float]]:
    fields: dict[str, int | float | list[int | float]] = {}
    plain = re.sub(r"\s*=\s*", "=", written.translate(_FULL_WIDTH))
    for setting in re.findall(r"(?:[\[{][^\[\]{}]*[\]}]|[^\s,;])+", plain):
        name, _, value = setting.partition("=")
        name = "".join(name.split())
        if name in fields:
            raise InputError(f"the tiling's field {name} is given twice")
        try:
            listed = re.fullmatch(r"[\[{](.*)[\]}]", value)
            fields[name] = list(map(_number, listed[1].split(","))) if listed else _number(value)
        except InputError:
            raise InputError(f"{setting!r} is not a field of the tiling; write tiling:count=100,shape[0]=4") from None
    return fields


def _shape(written: str) -> tuple[list[int], list[int]]:
    """The length of each axis, and its padding."""
    axes = re.findall(_AXIS, written)
    return [int(length) for length, _ in axes], [int(padding or 0) for _, padding in axes]


def _read(path: Path, dtype: str | None) -> Array:
    array = ArrayFile(path).read(dtype)
    return np.array(array, resolve_dtype(array.dtype), order="C")


def _number(written: str) -> int | float:
    spelling = written.strip().lower()
    spelling = {"true": "1", "false": "0", "null": "0", "nullptr": "0"}.get(spelling, spelling)
    try:
        if re.fullmatch(r"[-+]?(0x[0-9a-f]{1,16}|[0-9]{1,20})", spelling):
            return int(spelling, 16 if "x" in spelling else 10)
        number = float(re.sub(r"(?<=[\d.])f$", "", spelling))
    except ValueError:
        raise InputError(f"{written!r} is neither an option nor an argument; write {_FORMS}") from None
    if math.isinf(number) and "inf" not in spelling:
        raise InputError(f"{written} is too large for any type")
    return number


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    for path in outputs:
        if not path.parent.is_dir():
            raise InputError(f"{path}: its folder does not exist")
    check_outputs(outputs, inputs)
    for path in outputs:  # an operator's tiling is read from host sources that no kernel includes
        if path.suffix.lower() in _SOURCE_SUFFIXES and path.exists():
            raise InputError(f"{path} is source code, and would be overwritten; name another output")
