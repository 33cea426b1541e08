"""A model file. Opening one reads the header and the tables; each partition is read when it is first needed."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from npurig.device.chips import Chip, instruction_set
from npurig.device.errors import AclError, InputError, unknown_name
from npurig.files.paths import user_path
from npurig.kernels import checks
from npurig.kernels.binding import Binding, bind
from npurig.kernels.blob import Blob, file_blob, memory_blob
from npurig.kernels.compression import AttrError, expander_for
from npurig.kernels.container import Partition, read_header, read_tables, table_problems
from npurig.kernels.decode import decode_attrs, decode_graph
from npurig.kernels.flow import embedded_model
from npurig.kernels.graph import Attrs, Graph, Op, Tensor, text_attr
from npurig.kernels.ports import IoDescription, Port, graph_io, io_problems, read_io_description
from npurig.kernels.problems import BAD_CONTAINER, GE_FAILURE, ModelError, Problem, quoted
from npurig.kernels.schema import parse_message
from npurig.kernels.store import KernelStore, read_store
from npurig.kernels.tasks import Task, read_tasks

PARTITIONED = "_dynamic_shape_partitioned"
_MAX_FLOW_DEPTH = 4
_FATAL = {"graph-only": BAD_CONTAINER, "missing-kernel": GE_FAILURE, "damaged-kernel": GE_FAILURE}


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Decoding makes many objects and no garbage, and each collection would scan them all again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Submodel:
    """Graphs with their own tasks, kernels and weights. A static model has one; a dynamic model, one per part."""

    def __init__(self, partitions: Sequence[Partition], root: Submodel | None, *, dynamic: bool) -> None:
        self.partitions = tuple(partitions)
        self._root = root
        self._dynamic = dynamic

    def partition(self, kind: str) -> Blob:
        """The first partition of this kind, which is the one that GE uses. It is empty if there is none."""
        matches = (partition.data for partition in self.partitions if partition.kind == kind)
        return next(matches, self.partitions[0].data.part(0, 0))

    @cached_property
    def _message(self) -> Any:
        data = self.partition("graph")
        message = parse_message("Model", data, "graph", GE_FAILURE)
        if not message.graphs:
            raise ModelError(data.origin, f"the submodel at byte {data.offset} holds no graph", GE_FAILURE)
        return message

    @contextmanager
    def _reading_attrs(self) -> Iterator[None]:
        try:
            yield
        except AttrError as error:
            data = self.partition("graph")
            raise ModelError(data.origin, f"in the graph at byte {data.offset}, {error}", GE_FAILURE) from None

    @property
    def name(self) -> str:
        return str(self._message.name)

    @cached_property
    def attrs(self) -> Attrs:
        with self._reading_attrs():
            return decode_attrs(self._message.attrs)

    @cached_property
    def graphs(self) -> tuple[Graph, ...]:
        """The root graph and then its subgraphs, with compressed attributes expanded."""
        with self._reading_attrs(), _collector_paused():
            lender = self._root if self._root and self._root.graphs[0].attrs.get(PARTITIONED) is True else None
            expander = (expander_for(lender.attrs) if lender else None) or expander_for(self.attrs)
            return tuple(decode_graph(graph, expander) for graph in self._message.graphs)

    @cached_property
    def ops(self) -> tuple[Op, ...]:
        return tuple(op for graph in self.graphs for op in graph.ops)

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        return read_tasks(self.partition("tasks"))

    @cached_property
    def kernels(self) -> KernelStore:
        return read_store(self.partition("kernels"))

    @cached_property
    def bindings(self) -> tuple[Binding, ...]:
        """One for each of `ops`. A dynamic model repeats ops in parts that do not run them, and those stay unbound."""
        launched = {task.op_id for task in self.tasks if task.kind != "aicpu"} if self._dynamic else None
        return tuple(
            bind(op, self.kernels) if launched is None or op.id in launched else Binding(op, (), {}) for op in self.ops
        )

    def weight(self, op: Op) -> Blob:
        """The bytes of a constant, in the device's layout."""
        value, weights = op.attrs.get("value"), self.partition("weights")
        if not isinstance(value, Tensor):
            raise InputError(f"op {quoted(op.name)} holds no weights: it has no tensor in its 'value' attribute")
        if value.data:
            return memory_blob(value.data, weights.origin)
        return weights.part(value.desc.data_offset, value.desc.weight_size)

    def _launched_ops(self) -> list[Op]:
        ids = {task.op_id for task in self.tasks if task.needs_stored_kernel}
        return [op for op in self.ops if op.id in ids]

    def _find_problems(self) -> Iterator[Problem]:
        yield from table_problems(self.partitions)
        yield from self.kernels.problems
        yield from checks.missing_kernels(self.bindings, self.tasks)
        yield from checks.unused_kernels(self.bindings, self.kernels)
        yield from checks.kernel_problems(self.bindings, self.tasks, self.kernels)
        if self._root is None and self.partition("io-description").size:
            yield from io_problems(self.partition("io-description"), self.graphs[0].ops)
        if self.tasks:  # a submodel with none only outlines the others, which hold the weights
            yield from checks.misplaced_weights(self.ops, self.partition("weights").size)


