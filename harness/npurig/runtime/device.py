"""The device that a test sees: conveniences written once, above the commands."""

from __future__ import annotations

import functools
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy.typing as npt

from npurig.device import commands
from npurig.device.backend import Backend, BackendInfo
from npurig.device.chips import Chip
from npurig.device.dtypes import resolve_dtype
from npurig.device.errors import Finding, InputError, UnsupportedError, unknown_name
from npurig.files.paths import user_path
from npurig.runtime.accepting import require_needed
from npurig.runtime.capture import Capture
from npurig.runtime.context import Context, cleaning_up
from npurig.runtime.handles import (
    Buffer,
    ShapeLike,
    Stream,
    Tensor,
    as_host_array,
    as_integer,
    as_shape,
    id_of_stream,
    several,
)
from npurig.runtime.kernels import Module, Program, load_program
from npurig.runtime.needs import missing
from npurig.runtime.operator import Operator
from npurig.runtime.operators import BUILTIN_OPERATORS
from npurig.runtime.staging import Staging
from npurig.toolchain.sources import macro_options, read_portable_source

if TYPE_CHECKING:
    from npurig.kernels import Binary, Kernel, Model, StandIn
    from npurig.runtime.loading import FileLike, LoadedModel

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Project(ABC):
    """An operator that issues its own commands, as one from `load_operator` does."""

    @abstractmethod
    def call_on(self, device: Device, /, *arguments: Any, **named: Any) -> Any: ...


