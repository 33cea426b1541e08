"""Launching a planned call as CANN's executor does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from npurig.device import commands
from npurig.device.chips import Chip
from npurig.device.dtypes import DTYPES, Array
from npurig.device.errors import Finding
from npurig.projects.operators.arguments import Argument
from npurig.projects.operators.definition import Port
from npurig.projects.operators.host import Tiling
from npurig.projects.operators.package import call_of
from npurig.projects.operators.plan import Plan
from npurig.runtime.context import cleaning_up
from npurig.runtime.device import Device
from npurig.runtime.handles import Buffer, Tensor, owned_by
from npurig.runtime.kernels import new_workspace
from npurig.toolchain.operator_entry import system_workspace
from npurig.values import array_read

ANY_BYTES = "rtol=0,atol=255"
"""The rule for scratch memory, which may hold floats that differ in their last bits."""
_BLOCK_BYTES = 32
_THREADS_CACHE = 32 << 10
_AFTER_TILING = 4096
"""Unwritten bytes. A card leaves room for the operator's largest struct, which a kernel may copy whole."""
_SHAPE_WORDS = 9
"""For each output whose shape is computed: its rank, and eight sizes."""


def allocated_size(nbytes: int, chip: Chip) -> int:
    """What `aclrtMalloc` gives. Kernels count on it, and copy whole blocks."""
    return max(nbytes + -nbytes % _BLOCK_BYTES, _BLOCK_BYTES) + (0 if chip.arch == 3510 else _BLOCK_BYTES)


