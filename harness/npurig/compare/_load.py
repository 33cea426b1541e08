"""Arrays from `.npy` and raw files. They are mapped, not read, and never unpickled."""

from __future__ import annotations

import io
import math
import re
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from npurig.compare._floats import DType
from npurig.device.dtypes import DTYPES, Array, resolve_dtype
from npurig.device.errors import InputError

_HEADER_BYTES = 1 << 14  # numpy itself refuses a header of more than 10,000


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: DType
    offset: int


def load_pair(
    actual: Path, expected: Path, dtype: str | None, expected_dtype: str | None, shape: str | None
) -> tuple[Array, Array]:
    """Both arrays. `dtype` serves whichever file does not name its type, and a raw file takes the other's shape."""
    headers = _read_header(actual), _read_header(expected)
    given = None if dtype is None else resolve_dtype(dtype)
    given_expected = None if expected_dtype is None else resolve_dtype(expected_dtype)
    # An option that no file needs is still a claim about one, and is checked rather than ignored.
    serves_expected = given_expected is None and not _names_its_type(headers[1])
    arrays = [
        _load(actual, headers[0], None if serves_expected and _names_its_type(headers[0]) else given),
        _load(expected, headers[1], given if serves_expected else given_expected),
    ]
    if shape is not None:
        return _reshape(actual, arrays[0], shape), _reshape(expected, arrays[1], shape)
    if arrays[0].size == arrays[1].size and None in headers:
        known = arrays[0 if headers[0] else 1].shape
        return arrays[0].reshape(known), arrays[1].reshape(known)
    return arrays[0], arrays[1]


def _names_its_type(header: _Header | None) -> bool:
    return header is not None and header.dtype.name in DTYPES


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


def _load(path: Path, header: _Header | None, given: DType | None) -> Array:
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


def _stored_dtype(path: Path, stored: DType, given: DType | None) -> DType:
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


def _reshape(path: Path, array: Array, shape: str) -> Array:
    sizes = re.split(r"\s*[,x*]\s*|\s+", shape.lower().strip().strip("()[]").strip(", "))
    if not all(re.fullmatch(r"[0-9]{1,18}|-1", size) for size in sizes):
        raise InputError(f"shape {shape!r}: write whole numbers, as in 4096,64 or -1,64")
    try:
        return array.reshape([int(size) for size in sizes])
    except ValueError:
        raise InputError(f"{path}: its {array.size:,} {array.dtype.name} elements do not make shape {shape}") from None
