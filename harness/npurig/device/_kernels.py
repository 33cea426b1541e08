"""Compiled programs, loaded modules, and the arguments of a launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from npurig.compare import parse_rule
from npurig.device import commands
from npurig.device._handles import Handle, ShapeLike, Stream, Tensor, as_integer
from npurig.device._staging import Staging
from npurig.device.dtypes import resolve_dtype
from npurig.device.errors import InputError


class Out:
    """A kernel argument that is only written: `Out(shape, dtype)` for a new tensor, or `Out(tensor)`."""

    def __init__(self, target: Tensor | ShapeLike, dtype: npt.DTypeLike | None = None, *, rule: str = "exact") -> None:
        if isinstance(target, Tensor) != (dtype is None):
            raise InputError("Out takes either a device tensor, or a shape and a dtype")
        self._target, self._dtype, self._rule = target, dtype, str(parse_rule(rule))

    def _operand(self, staging: Staging, name: str) -> commands.Operand:
        target = self._target
        if not isinstance(target, Tensor):
            assert self._dtype is not None
            target = staging.empty(name, target, self._dtype)
        return staging.operand(name, target, "out", self._rule)


class InOut:
    """A kernel argument that is read and written. A numpy array is uploaded, and is itself left as it was."""

    def __init__(self, target: Tensor | npt.ArrayLike, *, rule: str = "exact") -> None:
        self._target, self._rule = target, str(parse_rule(rule))

    def _operand(self, staging: Staging, name: str) -> commands.Operand:
        return staging.operand(name, self._target, "inout", self._rule)


class Program(Handle):
    """Compiled source. `device.load` makes it launchable."""


class Module(Handle):
    """A program on the device.

    A kernel's arguments are, in order: an array or a `Tensor` that it only reads, an `Out`, an `InOut`, a numpy scalar
    of the parameter's type, or a struct by value (`bytes`, or a scalar of a numpy structured type).
    """

    def launch(self, function: str, *arguments: Any, blocks: int = 1, stream: Stream | None = None) -> Any:
        """Queue the kernel. Returns the `Tensor` that it writes, or a tuple if there are several."""
        stream_id = self.device._stream_id(stream)
        return Staging(self.device).enqueue(
            lambda staging: self._command(staging, function, arguments, blocks, stream_id)
        )

    def run(self, function: str, *arguments: Any, blocks: int = 1) -> Any:
        """Launch the kernel and wait. Returns the array that it wrote, or a tuple if there are several."""
        return Staging(self.device).run(lambda staging: self._command(staging, function, arguments, blocks, 0))

    def unload(self) -> None:
        self.device.execute(commands.Unload(self.id))

    def _command(
        self, staging: Staging, function: str, values: Sequence[Any], blocks: int, stream: int
    ) -> commands.Launch:
        arguments = tuple(_argument(staging, f"arg{index}", value) for index, value in enumerate(values))
        return commands.Launch(self.id, function, as_integer("blocks", blocks), arguments, stream=stream)


def _argument(staging: Staging, name: str, value: Any) -> commands.Operand | commands.Value | commands.RawValue:
    if isinstance(value, Out | InOut):
        return value._operand(staging, name)
    if isinstance(value, np.ndarray | np.void) and value.dtype.names and value.ndim == 0:
        return commands.RawValue(name, value.tobytes())
    if isinstance(value, bytes):
        return commands.RawValue(name, value)
    if isinstance(value, Tensor | np.ndarray):
        return staging.operand(name, value)
    if isinstance(value, np.generic) and value.dtype.kind != "c":
        return commands.Value(name, resolve_dtype(value.dtype).name, value.item())
    raise InputError(
        f"{name} is {value!r}, which has no C type. A card cannot check a kernel's parameters, "
        "so pass a numpy scalar such as np.uint32(8), an array, a Tensor, an Out or an InOut"
    )