class Model:
    """An `.om` file, from `read_model`. Any property may raise `ModelError`, when it is the first to meet damage."""

    def __init__(self, file: Blob, depth: int = 0) -> None:
        self.file = file
        self._depth = depth
        self.header = read_header(file)
        first, *others = read_tables(file, self.header)
        self.root = Submodel(first, None, dynamic=self.header.dynamic)
        self._parts = (self.root, *(Submodel(partitions, self.root, dynamic=True) for partitions in others))

    @cached_property
    def submodels(self) -> tuple[Submodel, ...]:
        """`root`, then the other parts of a dynamic model or the models inside a flow model."""
        members = (each.data for each in self.root.partitions if each.kind == "flow-submodel")
        nested = map(self._read_member, members) if self.header.model_type == "flow" else ()
        return (*self._parts, *(submodel for model in nested for submodel in model.submodels))

    def _read_member(self, data: Blob) -> Model:
        if self._depth == _MAX_FLOW_DEPTH:
            raise ModelError(data.origin, f"flow models nest more than {_MAX_FLOW_DEPTH} deep, which is npurig's limit")
        return Model(embedded_model(data), self._depth + 1)

    @property
    def soc(self) -> str | None:
        """The chip that it was compiled for. Old models do not say."""
        return text_attr(self.root.attrs, "soc_version")

    @property
    def atc_version(self) -> str | None:
        return text_attr(self.root.attrs, "atc_version")

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        return graph_io(self.root.graphs[0].ops).inputs

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return graph_io(self.root.graphs[0].ops).outputs

    @cached_property
    def io_description(self) -> IoDescription | None:
        """The inputs and outputs as ACL reports them. Models from before ATC 7 have none."""
        partition = self.root.partition("io-description")
        return read_io_description(partition) if partition.size else None

    def runs_on(self, chip: Chip) -> bool:
        """As in GE, a model that names no chip passes, and any other needs the instruction set of the one it names."""
        return not self.soc or instruction_set(self.soc) == chip.arch

    def check_loadable(self, chip: Chip) -> None:
        """Raise an `AclError` if it cannot run on the chip, with the cause that GE leaves out."""
        call = f"loading {self.file.origin}"
        if not self.runs_on(chip):
            detail = f"it was compiled for {quoted(self.soc or '')}, and this is {chip.name}"
            raise AclError(GE_FAILURE, call, detail, own=True)
        launched = {op.name for part in self.submodels for op in part._launched_ops()}
        for problem in self.problems:
            if problem.kind in _FATAL and (problem.op is None or problem.op in launched):
                raise AclError(_FATAL[problem.kind], call, str(problem), own=True)

    @cached_property
    def bindings(self) -> tuple[Binding, ...]:
        """Every op of every submodel with its kernels, in the file's order."""
        return tuple(binding for submodel in self.submodels for binding in submodel.bindings)

    def binding(self, op_name: str) -> Binding:
        """The binding of the op with this name. Where submodels repeat the op, it is the one that has kernels."""
        matches = [binding for binding in self.bindings if binding.op.name == op_name]
        if not matches:
            raise unknown_name("op", op_name, (binding.op.name for binding in self.bindings))
        return max(matches, key=lambda binding: len(binding.kernels))

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        """All that is wrong and does not stop the reading. This reads every partition but the weights."""
        problems = [
            replace(problem, submodel=index)
            for index, submodel in enumerate(self.submodels)
            for problem in submodel._find_problems()
        ]
        last = self._parts[-1].partitions[-1].data
        if (end := last.offset + last.size) < self.file.size:
            problems.append(Problem("trailing-bytes", f"no partition holds bytes {end} to {self.file.size}"))
        if not self.header.dynamic and len(self.root.partitions) == 1:
            problems.append(Problem("graph-only", "the model has one partition, so it is not compiled and cannot load"))
        return tuple(problems)


def read_model(source: str | os.PathLike[str] | bytes | bytearray | memoryview, *, name: str = "") -> Model:
    """Open a model from its path, or from its bytes, which messages call `name`.

    A file stays open until nothing that came from it is left.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(memory_blob(bytes(source), name or "the data"))
    return Model(file_blob(user_path(source)))
