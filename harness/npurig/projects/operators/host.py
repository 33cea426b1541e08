"""An operator's host code at work: a child process that answers one request after another. server.cpp is its side."""

from __future__ import annotations

import json
import os
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, TypeAlias

from npurig.device.chips import Chip
from npurig.device.errors import AclError, Finding, RigError
from npurig.projects import platform
from npurig.projects.operators.definition import Attribute, Definition, read_definition
from npurig.toolchain.host import process
from npurig.toolchain.tensor_types import FORMATS, TENSOR_TYPES, TYPES_BY_NUMBER

MAX_RUNNING = 8
"""Children at a time. The one that was used longest ago is ended, and is started again when it is needed."""
_DESCRIBE, _INFER, _TILE = range(3)
_INFER_FAILED, _TILING_FAILED = 561001, 561002
_LOG_LINES, _LOG_BYTES = 20, 8000
_ELEMENTS = {"Bool": "?", "Int": "q", "Float": "f"}


class TensorSpec(NamedTuple):
    """A tensor as host code sees it."""

    dtype: str
    shape: tuple[int, ...]
    format: str
    original_shape: tuple[int, ...]
    original_format: str
    data: bytes | None = None


Tensors: TypeAlias = Sequence[Sequence[TensorSpec] | None]
"""For each input or output that is declared, those that are present. None is an absent one that takes up an index."""


@dataclass(frozen=True)
class Tiling:
    key: int
    blocks: int
    data: bytes
    fields: Mapping[str, Any]
    """By name, if the tiling was written as a struct. Of an array, the first 64 elements."""
    workspace: int
    """In bytes, with the system's part."""
    clears_outputs: bool
    local_memory: int
    """What `SetLocalMemorySize` asks for, or 0."""

    def __str__(self) -> str:
        words = struct.unpack_from(f"{min(len(self.data) // 4, 32)}i", self.data)
        shown = ", ".join(f"{name}={_short(value)}" for name, value in self.fields.items())
        return (
            f"tiling key {self.key}, {self.blocks} {'block' if self.blocks == 1 else 'blocks'}, "
            f"a workspace of {self.workspace} bytes\ntiling data: {shown or f'as 32-bit words, {list(words)}'}"
        )


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join([*map(_short, value[:8]), *(['...'] if value[8:] else [])])}]"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


class _Child(NamedTuple):
    process: process.HostProcess
    log: IO[bytes]
    mailbox: IO[bytes]
    handlers: process.Handlers
    end: weakref.finalize[..., Any]


_running: dict[weakref.ref[Host], None] = {}
_lock = threading.RLock()


