"""Compiled programs, loaded modules, and the arguments of a launch."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from npurig.compare import PartlyWritten
from npurig.compare.parse import rule_text
from npurig.device import commands
from npurig.device.dtypes import DTYPES, as_numpy, is_torch_tensor, resolve_dtype
from npurig.device.errors import InputError
from npurig.runtime.handles import (
    Buffer,
    Handle,
    Owner,
    ShapeLike,
    Stream,
    Tensor,
    as_integer,
    as_shape,
    id_of_stream,
    owned_by,
)
from npurig.runtime.staging import Staging
from npurig.toolchain.operator_entry import system_workspace

Sizes = int | Sequence[int]


class Out:
    """A kernel argument that is only written: `Out(shape, dtype)` for a new tensor, or `Out(tensor)`.

    :param padding: elements that follow the last axis, or each axis, of a new tensor. The kernel may write them or
        not, and `run` leaves them out of its result.
    """

    def __init__(
        self,
        target: Tensor | ShapeLike,
        dtype: npt.DTypeLike | None = None,
        *,
        rule: str | None = None,
        padding: ShapeLike = (),
    ) -> None:
        if isinstance(target, Tensor) != (dtype is None):
            raise InputError("Out takes either a device tensor, or a shape and a dtype")
        self._rule, self._tensor = rule_text(rule), target if isinstance(target, Tensor) else None
        if isinstance(target, Tensor):
            self._kept, self._dtype = target.shape, target.dtype
        else:
            assert dtype is not None
            self._kept, self._dtype = as_shape(target), resolve_dtype(dtype)
        extra = as_shape(padding)
        if extra and self._tensor:
            raise InputError("padding is for a new tensor. Of one of your own, read the rows that you want")
        if len(extra) not in (0, len(self._kept)) and (np.ndim(padding) or not self._kept):
            raise InputError(f"the padding {padding!r} is not one number, or one for each axis of {list(self._kept)}")
        extra = (0,) * (len(self._kept) - len(extra)) + extra
        self._shape = tuple(map(operator.add, self._kept, extra))

    def _operand(self, staging: Staging, name: str) -> commands.Operand:
        tensor = self._tensor or staging.empty(name, self._shape, self._dtype)
        if self._shape != self._kept:
            return staging.padded(name, tensor, self._kept, self._rule)
        return staging.operand(name, tensor, "out", self._rule)


class Workspace(Out):
    """Scratch memory for a kernel: `Workspace(nbytes)` or `Workspace(shape, dtype)`. It is not among the results.

    Lockstep compares what the kernel leaves there under `rule`.
    """

    def __init__(self, shape: ShapeLike, dtype: npt.DTypeLike = "uint8", *, rule: str | None = None) -> None:
        super().__init__(shape, dtype, rule=rule)

    def _operand(self, staging: Staging, name: str) -> commands.Operand:
        tensor = self._tensor or staging.empty(name, self._shape, self._dtype)
        return commands.Operand(name, tensor.ref, "out", self._rule)


def new_workspace(device: Owner, nbytes: int) -> Tensor:
    """The user's part of an operator's workspace. On a card, the system's part lies before it."""
    buffer = Buffer(device, device.context.next_id("buffer"))
    device.execute(commands.Allocate(buffer.id, max(nbytes, 1), "workspace", False, system_workspace(device.chip)))
    return Tensor(buffer, (nbytes,), DTYPES["uint8"])


class InOut:
    """A kernel argument that is read and written. A numpy array is uploaded, and is itself left as it was."""

    def __init__(self, target: Tensor | npt.ArrayLike, *, rule: str | None = None) -> None:
        self._target, self._rule = as_numpy(target) if is_torch_tensor(target) else target, rule_text(rule)

    def _operand(self, staging: Staging, name: str) -> commands.Operand:
        return staging.operand(name, self._target, "inout", self._rule)


class Program(Handle):
    """Compiled source. `device.load` makes it launchable."""

    def binary(self) -> bytes:
        """What the compiler made of it, to put in a kernel store. `load_binary` on this device takes it back."""
        data = bytes(self.device.execute(commands.ReadBinary(self.id)))
        self.device.context.programs_by_binary[data] = self.id
        return data


@dataclass(frozen=True)
class Function:
    """A kernel that `Module.function` has found. `launch` and `run` are the module's, without the name."""

    module: Module
    name: str | int

    def launch(
        self,
        *arguments: Any,
        blocks: Sizes = 1,
        threads: Sizes | None = None,
        dynamic_ub: int = 0,
        stream: Stream | None = None,
    ) -> Any:
        return self.module.launch(
            self.name, *arguments, blocks=blocks, threads=threads, dynamic_ub=dynamic_ub, stream=stream
        )

    def run(self, *arguments: Any, blocks: Sizes = 1, threads: Sizes | None = None, dynamic_ub: int = 0) -> Any:
        return self.module.run(self.name, *arguments, blocks=blocks, threads=threads, dynamic_ub=dynamic_ub)


