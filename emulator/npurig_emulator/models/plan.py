"""Loading a model: its task list becomes steps over its memory, or a list of what is not modelled."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npurig.device import commands
from npurig.device.chips import Chip
from npurig.device.dtypes import DTYPES, Array
from npurig.device.errors import AclError, NotModelledError
from npurig.kernels import BinaryError, Binding, Model, ModelError, Op, Task, TensorDesc, read_binary, read_model
from npurig.kernels.graph import list_attr
from npurig.kernels.ports import check_no_settings, input_ops
from npurig.kernels.problems import GE_FAILURE, quoted
from npurig_emulator.models.ops import Unsupported, build_body
from npurig_emulator.stand_ins import Output, find_stand_in
from npurig_emulator.streams import Kernel

_CALL = "aclmdlLoadFromMem"
_MOST_AXES = 16
_LABEL = "model ops computed by numpy, not by their machine code"
# The list is in an order that respects every dependency, so tasks that only order others have nothing to do.
_IDLE_TASKS = (
    *("fusion-start", "fusion-end", "end-graph", "event-record", "event-wait", "stream-activate"),
    *("barrier", "cache-maintenance", "profiler-trace"),
)
_CLEARING_OPS = ("MemSet", "AtomicAddrClean")


@dataclass(frozen=True)
class Place:
    """A tensor at `offset` of the model's memory, or one among its weights, which is `constant`."""

    dtype: str
    shape: tuple[int, ...]
    offset: int
    constant: Array | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize


@dataclass(frozen=True)
class Step:
    op: Op
    kernel: Kernel
    inputs: list[Place]
    outputs: list[Place]
    compute: Callable[[list[Array]], Sequence[Array | None]]
    label: str = _LABEL
    atomic: Sequence[int] = ()
    """The outputs that the kernel adds to, which an earlier task must have cleared."""


@dataclass(frozen=True)
class Plan:
    name: str
    memory_size: int
    inputs: list[Place]
    outputs: list[Place]
    steps: list[Step]


def make_plan(command: commands.LoadModel, chip: Chip) -> Plan:
    try:
        model = read_model(command.data, name=command.name)
        model.check_loadable(chip)
        return _Planner(model, command, chip).plan()
    except ModelError as error:
        raise AclError(error.acl_code or GE_FAILURE, _CALL, str(error)) from None


