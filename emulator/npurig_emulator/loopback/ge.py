"""A stand-in for CANN's Python packages `ge`, `es_nn` and `es_math`: graphs of one operator, run on the emulator.

It has only what the graph route uses, and refuses what the real packages would refuse or leave undefined.
"""

from __future__ import annotations

import enum
import functools
import math
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import msgspec
import numpy as np

from npurig.device import commands
from npurig.device.dtypes import Array, as_bytes
from npurig.device.errors import RigError
from npurig.runtime.signature import host_value
from npurig_emulator.loopback import dispatch
from npurig_emulator.loopback.ge_prototypes import PROTOTYPES
from npurig_emulator.loopback.state import State


class DataType(enum.IntEnum):
    DT_FLOAT = 0
    DT_FLOAT16 = 1
    DT_INT32 = 3
    DT_UINT8 = 4
    DT_INT16 = 6
    DT_INT64 = 9
    DT_UINT64 = 10


class Format(enum.IntEnum):
    FORMAT_ND = 2


def _require(condition: object, message: str, kind: type[Exception] = RuntimeError) -> None:
    if not condition:
        raise kind(message)


def _dtype(data_type: DataType) -> np.dtype[Any]:
    _require(isinstance(data_type, DataType), f"{data_type!r} is not a DataType", TypeError)
    return np.dtype("float32" if data_type is DataType.DT_FLOAT else data_type.name[3:].lower())


def _shape(shape: list[int] | None) -> tuple[int, ...]:
    sizes = [] if shape is None else shape
    _require(
        isinstance(sizes, list) and all(type(size) is int for size in sizes), "a shape is a list of int", TypeError
    )
    return tuple(sizes)


class Tensor:
    def __init__(
        self,
        data: list[Any] | None = None,
        file_path: str | None = None,
        data_type: DataType = DataType.DT_FLOAT,
        format: Format = Format.FORMAT_ND,
        shape: list[int] | None = None,
    ) -> None:
        _require((data is None) != (file_path is None), "a Tensor comes from either data or a file")
        _require(isinstance(data, list) or isinstance(file_path, str), "data is a list, and a path a str", TypeError)
        _require(isinstance(format, Format), f"{format!r} is not a Format", TypeError)
        dtype = _dtype(data_type)
        values = np.array(data, dtype) if file_path is None else np.frombuffer(Path(file_path).read_bytes(), dtype)
        _require(values.size or file_path is None, "a Tensor's file is empty")
        _require(values.size == math.prod(_shape(shape)), f"{values.size} values do not fill the shape {shape}")
        self._array: Array = values.reshape(_shape(shape))

    def get_data(self) -> Any:
        """The real one goes through text, which keeps six decimals of a float and cannot hold an empty tensor."""
        _require(self._array.size, "an empty Tensor has no data", ValueError)
        return (np.round(self._array.astype(float), 6) if self._array.dtype.kind == "f" else self._array).tolist()


@dataclass(frozen=True)
class _Holder:
    """An edge of a graph: one of its inputs, by index, or an output of its operator, by name and place."""

    graph: _Graph
    source: int | tuple[str, int] | None
    """None for an operator with no output, whose holder serves only to name the node."""
    bitcast: np.dtype[Any] | None = None


@dataclass(eq=False)
class _Graph:
    inputs: dict[int, tuple[np.dtype[Any], tuple[int, ...]]] = field(default_factory=dict)
    outputs: dict[int, _Holder] = field(default_factory=dict)
    op_type: str = ""
    edges: dict[str, list[int]] = field(default_factory=dict)
    """For each input of the operator, the graph's inputs that feed it."""
    attributes: dict[str, Any] = field(default_factory=dict)
    node_attributes: dict[str, bool] = field(default_factory=dict)
    built: bool = False

    @property
    def pruned(self) -> bool:
        """GE's PrunePass removes a node that leads to no output of the graph, and the graph still runs."""
        leads_out = any(isinstance(holder.source, tuple) for holder in self.outputs.values())
        return not leads_out and not self.node_attributes.get("_force_skip_prune")