class Module(Handle):
    """A program or a binary on the device. A function is given by its name or its tiling key.

    A kernel's arguments are, in order: an array or a `Tensor` that it only reads, an `Out`, an `InOut`, a
    `Workspace`, a numpy scalar of the parameter's type, a struct by value (`bytes`, or a scalar of a numpy structured
    type), or None for a null pointer.

    A kernel that is SIMT alone is also given `threads`. That and `blocks` may then be (x, y, z).
    `dynamic_ub` is in bytes.
    """

    def function(self, function: str | int) -> Function:
        """Fails with 107000 if the module has no such function."""
        self.device.execute(commands.FindFunction(self.id, _name_or_key(function)))
        return Function(self, function)

    def launch(
        self,
        function: str | int,
        *arguments: Any,
        blocks: Sizes = 1,
        threads: Sizes | None = None,
        dynamic_ub: int = 0,
        stream: Stream | None = None,
    ) -> Any:
        """Queue the kernel. Returns the `Tensor` that it writes, or a tuple if there are several."""
        stream_id, shape = id_of_stream(self.device, stream), launch_shape(blocks, threads, dynamic_ub)
        return Staging(self.device).enqueue(
            lambda staging: self._command(staging, function, arguments, shape, stream_id)
        )

    def run(
        self, function: str | int, *arguments: Any, blocks: Sizes = 1, threads: Sizes | None = None, dynamic_ub: int = 0
    ) -> Any:
        """Launch the kernel and wait. Returns the array that it wrote, or a tuple if there are several."""
        shape = launch_shape(blocks, threads, dynamic_ub)
        return Staging(self.device).run(lambda staging: self._command(staging, function, arguments, shape, 0))

    def unload(self) -> None:
        self.device.execute(commands.Unload(self.id))

    def _command(
        self, staging: Staging, function: str | int, values: Sequence[Any], shape: dict[str, Any], stream: int
    ) -> commands.Launch:
        arguments = tuple(_argument(staging, f"arg{index}", value) for index, value in enumerate(values))
        return commands.Launch(self.id, _name_or_key(function), arguments=arguments, stream=stream, **shape)


def launch_shape(blocks: Sizes, threads: Sizes | None, dynamic_ub: int) -> dict[str, Any]:
    """The fields of a `Launch` that stand in `<<< >>>`."""
    dynamic_ub_bytes = as_integer("dynamic_ub", dynamic_ub)
    if not 0 <= dynamic_ub_bytes < 2**32:
        raise InputError(f"dynamic_ub is a number of bytes, not {dynamic_ub_bytes}")
    if threads is None:
        if isinstance(blocks, Sequence) and not isinstance(blocks, str):
            raise InputError(f"blocks={blocks!r} is a grid, which only a launch with threads has")
        return {"blocks": as_integer("blocks", blocks), "dynamic_ub_bytes": dynamic_ub_bytes}
    grid, shape = _dim3("blocks", blocks), _dim3("threads", threads)
    return {"blocks": math.prod(grid), "grid": grid, "threads": shape, "dynamic_ub_bytes": dynamic_ub_bytes}


def _dim3(name: str, sizes: Sizes) -> tuple[int, ...]:
    given = [as_integer(name, each) for each in (sizes if isinstance(sizes, Sequence) else [sizes])]
    if not 1 <= len(given) <= 3 or not all(0 < each < 2**32 for each in given):
        raise InputError(f"{name} is one to three sizes above 0, not {sizes!r}")
    return (*given, 1, 1)[:3]


def load_program(device: Owner, program: Program) -> Module:
    module = Module(device, device.context.next_id("module"))
    device.execute(commands.Load(module.id, owned_by(device, program, Program).id))
    return module


def _name_or_key(function: str | int) -> str | int:
    if isinstance(function, str):
        return function
    key = as_integer("a tiling key", function)
    if not 0 <= key < 2**64:
        raise InputError(f"a tiling key is an unsigned 64-bit number, not {key}")
    return key


def _argument(staging: Staging, name: str, value: Any) -> commands.Operand | commands.Value | commands.RawValue:
    if isinstance(value, Out | InOut):
        return value._operand(staging, name)
    if isinstance(value, np.ndarray | np.void) and value.dtype.names and value.ndim == 0:
        return commands.RawValue(name, value.tobytes())
    if value is None:
        return commands.Value(name, "uint64", 0)
    if isinstance(value, bytes):
        return commands.RawValue(name, value)
    if isinstance(value, Tensor | np.ndarray | PartlyWritten) or is_torch_tensor(value):
        return staging.operand(name, value)
    if isinstance(value, np.generic) and value.dtype.kind != "c":
        return commands.Value(name, resolve_dtype(value.dtype).name, value.item())
    raise InputError(
        f"{name} is {value!r}, which has no C type. A card cannot check a kernel's parameters, "
        "so pass a numpy scalar such as np.uint32(8), an array, a Tensor, an Out or an InOut"
    )
