"""Two-phase aclnn calls. Each argument is passed as its declaration says, whatever the Python value looks like."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from npurig.cann.acl import array
from npurig.cann.cleanup import Cleanup
from npurig.cann.declarations import DTYPE_CODES, FORMAT_CODES
from npurig.cann.graph_route import GraphRoute
from npurig.cann.session import Session
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.dtypes import DTYPES
from npurig.device.errors import AclError, unknown_name

_ARRAY_ELEMENTS = {"IntArray": "int64_t", "FloatArray": "float", "BoolArray": "bool"}


class Operators:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._acl = session.acl
        self._routes: dict[str, Callable[[commands.CallOperator], None]] = {
            "aclnn": self.call_aclnn,
            "graph": GraphRoute(session).call,
        }

    def handlers(self) -> Handlers:
        return {commands.CallOperator: lambda call: self._routes[call.operator.route](call)}

    def call_aclnn(self, call: commands.CallOperator) -> None:
        stream = self._session.streams.handle(call.stream)
        ctypes = tuple(parameter.ctype for parameter in call.operator.parameters)
        plan, run = self._acl.operator(call.operator.symbol, ctypes)
        with Cleanup() as descriptors:
            values = [self._value(*pair, descriptors) for pair in zip(ctypes, call.arguments, strict=True)]
            workspace_bytes, executor = plan(*values)
            try:
                workspace = self._session.memory.scratch(workspace_bytes, call.stream) if workspace_bytes else None
            except AclError:
                self._discard(executor)
                raise
            run(workspace, workspace_bytes, executor, stream)

    def _discard(self, executor: int) -> None:
        """The manual pairs these calls. A cached executor refuses the first, and still needs the second."""
        for name in ("aclSetAclOpExecutorRepeatable", "aclDestroyAclOpExecutor"):
            with suppress(AclError):
                self._acl.release(name, executor)

    def _value(self, ctype: str, argument: commands.Argument, descriptors: Cleanup) -> Any:
        """The C value. `descriptors` destroys whatever is created for it."""
        kind = ctype.removeprefix("acl").removesuffix("*")
        if isinstance(argument, commands.Operand):
            handle = self._tensor(argument.tensor)
        elif isinstance(argument, commands.OperandList):
            handle = self._list("Tensor", (partial(self._tensor, member.tensor) for member in argument.members))
        else:
            assert isinstance(argument, commands.Value)
            value: Any = argument.value
            if kind == "Scalar" and value is not None:
                handle = self._scalar(argument.dtype, value)
            elif kind == "ScalarList" and value is not None:
                handle = self._list("Scalar", (partial(self._scalar, argument.dtype, member) for member in value))
            elif kind in _ARRAY_ELEMENTS and value is not None:
                handle = getattr(self._acl, f"aclCreate{kind}")(array(_ARRAY_ELEMENTS[kind], value), len(value))
            elif kind == "DataType":
                return DTYPE_CODES[value]
            else:
                return value.encode() if isinstance(value, str) else value
        descriptors.later(self._acl.release, f"aclDestroy{kind}", handle)
        return handle

    def _tensor(self, tensor: commands.TensorRef) -> Any:
        """As in Huawei's examples, the storage is the view: a custom operator's tiling reads the storage's shape."""
        if tensor.format not in FORMAT_CODES:
            raise unknown_name("tensor format", tensor.format, FORMAT_CODES)
        shape, rank = array("int64_t", tensor.shape), len(tensor.shape)
        strides = array("int64_t", [math.prod(tensor.shape[axis + 1 :]) for axis in range(rank)])
        dtype, layout = DTYPE_CODES[tensor.dtype], FORMAT_CODES[tensor.format]
        address = self._session.memory.address(tensor)
        return self._acl.aclCreateTensor(shape, rank, dtype, strides, 0, layout, shape, rank, address)

    def _scalar(self, dtype: str, value: Any) -> Any:
        held = np.array(value, DTYPES[dtype])
        return self._acl.aclCreateScalar(held.ctypes.data, DTYPE_CODES[dtype])

    def _list(self, kind: str, makers: Iterable[Callable[[], int]]) -> Any:
        with Cleanup() as unowned:
            members = []
            for make in makers:
                members.append(make())
                unowned.later(self._acl.release, f"aclDestroy{kind}", members[-1])
            handle = getattr(self._acl, f"aclCreate{kind}List")(array("void*", members), len(members))
            unowned.pop_all()  # destroying a list destroys its members
        return handle