class Launch:
    """The device's memory for one call. It is freed when the block ends."""

    def __init__(self, device: Device, plan: Plan, rule: str | None) -> None:
        self._device, self._plan, self._rule = device, plan, rule
        self._temporaries: list[Tensor] = []
        self._operands: dict[int, tuple[commands.Operand, Tensor]] = {}
        self._reached: list[commands.Operand] = []
        self._shapes: Tensor | None = None

    def __enter__(self) -> Launch:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with cleaning_up(after=error):
            for tensor in self._temporaries:
                tensor.free()

    def run(self, module: int, entry: str, tiling: Tiling, packaged: commands.Definition | None) -> None:
        plan, device = self._plan, self._device
        initial = plan.column.initial if tiling.clears_outputs else (None,) * len(plan.column.initial)
        ports = zip(plan.definition.ports, [*plan.inputs, *plan.outputs], initial, strict=True)
        arguments = [self._argument(*each) for each in ports]
        if count := sum(port.shape_is_computed for port in plan.definition.outputs):
            room = self._empty(allocated_size(8 * count * _SHAPE_WORDS, device.chip) // 8, DTYPES["uint64"], "shapes")
            self._shapes = room.buffer.view((count, _SHAPE_WORDS), room.dtype)
            arguments.append(commands.Operand("output_shapes", room.ref, "out", kept=(0,)))
        size = max(tiling.workspace - system_workspace(device.chip), 0)
        self._temporaries.append(workspace := new_workspace(device, size and allocated_size(size, device.chip)))
        arguments.append(commands.Operand("workspace", workspace.ref, "out", ANY_BYTES, kept=(0,)))
        data = self._empty(len(tiling.data) + _AFTER_TILING, DTYPES["uint8"], "tiling")
        device.execute(
            commands.Write(Tensor(data.buffer, (len(tiling.data),), data.dtype).ref, memoryview(tiling.data))
        )
        arguments.append(commands.Operand("tiling", data.ref))
        # A kernel that asks for more leaves threads no cache, so it has none, and the size means nothing.
        asks_for_ub = device.chip.arch == 3510 and tiling.local_memory <= device.chip.ub_bytes - _THREADS_CACHE
        device.execute(
            commands.Launch(
                module,
                entry,
                tiling.blocks,
                tuple(arguments),
                reached=tuple(self._reached),
                dynamic_ub_bytes=tiling.local_memory if asks_for_ub else 0,
                packaged=call_of(packaged, plan, lambda each: self._placed(each)[1]) if packaged else None,
            )
        )
        device.default_stream.synchronize()

    def results(self) -> Any:
        """The inputs that were passed as `InOut`, and then the outputs."""
        plan, outputs = self._plan, {port.name for port in self._plan.definition.outputs}
        inputs = zip(plan.definition.inputs, plan.inputs, strict=True)
        changed = [(port, present) for port, present in inputs if any(each.is_written for each in present)]
        wanted = [each for each in changed if each[0].name not in outputs]
        found: list[Any] = []
        computed = 0
        for port, present in (*wanted, *zip(plan.definition.outputs, plan.outputs, strict=True)):
            shape = self._computed_shape(computed, port, present) if port.shape_is_computed else None
            computed += port.shape_is_computed
            arrays = [self._fetched(each, shape) for each in present]
            found.append(arrays if port.kind == "dynamic" else next(iter(arrays), None))
        return tuple(found) if len(found) > 1 else next(iter(found), None)

    def _computed_shape(self, index: int, port: Port, present: list[Argument]) -> tuple[int, ...] | None:
        if self._shapes is None or not present:
            return None
        words = self._read(self._shapes, "output_shapes")[index]
        shape = tuple(map(int, words[1 : 1 + (int(words[0]) & 0x7F)]))  # the top bit says that sizes have 64 bits
        if math.prod(shape) > math.prod(present[0].shape or ()):
            detail = (
                f"the kernel gives '{port.name}' the shape {list(shape)}, in room for {list(present[0].shape or ())}"
            )
            raise Finding("out-of-bounds", detail)
        return shape

    def _fetched(self, argument: Argument, shape: tuple[int, ...] | None) -> Any:
        tensor = self._placed(argument)[1]
        return self._read(
            tensor if shape is None else tensor.buffer.view(shape, tensor.dtype, tensor.offset), argument.name
        )

    def _read(self, tensor: Tensor, name: str) -> Any:
        read = commands.Read(tensor.ref)
        return array_read(read, self._device.execute(read), name)

    def _argument(
        self, port: Port, present: list[Argument], initial: float | None
    ) -> commands.Operand | commands.Value:
        placed = [self._placed(each) for each in present]
        if initial is not None:
            for _, tensor in placed:
                tensor.write(np.full(tensor.shape, initial).astype(tensor.dtype))
        if not placed:
            return commands.Value(port.name, "uint64", 0)
        if port.kind != "dynamic":
            return placed[0][0]
        self._reached += [operand for operand, _ in placed if operand not in self._reached]
        return commands.Operand(port.name, self._table(port.name, present).ref)

    def _table(self, name: str, members: list[Argument]) -> Tensor:
        """The offset of the addresses; for each tensor its rank, a 1 and its sizes; and the addresses."""
        shapes = [word for each in members for word in (len(each.shape or ()) | 1 << 32, *(each.shape or ()))]
        head: Array = np.array([8 * (1 + len(shapes)), *shapes], np.uint64)
        table = self._empty(head.size + len(members), head.dtype, name)
        table[: head.size].write(head)
        for index, each in enumerate(members, head.size):
            table[index : index + 1].point_to(self._placed(each)[1])
        return table

    def _placed(self, argument: Argument) -> tuple[commands.Operand, Tensor]:
        """The operand takes in the padding, and the tensor does not."""
        if id(argument) not in self._operands:
            (shape, dtype), contents, kept = argument.storage, argument.contents, None
            if isinstance(contents, Tensor):
                whole = tensor = owned_by(self._device, contents, Tensor)
            else:
                kept = (math.prod(shape),)
                count = allocated_size(kept[0] * dtype.itemsize, self._device.chip) // dtype.itemsize
                whole = self._empty(count, dtype, argument.name)
                tensor = Tensor(whole.buffer, shape, dtype)
                if contents is not None:
                    tensor.write(contents)
            access: commands.Access = "in" if not argument.is_written else "out" if contents is None else "inout"
            operand = commands.Operand(argument.name, whole.ref, access, argument.rule or self._rule, kept=kept)
            self._operands[id(argument)] = operand, tensor
        return self._operands[id(argument)]

    def _empty(self, count: int, dtype: np.dtype[Any], label: str) -> Tensor:
        """As `Device.empty`, for a size and a type that need no checking."""
        buffer = Buffer(self._device, self._device.context.next_id("buffer"))
        self._device.execute(commands.Allocate(buffer.id, count * dtype.itemsize, label, False))
        self._temporaries.append(Tensor(buffer, (count,), dtype))
        return self._temporaries[-1]
