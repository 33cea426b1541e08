"""Descriptors, and the two phases of every aclnn operator."""

from __future__ import annotations

import ctypes
import math
from typing import Any, NamedTuple

import msgspec
import numpy as np

from npurig.cann.declarations import DTYPE_CODES, FORMAT_CODES
from npurig.device import commands
from npurig.device.dtypes import DTYPES
from npurig_emulator.loopback.state import State, host_bytes, load, refusal, store, text_at

_DTYPES = {code: name for name, code in DTYPE_CODES.items()}
_FORMATS = {code: name for name, code in FORMAT_CODES.items()}
_PHASE_ONE = "GetWorkspaceSize"

# Both cases must occur, so only calls on more than this many bytes ask for a workspace.
_WORKSPACE_FROM, _WORKSPACE_BYTES = 64, 256


class _Executor(NamedTuple):
    symbol: str
    call: commands.CallOperator
    workspace_bytes: int
    descriptors: list[tuple[str, int]]
    """CANN keeps the caller's pointers, so each must still be alive in the second phase."""
    cached: bool


def _cache_key(symbol: str, call: commands.CallOperator) -> int:
    """CANN keeps what it has run by all that decides the tiling, which is everything but the addresses."""
    tensors = [(each.tensor.dtype, each.tensor.shape, each.tensor.format) for each in call.operands]
    values = [each.value for each in call.arguments if isinstance(each, commands.Value)]
    return hash(repr((symbol, tensors, values)))


