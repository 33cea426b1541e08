"""What a test holds of a device's memory and streams. A handle is an id: dropping one issues no command."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from npurig.device import commands
from npurig.device.backend import BackendInfo
from npurig.device.chips import Chip
from npurig.device.dtypes import Array, as_bytes, as_numpy, name_of, resolve_dtype
from npurig.device.errors import InputError
from npurig.runtime.context import Context, cleaning_up
from npurig.values import array_read

ShapeLike: TypeAlias = int | Sequence[int]


def several(values: Iterable[Any]) -> tuple[Any, ...]:
    """A lone name, typed where several are expected, is not a sequence of letters."""
    return (values,) if isinstance(values, str) else tuple(values)


def as_integer(what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InputError(f"{what} must be an integer, not {value!r}") from None


def as_shape(shape: ShapeLike) -> tuple[int, ...]:
    try:
        listed: Any = shape if isinstance(shape, tuple) else np.atleast_1d(np.asarray(shape, dtype=object))
        sizes = tuple(map(operator.index, listed))
    except TypeError:
        raise InputError(f"{shape!r} is not a shape: its sizes must be integers") from None
    if min(sizes, default=0) < 0:
        raise InputError(f"{shape!r} is not a shape: a size is negative")
    return sizes


def as_host_array(value: npt.ArrayLike) -> Array:
    try:
        array = as_numpy(value)
    except ValueError as error:
        raise InputError(f"not an array: {error}") from None
    return array.astype(resolve_dtype(array.dtype), copy=False)


class Owner(Protocol):
    """What a handle, and a call that is being staged, need of their `Device`."""

    context: Context
    default_stream: Stream

    @property
    def info(self) -> BackendInfo: ...

    @property
    def chip(self) -> Chip: ...

    def execute(self, command: commands.Command) -> Any: ...

    def empty(self, shape: ShapeLike, dtype: npt.DTypeLike, *, label: str = "") -> Tensor: ...

    def tensor(self, array: npt.ArrayLike, *, label: str = "") -> Tensor: ...


@dataclass(frozen=True)
class Handle:
    device: Owner = field(repr=False)
    id: int


class Buffer(Handle):
    """Raw device memory. Use it in a `with` block or call `free`: one that is left over is a leak."""

    def view(self, shape: ShapeLike, dtype: npt.DTypeLike, offset: int = 0) -> Tensor:
        """A tensor `offset` bytes into the buffer. Its bounds are checked when it is used."""
        return Tensor(self, as_shape(shape), resolve_dtype(dtype), as_integer("an offset", offset))

    def free(self) -> None:
        self.device.execute(commands.Free(self.id))

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with cleaning_up(after=error):
            self.free()


@dataclass(frozen=True)
class Tensor:
    """Contiguous elements in device memory."""

    buffer: Buffer
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0

    @property
    def device(self) -> Owner:
        return self.buffer.device

    @property
    def ref(self) -> commands.TensorRef:
        return commands.TensorRef(self.buffer.id, self.offset, name_of(self.dtype), self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> Tensor:
        """A run of rows, in the same memory."""
        if not self.shape or not isinstance(rows, slice) or rows.step not in (None, 1):
            raise InputError(f"a device tensor is sliced along its first axis with step 1, not by {rows!r}")
        kept = range(self.shape[0])[rows]
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return Tensor(self.buffer, (len(kept), *self.shape[1:]), self.dtype, self.offset + kept.start * row_bytes)

    def __array__(self, *args: object, **kwargs: object) -> Array:
        raise InputError("a device tensor is not a numpy array: wait for its stream, then call its read()")

    def write(self, array: npt.ArrayLike) -> None:
        """Copy from the host, now. It does not wait for queued work."""
        host = as_host_array(array)
        if (host.shape, host.dtype) != (self.shape, self.dtype):
            raise InputError(f"cannot write {host.dtype}{list(host.shape)} to a tensor of {self.ref}")
        self.device.execute(commands.Write(self.ref, as_bytes(host).data))

    def read(self) -> Array:
        """Copy to the host, now. It does not wait for queued work: synchronize first.

        If some elements were never written, the result is a `PartlyWritten`, whose other elements can be indexed.
        """
        read = commands.Read(self.ref)
        array: Array = array_read(read, self.device.execute(read), f"buffer {self.buffer.id}")
        return array

    def point_to(self, target: Tensor) -> None:
        """Store the device address of `target` in this tensor, which must be eight bytes long."""
        if self.nbytes != 8:
            raise InputError(f"a pointer takes 8 bytes, and {self.ref} has {self.nbytes}")
        self.device.execute(commands.WritePointer(self.ref, owned_by(self.device, target, Tensor).ref))

    def copy_from(self, source: Tensor, *, stream: Stream | None = None) -> None:
        """Queue a copy within the device."""
        if owned_by(self.device, source, Tensor).nbytes != self.nbytes:
            raise InputError(f"cannot copy {source.ref} ({source.nbytes} bytes) to {self.ref} ({self.nbytes} bytes)")
        self.device.execute(commands.Copy(source.ref, self.ref, stream=id_of_stream(self.device, stream)))

    def fill_bytes(self, byte: int = 0, *, stream: Stream | None = None) -> None:
        """Queue a memset."""
        if byte not in range(256):
            raise InputError(f"{byte!r} is not a byte")
        self.device.execute(commands.Fill(self.ref, int(byte), stream=id_of_stream(self.device, stream)))

    def free(self) -> None:
        """Free the whole buffer that the tensor lies in."""
        self.buffer.free()


class Event(Handle):
    def synchronize(self) -> None:
        self.device.execute(commands.SynchronizeEvent(self.id))


class Stream(Handle):
    """A queue of work. Work on different streams is unordered unless an event orders it."""

    def synchronize(self) -> None:
        self.device.execute(commands.Synchronize(self.id))

    def record(self) -> Event:
        """An event that completes when the work queued so far has."""
        event = Event(self.device, self.device.context.next_id("event"))
        self.device.execute(commands.RecordEvent(event.id, self.id))
        return event

    def wait(self, event: Event) -> None:
        self.device.execute(commands.WaitEvent(self.id, owned_by(self.device, event, Event).id))

    def destroy(self) -> None:
        self.device.execute(commands.DestroyStream(self.id))


_Owned = TypeVar("_Owned", bound=Handle | Tensor)


def owned_by(device: Owner, handle: _Owned, kind: type[_Owned]) -> _Owned:
    """Ids repeat from device to device, so a stranger's would name something else here."""
    if not isinstance(handle, kind):
        raise InputError(f"expected some {kind.__name__} of this device, and got {type(handle).__name__}")
    if handle.device is not device:
        handle.device.context.check_open()
        raise InputError(f"{handle!r} belongs to another device")
    return handle


def id_of_stream(device: Owner, stream: Stream | None) -> int:
    return 0 if stream is None else owned_by(device, stream, Stream).id