class Host:
    def __init__(self, name: str, library: bytes, chip: Chip, seconds: float) -> None:
        self._name, self._library, self._chip, self._seconds = name, library, chip, seconds
        self._child: _Child | None = None

    def definition(self) -> tuple[Definition, bool] | None:
        """With whether it has a tiling function. None if the compiler has left its `OP_ADD` out."""
        answer = self._ask("OpDef", _words(_DESCRIBE))
        return (
            (read_definition(self._name, answer, self._chip), bool(answer["tiles"])) if "definition" in answer else None
        )

    def infer(self, inputs: Tensors, outputs: Tensors, attributes: bytes) -> list[tuple[str, tuple[int, ...]]]:
        """The type and the shape of each output that is present."""
        request = b"".join([_words(_INFER), *_encoded(inputs), *_encoded(outputs), attributes])
        found = self._ask("InferShape", request, _INFER_FAILED)["outputs"]
        return [(TYPES_BY_NUMBER.get(dtype, TENSOR_TYPES["undefined"]).name, tuple(shape)) for dtype, *shape in found]

    def tile(self, inputs: Tensors, outputs: Tensors, attributes: bytes, deterministic: bool) -> Tiling:
        request = b"".join([_words(_TILE), *_encoded(inputs), *_encoded(outputs), attributes, _words(deterministic)])
        found = self._ask("tiling", request, _TILING_FAILED)
        return Tiling(
            found["key"],
            found["blocks"],
            found["data"],
            found["fields"],
            sum(found["workspaces"]),
            bool(found["clears_outputs"]),
            found["local_memory"],
        )

    def _ask(self, what: str, request: bytes, failure: int = 0) -> Any:
        with _lock:
            child = self._child if self._child and self._child.process.is_running() else None
            try:
                if child is None:
                    child = self._start()
                    self._answer(child)
                _running[weakref.ref(self)] = _running.pop(weakref.ref(self), None)
                if child.log.seek(0, os.SEEK_END):
                    child.log.truncate(0)
                    child.log.seek(0)  # the child writes at this offset too
                os.pwrite(child.mailbox.fileno(), request, 0)
                child.process.resume(len(request))
                answer = self._answer(child)
            except BaseException as error:
                if isinstance(error, RigError) and child:
                    text = str(error).replace("the program", f"the {what} of {self._name}", 1)
                    error.args = (text + _tail(child.log),)
                self._stop()
                raise
            if status := answer.get("status"):
                detail = f"its {what} returns {'GRAPH_FAILED' if status == 2**32 - 1 else status}"
                raise AclError(failure, self._name, detail + (_tail(child.log) or ", and logs nothing"))
            return answer

    def _answer(self, child: _Child) -> Any:
        sizes = child.process.serve_until("answer", child.handlers)
        if sizes is None:
            raise Finding("crash", "the program ends its process")
        both = os.pread(child.mailbox.fileno(), sum(sizes), 0)
        return json.loads(both[: sizes[0]].decode(errors="replace")) | {"data": both[sizes[0] :]}

    def _start(self) -> _Child:
        self._stop()
        while len(_running) >= MAX_RUNNING:
            _running.pop(oldest := next(iter(_running)))
            if host := oldest():
                host._stop()
        with ExitStack() as stack:
            log = stack.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            mailbox = stack.enter_context(tempfile.TemporaryFile())
            started = process.started(self._library, [self._name], self._seconds, stdin=mailbox, output=log)
            running = stack.enter_context(started)
            handlers = platform.handlers(running, self._chip)
            self._child = _Child(running, log, mailbox, handlers, weakref.finalize(self, stack.pop_all().close))
        return self._child

    def _stop(self) -> None:
        if self._child:
            self._child.end()
        self._child = None
        with suppress(KeyError):
            del _running[weakref.ref(self)]


def _tail(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
    lines = [each for each in log.read().decode(errors="replace").splitlines() if each.strip()][-_LOG_LINES:]
    return "".join([". Its log ends:", *(f"\n  {each}" for each in lines)]) if lines else ""


def _words(*values: int) -> bytes:
    return struct.pack(f"{len(values)}q", *values)


def _bytes(data: bytes | None) -> bytes:
    return _words(-1) if data is None else _words(len(data)) + data + bytes(8 - len(data) % 8)


def _encoded(tensors: Tensors) -> Iterator[bytes]:
    yield _words(len(tensors))
    for present in tensors:
        yield _words(-1 if present is None else len(present))
        for each in present or ():
            kinds = TENSOR_TYPES[each.dtype].number, FORMATS.index(each.format), FORMATS.index(each.original_format)
            yield _words(*kinds, len(each.shape), *each.shape, len(each.original_shape), *each.original_shape)
            yield _bytes(each.data)


def encoded_attributes(declared: Sequence[Attribute], values: Mapping[str, Any]) -> bytes:
    return _words(len(declared)) + b"".join(_attribute(each.type, values[each.name]) for each in declared)


def _attribute(kind: str, value: Any) -> bytes:
    inner = kind.removeprefix("List")
    if kind == "String":
        return _words(0) + _bytes(value.encode())
    if kind == inner:
        return _words(0) + _bytes(struct.pack(_ELEMENTS[kind], value))
    if inner in _ELEMENTS:
        return _words(1, len(value)) + _bytes(struct.pack(f"{len(value)}{_ELEMENTS[inner]}", *value))
    return _words(2, len(value)) + b"".join(_attribute(inner, each) for each in value)