class Operators:
    def __init__(self, state: State) -> None:
        self._state = state
        self._repeatable: set[int] = set()
        self._cache: set[int] = set()

    def call(self, name: str, arguments: tuple[Any, ...]) -> int:
        if name.endswith(_PHASE_ONE):
            self._plan(name.removesuffix(_PHASE_ONE), arguments[:-2], *arguments[-2:])
        else:
            self._run(name, *arguments)
        return 0

    def _plan(self, symbol: str, values: tuple[Any, ...], workspace_size: int, executor: int) -> None:
        launch = self._state.command
        packaged = launch.packaged if isinstance(launch, commands.Launch) else None
        asked = packaged or self._state.watched(commands.CallOperator)
        triples = zip(asked.operator.parameters, asked.arguments, values, strict=True)
        arguments = tuple(self._argument(parameter.ctype, like, value) for parameter, like, value in triples)
        call = msgspec.structs.replace(asked, arguments=arguments)
        needed = _WORKSPACE_BYTES if sum(each.tensor.nbytes for each in call.operands) > _WORKSPACE_FROM else 0
        store(workspace_size, needed)
        pairs = zip((parameter.ctype for parameter in asked.operator.parameters), values, strict=True)
        descriptors = [(ctype[:-1], at) for ctype, at in pairs if ctype.startswith("acl") and ctype[-1] == "*" and at]
        planned = _Executor(symbol, call, needed, descriptors, _cache_key(symbol, call) in self._cache)
        store(executor, self._state.create("aclOpExecutor", planned))

    def _run(self, symbol: str, workspace: int, size: int, executor: int, stream: int) -> None:
        state = self._state
        take = state.get if executor in self._repeatable else state.destroy
        planned, call, needed, descriptors, _ = take("aclOpExecutor", executor)
        if size and not workspace:
            raise refusal(f"the workspace of {size} bytes is NULL", 161001)
        if symbol != planned or size < needed:
            raise refusal(f"{symbol} with {size} bytes of workspace got the plan of {planned} for {needed}", 161002)
        for kind, handle in descriptors:
            state.get(kind, handle)
        if needed:
            state.emulator.execute(commands.Read(state.tensor_at(workspace, (needed,))))
        work = self._launch_for(state.command, call) if isinstance(state.command, commands.Launch) else call
        state.submit(msgspec.structs.replace(work, stream=state.get("stream", stream)), workspace)
        self._cache.add(_cache_key(symbol, call))

    def _launch_for(self, launch: commands.Launch, call: commands.CallOperator) -> commands.Launch:
        """The launch is tiled already, so it is the package's only if the arguments came through unchanged."""
        if repr(call) != repr(launch.packaged):  # as text, so that NaN equals NaN
            raise refusal(f"the package was called as {call}, in place of {launch.packaged}", 161002)
        return msgspec.structs.replace(launch, module=self._state.packaged_modules[launch.module])

    def _argument(self, ctype: str, like: Any, value: Any) -> commands.Argument:
        """`like` lends only its name, its access and its rule."""
        if ctype == "aclDataType":
            return commands.Value(like.name, "", _DTYPES[value])
        if not ctype.endswith("*"):
            return commands.Value(like.name, like.dtype, bool(value) if ctype == "bool" else value)
        if not value:
            return commands.Value(like.name, "", None)
        if ctype == "char*":
            return commands.Value(like.name, "", text_at(value))
        held = self._state.get(ctype[:-1], value)
        if ctype == "aclTensor*":
            operand: commands.Operand = msgspec.structs.replace(like, tensor=held)
            return operand
        if ctype == "aclTensorList*":
            pairs = zip(like.members, held, strict=True)
            members = [msgspec.structs.replace(each, tensor=self._state.get("aclTensor", at)) for each, at in pairs]
            return commands.OperandList(like.name, tuple(members))
        if ctype == "aclScalarList*":
            scalars = [self._state.get("aclScalar", member) for member in held]
            return commands.Value(like.name, scalars[0][0] if scalars else like.dtype, tuple(v for _, v in scalars))
        return commands.Value(like.name, *held)

    def aclSetAclOpExecutorRepeatable(self, executor: int) -> None:
        if self._state.get("aclOpExecutor", executor).cached:
            raise refusal("an executor from the cache cannot be made repeatable", 561000)
        self._repeatable.add(executor)

    def aclDestroyAclOpExecutor(self, executor: int) -> None:
        self._state.destroy("aclOpExecutor", executor)

    def aclCreateTensor(
        self,
        shape_at: int,
        rank: int,
        dtype: int,
        strides_at: int,
        offset: int,
        layout: int,
        storage_at: int,
        storage_rank: int,
        address: int,
    ) -> int:
        shape, strides = load(ctypes.c_int64, shape_at, rank), load(ctypes.c_int64, strides_at, rank)
        step = 1
        for size, stride in zip(reversed(shape), reversed(strides), strict=True):
            if stride != step and size > 1 and 0 not in shape:
                raise refusal(f"the strides {strides} of shape {shape} are not contiguous")
            step *= size
        if math.prod(load(ctypes.c_int64, storage_at, storage_rank)) < offset + math.prod(shape):
            raise refusal("the view does not fit its storage")
        tensor = self._state.tensor_at(address + offset * DTYPES[_DTYPES[dtype]].itemsize, shape, _DTYPES[dtype])
        return self._state.create("aclTensor", msgspec.structs.replace(tensor, format=_FORMATS[layout]))

    def aclCreateScalar(self, value: int, code: int) -> int:
        dtype = DTYPES[_DTYPES[code]]
        return self._state.create(
            "aclScalar", (dtype.name, np.frombuffer(host_bytes(value, dtype.itemsize), dtype).item())
        )

    def aclCreateIntArray(self, values: int, count: int) -> int:
        return self._state.create("aclIntArray", ("int64", load(ctypes.c_int64, values, count)))

    def aclCreateFloatArray(self, values: int, count: int) -> int:
        return self._state.create("aclFloatArray", ("float32", load(ctypes.c_float, values, count)))

    def aclCreateBoolArray(self, values: int, count: int) -> int:
        return self._state.create("aclBoolArray", ("bool", load(ctypes.c_bool, values, count)))

    def aclCreateTensorList(self, members: int, count: int) -> int:
        return self._state.create("aclTensorList", load(ctypes.c_uint64, members, count))

    def aclCreateScalarList(self, members: int, count: int) -> int:
        return self._state.create("aclScalarList", load(ctypes.c_uint64, members, count))

    def aclDestroyTensor(self, handle: int) -> None:
        self._state.destroy("aclTensor", handle)

    def aclDestroyScalar(self, handle: int) -> None:
        self._state.destroy("aclScalar", handle)

    def aclDestroyIntArray(self, handle: int) -> None:
        self._state.destroy("aclIntArray", handle)

    def aclDestroyFloatArray(self, handle: int) -> None:
        self._state.destroy("aclFloatArray", handle)

    def aclDestroyBoolArray(self, handle: int) -> None:
        self._state.destroy("aclBoolArray", handle)

    def aclDestroyTensorList(self, handle: int) -> None:
        for member in self._state.destroy("aclTensorList", handle):
            self.aclDestroyTensor(member)

    def aclDestroyScalarList(self, handle: int) -> None:
        for member in self._state.destroy("aclScalarList", handle):
            self.aclDestroyScalar(member)
