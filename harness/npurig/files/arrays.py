"""Arrays in `.npy` and raw files, for the commands. They are mapped, not read, and never unpickled."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib import format as npy

from npurig.device.dtypes import DTYPES, Array, resolve_dtype
from npurig.device.errors import InputError
from npurig.files.paths import atomic_files

_HEADER_BYTES = 1 << 14  # numpy itself refuses a header of more than 10,000


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int


class ArrayFile:
    """A file whose header, if it has one, has been read and checked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._header = _read_header(path)
        self.is_raw = self._header is None
        self.names_its_type = self._header is not None and self._header.dtype.name in DTYPES

    def read(self, dtype: str | None = None) -> Array:
        """`dtype` is needed unless the file names its type, and must then agree with it. A raw file is flat."""
        return _load(self.path, self._header, None if dtype is None else resolve_dtype(dtype))


def save_arrays(arrays: Mapping[Path, Array]) -> None:
    """Write all the files or none. One named `.bin` gets raw bytes, and any other the `.npy` format."""
    with atomic_files() as drafts:
        for path, array in arrays.items():
            with drafts.of(path) as draft:
                save_array(draft, array, raw=path.suffix.lower() == ".bin")


def save_array(draft: Path, array: Array, *, raw: bool = False) -> None:
    with draft.open("wb") as file:
        if raw:
            file.write(np.ravel(array).view(np.uint8).data)
        else:
            # Given a real file, numpy writes through C's buffer, and ignores an error when it flushes that.
            writer: Any = SimpleNamespace(write=file.write)
            npy.write_array(writer, np.asarray(array), allow_pickle=False)


def _read_header(path: Path) -> _Header | None:
    """None for a raw file."""
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
    if not head:
        raise InputError(f"{path}: the file is empty")
    if not head.startswith(npy.MAGIC_PREFIX):
        if path.suffix.lower() in (".npy", ".npz", ".pt", ".pth", ".pkl", ".safetensors", ".csv", ".txt"):
            raise InputError(f"{path}: not in .npy format; write one array with numpy.save, or raw bytes to a .bin")
        return None
    # numpy.save writes float8_e5m2 as a one-byte float, which numpy's own reader then rejects.
    is_e5m2 = re.match(rb"[^{]*\{'descr': '[<|]f1'", head[10:])
    stream = io.BytesIO(head.replace(b"f1'", b"u1'", 1) if is_e5m2 else head)
    try:
        major, _ = npy.read_magic(stream)
        if major not in (1, 2, 3):
            raise ValueError(f"unknown format version {major}")
        shape, fortran_order, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)
        if min(shape, default=0) < 0:
            raise ValueError(f"shape {shape}")
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError) as error:
        raise InputError(f"{path}: damaged .npy header: {error}") from None
    if dtype.hasobject:
        raise InputError(f"{path}: holds pickled Python objects, which are never loaded; save a numeric array")
    if dtype.name not in (*DTYPES, "void8", "void16") or dtype.names:
        raise InputError(f"{path}: holds elements of type {dtype}, and only {', '.join(DTYPES)} can be compared")
    return _Header(shape, fortran_order, DTYPES["float8_e5m2"] if is_e5m2 else dtype, stream.tell())


def _load(path: Path, header: _Header | None, given: np.dtype[Any] | None) -> Array:
    size = path.stat().st_size
    if header is None:
        if given is None:
            raise InputError(f"{path}: a raw file does not name its type; give --dtype")
        if size % given.itemsize:
            raise InputError(f"{path}: {size:,} bytes is not a whole number of {given.name} elements")
        header = _Header((size // given.itemsize,), False, given, 0)
    dtype = _stored_dtype(path, header.dtype, given)
    needed, held = math.prod(header.shape) * dtype.itemsize, size - header.offset
    if held != needed:
        raise InputError(f"{path}: {dtype.name}{list(header.shape)} takes {needed:,} bytes, but the file has {held:,}")
    data = np.memmap(path, np.uint8, "r")[header.offset :]
    try:
        return np.asarray(data).view(dtype).reshape(header.shape, order="F" if header.fortran_order else "C")
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: damaged .npy header: {error}") from None


def _stored_dtype(path: Path, stored: np.dtype[Any], given: np.dtype[Any] | None) -> np.dtype[Any]:
    if stored.name in DTYPES:
        if given is not None and given.name != stored.name:
            raise InputError(f"{path}: holds {stored.name}, not the {given.name} that was given")
        return stored
    # numpy.save keeps only the width of a type that numpy does not know.
    if given is None:
        if stored.itemsize == 2:
            return DTYPES["bfloat16"]
        raise InputError(f"{path}: numpy.save did not record which 8-bit type this is; give --dtype float8_e4m3fn")
    if given.itemsize != stored.itemsize:
        raise InputError(f"{path}: holds {stored.itemsize}-byte elements, which cannot be {given.name}")
    return given
