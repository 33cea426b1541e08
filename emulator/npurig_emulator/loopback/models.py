"""Offline models and their datasets."""

from __future__ import annotations

import ctypes
import itertools
from contextlib import suppress

import msgspec

from npurig.device import commands
from npurig.device.errors import NotModelledError
from npurig_emulator.loopback.state import State, host_bytes, refusal, store


class Models:
    def __init__(self, state: State) -> None:
        self._state = state
        self._ids = itertools.count(1001)
        self._handles: dict[int, int] = {}

    def aclmdlLoadFromMem(self, data: int, size: int, result: int) -> None:
        state, model = self._state, next(self._ids)
        copy = memoryview(bytes(host_bytes(data, size)))
        with suppress(NotModelledError):
            state.emulator.execute(msgspec.structs.replace(state.watched(commands.LoadModel), model=model, data=copy))
        self._handles[model] = state.create("model", model)
        store(result, model, ctypes.c_uint32)

    def aclmdlUnload(self, model: int) -> None:
        self._state.destroy("model", self._handle(model))
        del self._handles[model]
        with suppress(NotModelledError):
            self._state.emulator.execute(commands.UnloadModel(model))

    def _handle(self, model: int) -> int:
        if model not in self._handles:
            raise refusal(f"no model has the id {model}", 145003)
        return self._handles[model]

    def aclCreateDataBuffer(self, address: int, size: int) -> int:
        return self._state.create("aclDataBuffer", self._state.tensor_at(address, (size,)))

    def aclDestroyDataBuffer(self, buffer: int) -> None:
        self._state.destroy("aclDataBuffer", buffer)

    def aclmdlCreateDataset(self) -> int:
        return self._state.create("aclmdlDataset", [])

    def aclmdlAddDatasetBuffer(self, dataset: int, buffer: int) -> None:
        self._state.get("aclmdlDataset", dataset).append(buffer)

    def aclmdlDestroyDataset(self, dataset: int) -> None:
        self._state.destroy("aclmdlDataset", dataset)

    def aclmdlExecuteAsync(self, model: int, inputs: int, outputs: int, stream: int) -> None:
        state, asked = self._state, self._state.watched(commands.ExecuteModel)
        sides = [state.get("aclmdlDataset", dataset) for dataset in (inputs, outputs)]
        work = msgspec.structs.replace(
            asked,
            model=model,
            inputs=self._operands(asked.inputs, sides[0]),
            outputs=self._operands(asked.outputs, sides[1]),
            stream=state.get("stream", stream),
        )
        state.submit(work, self._handle(model), inputs, outputs, *sides[0], *sides[1])

    def _operands(self, likes: tuple[commands.Operand, ...], buffers: list[int]) -> tuple[commands.Operand, ...]:
        """A data buffer is bare bytes, so each of `likes` lends a name and an access."""
        tensors = [self._state.get("aclDataBuffer", buffer) for buffer in buffers]
        return tuple(msgspec.structs.replace(like, tensor=each) for like, each in zip(likes, tensors, strict=True))