class GraphBuilder:
    def __init__(self, name: str | None = None) -> None:
        self._graph = _Graph()

    def create_input(self, index: int, *, data_type: DataType = DataType.DT_FLOAT, shape: Any = None) -> _Holder:
        _require(not self._graph.built and index not in self._graph.inputs, f"input {index} cannot be created now")
        self._graph.inputs[index] = _dtype(data_type), _shape(shape)
        return _Holder(self._graph, index)

    def set_graph_output(self, tensor: _Holder, output_index: int) -> None:
        _require(isinstance(tensor, _Holder) and tensor.graph is self._graph, "not a tensor of this graph", TypeError)
        _require(not self._graph.built and output_index not in self._graph.outputs, "that output cannot be set now")
        _require(tensor.source is not None, "that operator has no output")
        self._graph.outputs[output_index] = tensor

    def set_node_attr_bool(self, tensor: _Holder, attr_name: str, value: bool) -> None:
        _require(isinstance(tensor, _Holder) and tensor.graph is self._graph, "not a tensor of this graph", TypeError)
        _require(isinstance(attr_name, str) and isinstance(value, bool), "a name and a bool are needed", TypeError)
        _require(not self._graph.built, "the graph has been built")
        if not isinstance(tensor.source, int) and tensor.bitcast is None:  # else its producer is another node
            self._graph.node_attributes[attr_name] = value

    def build_and_reset(self) -> _Graph:
        graph = self._graph
        _require(graph.op_type and not graph.built, "the graph has no operator, or has been built")
        for places in (graph.inputs, graph.outputs):
            _require(sorted(places) == list(range(len(places))), "inputs and outputs are numbered from 0, with no gap")
        graph.built = True
        return graph


def _add_operator(op_type: str, *inputs: Any, **attributes: Any) -> Any:
    prototype = PROTOTYPES[op_type]
    inputs += (None,) * (len(prototype.inputs) - len(inputs))
    _require(len(inputs) == len(prototype.inputs), f"{op_type} takes {', '.join(prototype.inputs)}", TypeError)
    _require(isinstance(inputs[0], _Holder), f"{op_type}'s first input is not a tensor of a graph", TypeError)
    graph: _Graph = inputs[0].graph
    _require(not graph.op_type and not graph.built, "the stand-in runs graphs of one operator")
    edges = {}
    for (name, dtypes), given in zip(prototype.inputs.items(), inputs, strict=True):
        _require(isinstance(given, list) == (name in prototype.dynamic), f"{name}: list or tensor?", TypeError)
        holders = given if isinstance(given, list) else [] if given is None and name in prototype.optional else [given]
        for holder in holders:
            _require(isinstance(holder, _Holder) and holder.graph is graph, f"{name} is not of this graph", TypeError)
            _require(graph.inputs[holder.source][0].name in dtypes, f"{op_type}'s {name} must be {' or '.join(dtypes)}")
        edges[name] = [holder.source for holder in holders]
    for name, value in (prototype.attributes | attributes).items():
        _require(name in prototype.attributes, f"{op_type} has no attribute {name}", TypeError)
        declared = prototype.attributes[name]
        kind = declared if isinstance(declared, type) else type(declared)
        _require(type(value) is kind, f"{op_type} needs {name} as {kind.__name__}", TypeError)
    graph.op_type, graph.edges, graph.attributes = op_type, edges, prototype.attributes | attributes
    if not prototype.outputs:
        return _Holder(graph, None)
    results: dict[str, Any] = {}
    for name in prototype.outputs:
        holders = [_Holder(graph, (name, place)) for place in range(attributes.get(f"{name}_num", 1))]
        results[f"ref_{name}" if name in edges else name] = holders if name in prototype.dynamic else holders[0]
    return next(iter(results.values())) if len(results) == 1 else SimpleNamespace(**results)


def _bitcast(x: _Holder, *, type: DataType) -> _Holder:
    return replace(x, bitcast=_dtype(type))


class GeApi:
    device: int | None = None

    @classmethod
    def ge_initialize(cls, config: dict[str, str]) -> None:
        _require(cls.device is None, "GE was initialized twice")
        _require(all(isinstance(value, str) for value in config.values()), "GE's options are str", TypeError)
        cls.device = int(config["ge.exec.deviceId"])