class _Planner:
    def __init__(self, model: Model, command: commands.LoadModel, chip: Chip) -> None:
        self._model, self._name, self._stand_ins, self._chip = model, command.name, command.stand_ins, chip
        size = model.root.attrs.get("memory_size")
        self._memory_size = size if type(size) is int and size > 0 else 0
        self._bindings = {binding.op.id: binding for binding in model.root.bindings}

    def plan(self) -> Plan:
        if self._model.header.dynamic or len(self._model.submodels) > 1:
            raise NotModelledError(f"{self._name} is a dynamic or a flow model, and the emulator runs static ones")
        check_no_settings(self._model.inputs)
        if self._memory_size > self._chip.memory_bytes:
            raise AclError(245000, _CALL, f"{self._name} needs {self._memory_size:,} bytes of memory")
        steps = list(self._steps())
        ops = self._model.root.graphs[0].ops
        try:
            inputs = [self._outputs(op)[0] for op in input_ops(ops)]
            outputs = [place for op in ops if op.type == "NetOutput" for place in self._inputs(op)]
        except Unsupported as reason:
            raise NotModelledError(f"{self._name} has an input or an output that is not modelled: {reason}") from None
        return Plan(self._name, self._memory_size, inputs, outputs, steps)

    def _unsound(self, detail: str) -> AclError:
        """GE may not notice such a fault: it checks where a tensor starts, for example, and not where it ends."""
        return AclError(GE_FAILURE, f"loading {self._name}", detail, own=True)

    def _steps(self) -> Iterator[Step]:
        unsupported: Counter[str] = Counter()
        for index, task in enumerate(self._model.root.tasks):
            if task.kind in _IDLE_TASKS:
                continue
            if task.op_id is None:
                unsupported[f"a {task.kind} task"] += 1
                continue
            if task.op_id not in self._bindings:
                raise self._unsound(f"task {index} runs an op that it does not have")
            binding = self._bindings[task.op_id]
            try:
                yield self._step(task, binding)
            except Unsupported as reason:
                words = binding.op.type + (f" ({reason})" if reason.args else "")
                unsupported[words if words.isprintable() else quoted(words)] += 1
        if unsupported:
            lines = "".join(f"\n  {count} x {words}" for words, count in sorted(unsupported.items()))
            raise NotModelledError(f"{self._name} has ops that the emulator does not model:{lines}")

    def _step(self, task: Task, binding: Binding) -> Step:
        op = binding.op
        if not task.needs_stored_kernel:
            raise Unsupported("on the AI CPU" if task.kind in ("kernel", "aicpu") else f"in a {task.kind} task")
        function = task.function or _only_function(binding)
        kernel = Kernel(function or op.name, op.type, task.blocks)
        if op.type in _CLEARING_OPS or function.startswith(("te_atomicaddrclean", "te_memset")):
            return self._clearing(op, kernel)
        inputs, outputs = self._inputs(op), self._outputs(op)
        stored = [each for slot, each in binding.kernels.items() if not slot.startswith("_atomic")]
        stand_in = find_stand_in(self._stand_ins, [function, *(name for k in stored for name in (k.sha256, k.name))])
        if stand_in is not None:
            wanted = [Output(each.dtype, each.shape) for each in outputs]
            return Step(op, kernel, inputs, outputs, lambda values: stand_in.evaluate(values, wanted), stand_in.label)
        body = build_body(op, function, [each.constant for each in inputs], self._chip)
        if len(inputs) != len(op.input_descs):
            raise Unsupported("an input is left out")
        atomic = list_attr(op.attrs, "atomic_output_index", int) or ()
        return Step(op, kernel, inputs, outputs, lambda values: [body(*values)], atomic=atomic)

    def _clearing(self, op: Op, kernel: Kernel) -> Step:
        """These name their targets as workspaces."""
        if op.type not in _CLEARING_OPS or len(op.workspace_offsets) != len(op.workspace_sizes):
            raise Unsupported("it clears memory that it does not name")
        if any(list_attr(op.attrs, "values_float", float) or ()) or any(list_attr(op.attrs, "values_int", int) or ()):
            raise Unsupported("to a value other than 0")
        areas = zip(op.workspace_sizes, op.workspace_offsets, strict=True)
        targets = [self._place(op, TensorDesc("uint8", (size,)), offset) for size, offset in areas]
        return Step(op, kernel, [], targets, lambda _: [np.zeros(each.shape, np.uint8) for each in targets])

    def _inputs(self, op: Op) -> list[Place]:
        # An optional input that is left out has a descriptor, and no offset.
        connected = [index for index, edge in enumerate(op.inputs[: len(op.input_descs)]) if edge]
        if len(op.input_offsets) != len(connected):
            raise Unsupported("not every input has an offset")
        constant, descs = dict(enumerate(list_attr(op.attrs, "is_input_const", bool) or ())), op.input_descs
        return [
            self._constant(op, descs[index]) if constant.get(index) else self._place(op, descs[index], offset)
            for index, offset in zip(connected, op.input_offsets, strict=True)
        ]

    def _outputs(self, op: Op) -> list[Place]:
        if len(op.output_offsets) != len(op.output_descs):
            raise Unsupported("not every output has an offset")
        return [self._place(op, *pair) for pair in zip(op.output_descs, op.output_offsets, strict=True)]

    def _place(self, op: Op, desc: TensorDesc, offset: int) -> Place:
        place = Place(*_static(desc), offset)
        if offset < 0 or offset + place.nbytes > self._memory_size:
            detail = f"op {quoted(op.name)} has {desc} at {offset}, and the memory ends at {self._memory_size}"
            raise self._unsound(detail)
        return place

    def _constant(self, op: Op, desc: TensorDesc) -> Place:
        place, weights = Place(*_static(desc), desc.data_offset), self._model.root.partition("weights")
        if place.offset < 0 or place.offset + place.nbytes > weights.size:
            detail = f"op {quoted(op.name)} reads {desc} at {place.offset}, and the weights end at {weights.size}"
            raise self._unsound(detail)
        value: Any = np.frombuffer(weights.part(place.offset, place.nbytes).read(), DTYPES[place.dtype])
        return Place(place.dtype, place.shape, place.offset, value.reshape(place.shape))


def _static(desc: TensorDesc) -> tuple[str, tuple[int, ...]]:
    if desc.dtype not in DTYPES or min(desc.shape, default=1) <= 0 or len(desc.shape) > _MOST_AXES:
        raise Unsupported(str(desc))
    return desc.dtype, tuple(desc.shape)


def _only_function(binding: Binding) -> str:
    """The oldest models' tasks do not name their function."""
    kernel = binding.kernels.get("tbeKernel")
    try:
        return next((each.name for each in read_binary(kernel.data.read()).functions), "") if kernel else ""
    except BinaryError:
        return ""
