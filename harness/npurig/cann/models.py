"""Offline models."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.cann.cleanup import Cleanup
from npurig.cann.session import Session
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.errors import AclError


class Models:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._acl = session.acl
        self._ids: dict[int, int] = {}
        session.at_end.later(self._close)

    def handlers(self) -> Handlers:
        return {
            commands.LoadModel: self._load,
            commands.UnloadModel: self._unload,
            commands.ExecuteModel: self._execute,
        }

    def _load(self, command: commands.LoadModel) -> None:
        data = np.frombuffer(command.data, np.uint8)
        self._ids[command.model] = self._acl.aclmdlLoadFromMem(data.ctypes.data, data.size)

    def _id(self, model: int) -> int:
        if model not in self._ids:
            raise AclError(145003, f"using model {model}", "it has been unloaded, or was never loaded", own=True)
        return self._ids[model]

    def _unload(self, command: commands.UnloadModel) -> None:
        self._session.streams.after_all_work(self._acl.release, "aclmdlUnload", self._id(command.model))
        del self._ids[command.model]

    def _close(self) -> None:
        with Cleanup() as steps:
            for model in self._ids.values():
                steps.later(self._acl.release, "aclmdlUnload", model)

    def _execute(self, command: commands.ExecuteModel) -> None:
        model, stream = self._id(command.model), self._session.streams.handle(command.stream)
        inputs, outputs = (self._dataset(side, command.stream) for side in (command.inputs, command.outputs))
        self._acl.aclmdlExecuteAsync(model, inputs, outputs, stream)

    def _dataset(self, operands: tuple[commands.Operand, ...], stream: int) -> Any:
        after_work = self._session.streams.after_work
        dataset = self._acl.aclmdlCreateDataset()
        after_work(stream, self._acl.release, "aclmdlDestroyDataset", dataset)
        for operand in operands:
            buffer = self._acl.aclCreateDataBuffer(self._session.memory.address(operand.tensor), operand.tensor.nbytes)
            after_work(stream, self._acl.release, "aclDestroyDataBuffer", buffer)
            self._acl.aclmdlAddDatasetBuffer(dataset, buffer)
        return dataset