class Device:
    """One test's use of a backend. It is safe to share between threads.

    Everything on it lasts until `close`, after which it and its handles raise `StaleHandleError`.

    :param keep_backend: leave the backend open at `close`, for the next test's `Device`.
    """

    def __init__(self, backend: Backend, *, case: str = "", seed: int = 0, keep_backend: bool = False) -> None:
        self.context = Context(backend, case, keep_backend=keep_backend)
        self.seed = seed
        self.ops = _Builtins(self)
        """CANN's own operators by name, numpy in and numpy out: `device.ops.embedding(weight, ids)`."""
        self.default_stream = Stream(self, 0)
        self.callback_error: Exception | None = None
        """The first error that left a function wrapped by `callback`."""
        backend.execute(commands.Begin(case, seed))

    @property
    def info(self) -> BackendInfo:
        return self.context.backend.info

    @property
    def chip(self) -> Chip:
        return self.context.backend.info.chip

    @property
    def closed(self) -> bool:
        return self.context.closed

    @property
    def outcome(self) -> commands.Outcome:
        """What the backend reported at `close`."""
        return self.context.outcome

    def supports(self, *needs: Any) -> bool:
        """Whether all of these features, dtypes and operators run here. The `npu_needs` marker takes the same."""
        return not missing(self.info, needs)

    def __repr__(self) -> str:
        return f"<Device {self.info.name} {self.chip.name}{', closed' if self.context.closed else ''}>"

    def execute(self, command: commands.Command) -> Any:
        """Run one command. Everything else here is built on this."""
        return self.context.execute(command)

    # Memory and streams

    def allocate(self, nbytes: int, *, label: str = "") -> Buffer:
        """Raw memory that must be freed. `label` names it in findings."""
        return self._allocate(as_integer("a size", nbytes), label, must_free=True)

    def empty(self, shape: ShapeLike, dtype: npt.DTypeLike, *, label: str = "") -> Tensor:
        """An unwritten tensor. It lasts until the test ends, unless it is freed before."""
        nbytes = math.prod(as_shape(shape)) * resolve_dtype(dtype).itemsize
        return self._allocate(max(nbytes, 1), label, must_free=False).view(shape, dtype)  # a card refuses 0 bytes

    def tensor(self, array: npt.ArrayLike, *, label: str = "") -> Tensor:
        """Like `empty`, holding a copy of `array`."""
        host = as_host_array(array)
        tensor = self.empty(host.shape, host.dtype, label=label)
        tensor.write(host)
        return tensor

    def stream(self) -> Stream:
        stream = Stream(self, self._next_id("stream"))
        self.execute(commands.CreateStream(stream.id))
        return stream

    def synchronize(self) -> None:
        """Wait for every stream. An error in queued work is raised here."""
        self.execute(commands.Synchronize())

    # Operators

    def call(self, op: Operator | Project | str, /, *args: Any, **kwargs: Any) -> Any:
        """Run an operator and wait. Returns the array that it wrote, or a tuple in signature order."""
        if isinstance(op, Project):
            return op.call_on(self, *args, **kwargs)
        return Staging(self).run(lambda staging: _find(op)._command(staging, args, kwargs, 0))

    def enqueue(self, op: Operator | str, /, *args: Any, stream: Stream | None = None, **kwargs: Any) -> Any:
        """Queue an operator. Returns the `Tensor` or tensors that it writes; pass one by its name to reuse it."""
        return Staging(self).enqueue(
            lambda staging: _find(op)._command(staging, args, kwargs, id_of_stream(self, stream))
        )

    # Kernels

    def compile(
        self,
        source: str | os.PathLike[str] | commands.Source,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Sequence[str | os.PathLike[str]] = (),
        name: str | None = None,
        includes: Mapping[str, str] | None = None,
        options: Iterable[str] = (),
        entries: Iterable[str] = (),
        _packaged: commands.Definition | None = None,
    ) -> Program:
        """Compile Ascend C for this device's chip: a `Path` with the headers that it includes, text, or a `Source`.

        `name`, `includes`, `options` and `entries` are as in `commands.Source`, and add to what `source` has.
        """
        given = _as_source(source, include_dirs)
        whole = commands.Source(
            _encodable(given.text),
            _encodable(given.name if name is None else name),
            {_encodable(header): _encodable(text) for header, text in {**given.includes, **(includes or {})}.items()},
            (*several(given.options), *macro_options(defines), *several(options)),
            (*several(given.entries), *several(entries)),
        )
        self._need_later_chip("compile Ascend C")
        program = Program(self, self._next_id("program"))
        self.execute(commands.Compile(program.id, whole, self.chip.name, _packaged))
        return program

    def load(self, program: Program) -> Module:
        return load_program(self, program)

    def load_binary(self, source: FileLike | Binary | Kernel, *, stand_ins: Iterable[StandIn] = ()) -> Module:
        """Load machine code: a `.o` file with its `.json`, its bytes, or a kernel from a model's store."""
        from npurig.runtime.loading import load_binary  # protobuf is slow to import

        return load_binary(self, source, stand_ins)

    def load_model(self, source: FileLike | Model, *, stand_ins: Iterable[StandIn] = ()) -> LoadedModel:
        """Load an `.om` file. One for another chip, or with a kernel missing, is refused before it reaches a card."""
        from npurig.runtime.loading import load_model

        return load_model(self, source, stand_ins)

    def accept(self, kind: str, place: str, *, reason: str) -> None:
        """Let later launches go on past a known finding at `FILE:LINE`. `close` fails if it has not occurred."""
        self.context.check_open()
        self.context.accepted.append(commands.Acceptance.of(kind, place, reason))

    @property
    def keep_going(self) -> bool:
        """If set, a launch goes on past its findings, and then raises one `Finding` that lists each distinct one."""
        return self.context.keep_going

    @keep_going.setter
    def keep_going(self, wanted: bool) -> None:
        self.context.keep_going = bool(wanted)

    # Profiling

    @contextmanager
    def profile(self, folder: str | os.PathLike[str]) -> Iterator[Capture]:
        """Capture the block's work in a new `PROF_*` folder inside `folder`. It waits for all streams at both ends."""
        self._need_later_chip("profile")
        parent = user_path(folder).resolve()
        try:
            parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot profile into {parent}: {error.strerror}") from None
        capture = Capture()
        self.synchronize()
        self.execute(commands.StartProfiling(str(parent)))
        try:
            yield capture
            self.synchronize()
        except BaseException as error:
            with cleaning_up(after=error):
                self.execute(commands.StopProfiling())
            raise
        capture._path = Path(self.execute(commands.StopProfiling()))

    # Lifetime

    def callback(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        """Wrap a function for a framework that calls it on its own threads and replaces its errors with vague ones."""

        @functools.wraps(function)
        def remembering(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                with self.context.lock:
                    self.callback_error = self.callback_error or error
                raise

        return remembering

    def close(self) -> None:
        """Finish queued work and release everything. Raises an error that the work ended in, or a finding."""
        with self.context.lock:
            if self.context.closed:
                return
            try:
                self.synchronize()
            finally:
                self.context.end()
        if self.outcome.leaks:
            raise Finding("leak", f"never freed: {'; '.join(self.outcome.leaks)}")
        require_needed(self.context.accepted, self.info, [self.outcome])

    def __enter__(self) -> Device:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
        else:
            self.context.abandon()

    def _need_later_chip(self, action: str) -> None:
        if self.chip.models_only:
            raise UnsupportedError(f"on {self.chip.name} npurig runs offline models only, and cannot {action}")

    def _next_id(self, kind: str) -> int:
        return self.context.next_id(kind)

    def _allocate(self, nbytes: int, label: str, *, must_free: bool) -> Buffer:
        buffer = Buffer(self, self._next_id("buffer"))
        self.execute(commands.Allocate(buffer.id, nbytes, label, must_free))
        return buffer


def _as_source(source: object, include_dirs: Sequence[str | os.PathLike[str]]) -> commands.Source:
    if isinstance(source, os.PathLike):
        return read_portable_source(source, include_dirs)
    if isinstance(source, str):
        if re.fullmatch(r"(?i)(?!\s*//)[^\n;{}#]+\.(asc|cce|cpp|cc|cxx|h|hpp)", source):
            raise InputError(f"{source}: a string is the text of a kernel, not the name of a file. Pass a Path")
        source = commands.Source(source)
    if not isinstance(source, commands.Source):
        raise InputError(f"compile takes a Path, the text of a kernel or a Source, not {type(source).__name__}")
    if include_dirs:
        raise InputError("include_dirs needs the kernel as a Path. With text or a Source, pass headers as includes")
    return source


def _encodable(text: str) -> str:
    """A path that is not UTF-8, or a file read with `surrogateescape`, has characters that no command can carry."""
    return re.sub("[\ud800-\udfff]", "\ufffd", str(text))


def _find(op: Operator | str) -> Operator:
    if isinstance(op, Operator):
        return op
    if isinstance(op, Project):
        raise InputError(f"{op!r} cannot be queued, since its tiling runs on the host: use device.call")
    if op not in BUILTIN_OPERATORS:
        raise _unknown_operator(op)
    return BUILTIN_OPERATORS[op]


class _NoSuchOperatorError(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(device.ops, name)` works."""


def _unknown_operator(name: str) -> InputError:
    return _NoSuchOperatorError(str(unknown_name("operator", str(name), BUILTIN_OPERATORS)))


class _Builtins:
    def __init__(self, device: Device) -> None:
        self._device = device

    def __getattr__(self, name: str) -> Callable[..., Any]:
        op = _find(name)
        return functools.partial(self._device.call, op)

    def __dir__(self) -> list[str]:
        return list(BUILTIN_OPERATORS)