class Session:
    def __init__(self) -> None:
        _require(GeApi.device is not None, "GE has not been initialized")
        self._graphs: dict[int, _Graph] = {}

    def add_graph(self, graph_id: int, graph: _Graph) -> None:
        _require(isinstance(graph, _Graph) and graph.built, "add_graph takes a built graph", TypeError)
        _require(graph_id not in self._graphs, f"graph {graph_id} exists")
        self._graphs[graph_id] = graph

    def run_graph(self, graph_id: int, inputs: list[Tensor]) -> list[Tensor]:
        _require(graph_id in self._graphs, f"there is no graph {graph_id}")
        graph, library = self._graphs[graph_id], dispatch._attached[0]
        arrays = [tensor._array for tensor in inputs]
        fed = {index: (array.dtype, array.shape) for index, array in enumerate(arrays)}
        _require(fed == graph.inputs, f"the graph takes {graph.inputs}, and was given {fed}")
        _require(GeApi.device == library._device, f"GE runs on device {GeApi.device}, and the table is not there")
        try:
            library._inject("run_graph")
            written = {} if graph.pruned else _Run(library.state).results(graph, arrays)
        except RigError as error:
            raise RuntimeError(f"RunGraph failed: {error}") from None
        outputs = []
        for _, holder in sorted(graph.outputs.items()):
            assert holder.source is not None
            array = arrays[holder.source] if isinstance(holder.source, int) else written[holder.source]
            outputs.append(Tensor([0]))
            outputs[-1]._array = array if holder.bitcast is None else array.view(holder.bitcast)
        return outputs


class _SessionSince91(Session):
    def remove_graph(self, graph_id: int) -> None:
        _require(self._graphs.pop(graph_id, None), f"there is no graph {graph_id}")


class _Run:
    """Values come from the graph alone. The watched call lends names, access, rules and the outputs' shapes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._buffers: list[int] = []

    def results(self, graph: _Graph, arrays: list[Array]) -> dict[tuple[str, int], Array]:
        asked, execute = self._state.watched(commands.CallOperator), self._state.emulator.execute
        try:
            pairs = zip(asked.operator.parameters, asked.arguments, strict=True)
            arguments = tuple(self._argument(graph, arrays, parameter.ctype, like) for parameter, like in pairs)
            operator = msgspec.structs.replace(asked.operator, symbol=graph.op_type)
            self._state.submit(msgspec.structs.replace(asked, operator=operator, arguments=arguments))
            execute(commands.Synchronize(asked.stream))
            return {
                (argument.name, place): operand.tensor.view(execute(commands.Read(operand.tensor)).data)
                for argument in arguments
                for place, operand in enumerate(argument.operands)
                if operand.writes
            }
        finally:
            for buffer in self._buffers:
                execute(commands.Free(buffer))

    def _argument(self, graph: _Graph, arrays: list[Array], ctype: str, like: Any) -> commands.Argument:
        if like.name in graph.attributes:
            return host_value(like.name, ctype, graph.attributes[like.name])
        operands = like.operands
        fed = [arrays[index] for index in graph.edges.get(like.name, ())]
        if not operands:
            return host_value(like.name, ctype, fed[0] if fed else None)
        values = fed if like.name in graph.edges else [None] * len(operands)
        members = tuple(self._operand(*pair) for pair in zip(operands, values, strict=True))
        return commands.OperandList(like.name, members) if isinstance(like, commands.OperandList) else members[0]

    def _operand(self, like: commands.Operand, array: Array | None) -> commands.Operand:
        dtype, shape = (like.tensor.dtype, like.tensor.shape) if array is None else (array.dtype.name, array.shape)
        tensor = commands.TensorRef(next(self._state.ids), 0, dtype, shape)
        self._state.emulator.execute(commands.Allocate(tensor.buffer, max(tensor.nbytes, 1), like.name))
        self._buffers.append(tensor.buffer)
        if array is not None:
            self._state.emulator.execute(commands.Write(tensor, as_bytes(array).data))
        return msgspec.structs.replace(like, tensor=tensor)


def install(version: str) -> None:
    """Make the packages importable, as this release has them. The stand-in's `ge/__init__.py` calls this."""
    op_types = [op_type for op_type, prototype in PROTOTYPES.items() if prototype.since <= version]
    contents: dict[str, dict[str, Any]] = {
        "ge.es": {"GraphBuilder": GraphBuilder},
        "ge.ge_global": {"GeApi": GeApi},
        "ge.graph": {},
        "ge.graph.tensor": {"Tensor": Tensor},
        "ge.graph.types": {"DataType": DataType, "Format": Format},
        "ge.session": {"Session": _SessionSince91 if version >= "9.1" else Session},
        "es_math": {"Bitcast": _bitcast} if version >= "9.1" else {},
        "es_nn": {op_type: functools.partial(_add_operator, op_type) for op_type in op_types},
    }
    for name, members in contents.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(members)
