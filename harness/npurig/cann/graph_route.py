"""Operators that have no aclnn function, each run as a GE graph of one node through CANN's Python packages.

This follows Huawei's own test of the hash-table operators. The graph's tensors pass through the host.
"""

from __future__ import annotations

import itertools
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from npurig.cann.graph_packages import import_packages
from npurig.cann.session import Session
from npurig.device import commands
from npurig.device.dtypes import DTYPES, Array, as_bytes
from npurig.device.errors import AclError, NotModelledError, RigError, UnsupportedError
from npurig.runtime.signature import ARRAYS, TENSOR, TENSOR_LIST

_GE_FAILURE = 500002
_GRAPHS_KEPT = 64
_TYPE_NAMES = {"float32": "DT_FLOAT", "float16": "DT_FLOAT16"} | {
    name: f"DT_{name.upper()}" for name in DTYPES if "int" in name
}
# GE hands a float to Python as text with six decimals, so the graph turns each into the integer of its bits.
_CARRIERS = {"float32": "int32", "float16": "int16"}


class _Engine:
    """GE is initialized once for a process. Compiled graphs are kept, since they hold no address."""

    def __init__(self, device_id: int) -> None:
        modules = import_packages()
        self.es, self.es_nn, self.es_math = modules["ge.es"], modules["es_nn"], modules["es_math"]
        self.tensors, self.types = modules["ge.graph.tensor"], modules["ge.graph.types"]
        modules["ge.ge_global"].GeApi.ge_initialize({"ge.exec.deviceId": str(device_id)})
        self.session = modules["ge.session"].Session()
        self._ids = itertools.count(1)
        self._graphs: dict[object, int] = {}

    def data_type(self, dtype: str) -> Any:
        if dtype not in _TYPE_NAMES:
            raise NotModelledError(f"the graph route carries no {dtype} tensors")
        return getattr(self.types.DataType, _TYPE_NAMES[dtype])

    def tensor(self, array: Array, path: Path) -> Any:
        """From a file, because a list of Python floats would lose a NaN's payload. GE refuses an empty file."""
        path.write_bytes(as_bytes(array).data)
        source: dict[str, Any] = {"file_path": str(path)} if array.size else {"data": []}
        described = {"data_type": self.data_type(array.dtype.name), "format": self.types.Format.FORMAT_ND}
        return self.tensors.Tensor(**source, **described, shape=list(array.shape))

    def graph_for(self, call: commands.CallOperator) -> int:
        key = call.operator.symbol, tuple(_compiled_in(argument) for argument in call.arguments)
        if key not in self._graphs:
            if len(self._graphs) == _GRAPHS_KEPT:
                self.session.remove_graph(self._graphs.pop(next(iter(self._graphs))))
            graph_id = next(self._ids)
            self.session.add_graph(graph_id, self._build(call))
            self._graphs[key] = graph_id
        return self._graphs[key]

    def _build(self, call: commands.CallOperator) -> Any:
        if not hasattr(self.es_nn, call.operator.symbol):
            raise UnsupportedError(f"this CANN's es_nn has no operator {call.operator.symbol}")
        builder, places = self.es.GraphBuilder(), itertools.count()

        def feed(dtype: str, shape: tuple[int, ...]) -> Any:
            return builder.create_input(next(places), data_type=self.data_type(dtype), shape=list(shape))

        inputs: list[Any] = []
        attributes: dict[str, Any] = {}
        for parameter, argument in zip(call.operator.parameters, call.arguments, strict=True):
            if isinstance(argument, commands.Value):
                if parameter.ctype not in (TENSOR, TENSOR_LIST, *ARRAYS):
                    attributes[argument.name] = argument.value
                else:
                    inputs.append(None if argument.value is None else feed(argument.dtype, np.shape(argument.value)))
            elif isinstance(argument, commands.Operand) and argument.reads:
                inputs.append(feed(argument.tensor.dtype, argument.tensor.shape))
            elif isinstance(argument, commands.OperandList) and any(each.reads for each in argument.members):
                inputs.append([feed(each.tensor.dtype, each.tensor.shape) for each in argument.members])
            elif isinstance(argument, commands.OperandList):
                attributes[f"{argument.name}_num"] = len(argument.members)
        result = getattr(self.es_nn, call.operator.symbol)(*inputs, **attributes)
        if not _outputs(call):  # GE would remove a node that leads to no output, and report success
            builder.set_node_attr_bool(result, "_force_skip_prune", True)
        for index, (output, holder) in enumerate(zip(_outputs(call), _holders(call, result), strict=True)):
            if output.tensor.dtype in _CARRIERS:
                holder = self.es_math.Bitcast(holder, type=self.data_type(_CARRIERS[output.tensor.dtype]))
            builder.set_graph_output(holder, index)
        return builder.build_and_reset()


