from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import npurig
from npurig._array_files import ArrayFile
from npurig._files import atomic_path
from npurig.cli._commands.kernel._options import source_options
from npurig.device.commands import Read
from npurig.device.dtypes import Array, resolve_dtype
from npurig.device.errors import Finding, InputError, NotModelledError, unknown_name
from npurig_emulator.ascendc import run_kernel

_FORMS = "in:FILE, out:FILE:DTYPE:COUNT, inout:FILE or a number"


class _Blank(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class _Argument(NamedTuple):
    value: Any
    reads: Path | None = None
    writes: Path | None = None


# Unknown options pass, so that a negative number is an argument.
@click.command(
    "run", short_help="Run a kernel or a vector function.", context_settings={"ignore_unknown_options": True}
)
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("written", metavar="ARG...", nargs=-1)
@click.option("--entry", metavar="'NAME<ARGS>'", required=True, help="The function, with any template arguments.")
@click.option("--blocks", type=int, default=1, show_default=True, help="How many blocks a kernel runs on.")
@source_options
@click.option("--device", "backend", default="emulator", show_default=True, help="emulator, cann or loopback.")
@click.option("--rule", default="exact", show_default=True, help="How a card's outputs must agree with the emulator's.")
@click.option("--strict", is_flag=True, help="An out: array that is not written whole is a finding, not a warning.")
def command(
    file: Path,
    written: tuple[str, ...],
    entry: str,
    blocks: int,
    defines: dict[str, str],
    include_dirs: tuple[Path, ...],
    soc: str | None,
    backend: str,
    rule: str,
    strict: bool,
) -> None:
    """Run a __global__ kernel or a __simd_vf__ function of FILE, with every check on.

    There is one ARG for each parameter: in:x.npy, out:y.npy:float32:4096 (type and count), inout:z.npy, or a number.
    A file named .bin is raw bytes. Exits 0 if all is well, 1 on a finding and 2 on unusable input.
    """
    arguments = [_argument(each, rule) for each in written]
    outputs = [each.writes for each in arguments if each.writes]
    _check_outputs(outputs, [file, *(each.reads for each in arguments if each.reads and not each.writes)])
    with npurig.open_device(backend, soc=soc) as device:
        blanks = {each.writes: device.empty(*each.value) for each in arguments if isinstance(each.value, _Blank)}
        values = [
            npurig.Out(blanks[each.writes], rule=rule) if each.writes in blanks else each.value for each in arguments
        ]
        result = run_kernel(device, file, entry, *values, blocks=blocks, defines=defines, include_dirs=include_dirs)
        gaps = [_unwritten(path, tensor) for path, tensor in blanks.items()]
    _review(device, list(filter(None, gaps)), strict)
    click.echo(f"{entry} ran on {backend} ({device.chip.name})")
    for path, array in zip(outputs, [result] if len(outputs) == 1 else result or (), strict=True):
        with atomic_path(path) as temporary, temporary.open("wb") as stream:
            if _is_raw(path):
                stream.write(array.tobytes())
            else:
                np.save(stream, array)
        click.echo(f"wrote {path}: {array.dtype.name}{list(array.shape)}")


def _review(device: npurig.Device, gaps: list[str], strict: bool) -> None:
    for reason in device.outcome.not_compared:
        if not device.info.hardware:  # then nothing has computed the outputs
            raise NotModelledError(reason)
        click.echo(f"warning: not compared with the emulator: {reason}", err=True)
    for gap in gaps:
        if strict:  # otherwise it may be a workspace, or an array padded to whole blocks
            raise Finding("uninitialized", gap)
        click.echo(f"warning: {gap}", err=True)


def _unwritten(path: Path | None, tensor: npurig.Tensor) -> str:
    defined, width = tensor.device.execute(Read(tensor.ref)).comparable, tensor.dtype.itemsize
    if defined is None or (written := np.frombuffer(defined, np.bool_).reshape(-1, width).all(axis=1)).all():
        return ""
    count = f"{written.size - written.sum()} of the {written.size} elements of {path}"
    return f"{count} were never written, the first at index {written.argmin()}"


def _is_raw(path: Path) -> bool:
    return path.suffix.lower() == ".bin"


def _argument(written: str, rule: str) -> _Argument:
    if written.startswith("--"):
        options = [name for parameter in command.params for name in parameter.opts if name.startswith("--")]
        raise unknown_name("option", written.partition("=")[0], options)
    kind, colon, rest = written.strip().partition(":")
    if not colon:
        return _Argument(_number(written))
    if kind.lower() == "out" and (match := re.fullmatch(r"(.+):([^:]+):\s*([0-9]{1,12}(?:[x,][0-9]{1,12})*)", rest)):
        shape = tuple(map(int, re.split("[x,]", match[3])))
        return _Argument(_Blank(shape, resolve_dtype(match[2])), writes=Path(match[1]).expanduser())
    if kind.lower() not in ("in", "inout") or not rest:
        raise InputError(f"{written!r} is not an argument; write {_FORMS}")
    typed = re.fullmatch(r"(.+\.(?:npy|bin)):(\w+)", rest, re.IGNORECASE)
    path = Path(typed[1] if typed else rest).expanduser()
    array = _read(path, typed[2] if typed else "uint8" if _is_raw(path) else None)
    return _Argument(array, path) if kind.lower() == "in" else _Argument(npurig.InOut(array, rule=rule), path, path)


def _read(path: Path, dtype: str | None) -> Array:
    array = ArrayFile(path).read(dtype)
    return np.array(array, resolve_dtype(array.dtype), order="C", ndmin=1)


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
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise InputError(f"{path} is an output and also another argument; use inout: to change a file")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path}: {'is a folder' if path.is_dir() else 'its folder does not exist'}")
        taken.add(path.resolve())