_engine = lru_cache(maxsize=None)(_Engine)


class GraphRoute:
    def __init__(self, session: Session) -> None:
        self._session = session

    def call(self, call: commands.CallOperator) -> None:
        """A graph does not run on the call's stream, so the host waits for that stream first."""
        session = self._session
        session.streams.synchronize(call.stream)
        for operand in call.operands:
            session.memory.address(operand.tensor)  # which refuses freed memory
        inputs, context = self._inputs(call), session.acl.aclrtGetCurrentContext()
        try:
            results = self._run(call, inputs)
        except RigError:
            raise
        except Exception as error:
            raise AclError(_GE_FAILURE, f"the GE graph of {call.operator.symbol}", str(error)) from error
        finally:
            session.acl.aclrtSetCurrentContext(context)  # GE has one of its own
        for output, result in zip(_outputs(call), results, strict=True):
            session.memory.write(output.tensor, as_bytes(result))

    def _inputs(self, call: commands.CallOperator) -> list[Array]:
        arrays = []
        for argument in call.arguments:
            if isinstance(argument, commands.Value) and isinstance(argument.value, tuple):
                arrays.append(np.array(argument.value, argument.dtype))
            tensors = (operand.tensor for operand in argument.operands if operand.reads)
            arrays += [tensor.view(self._session.memory.read(tensor).data) for tensor in tensors]
        return arrays

    def _run(self, call: commands.CallOperator, inputs: list[Array]) -> list[Array]:
        engine = _engine(self._session.device_id)
        graph_id = engine.graph_for(call)
        with tempfile.TemporaryDirectory(prefix="npurig-graph-") as folder:
            tensors = [engine.tensor(array, Path(folder, str(index))) for index, array in enumerate(inputs)]
            results = engine.session.run_graph(graph_id, tensors)
        wanted = [output.tensor for output in _outputs(call)]
        return [
            np.array(result.get_data() if tensor.nbytes else [], _CARRIERS.get(tensor.dtype, tensor.dtype))
            for tensor, result in zip(wanted, results, strict=True)
        ]


def _outputs(call: commands.CallOperator) -> list[commands.Operand]:
    return [operand for argument in call.arguments for operand in argument.operands if operand.writes]


def _holders(call: commands.CallOperator, result: Any) -> list[Any]:
    """An operator returns its only output as it is, and several as fields. One named like an input gets a prefix."""
    written = [each for each in call.arguments if any(op.writes for op in each.operands)]
    holders: list[Any] = []
    for argument in written:
        in_place = argument.operands[0].reads
        held = result if len(written) == 1 else getattr(result, f"ref_{argument.name}" if in_place else argument.name)
        holders += held if isinstance(argument, commands.OperandList) else [held]
    return holders


def _compiled_in(argument: commands.Argument) -> object:
    if isinstance(argument, commands.Value):
        return repr(argument.value)  # unlike ==, it tells -0.0 from 0.0
    return tuple((each.tensor.dtype, each.tensor.shape) for each in argument.operands)
