"""Element types. Commands name them by numpy's or ml_dtypes' own name."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import numpy.typing as npt

from npurig.device.errors import InputError, unknown_name

__all__ = ["DTYPES"]

Array: TypeAlias = npt.NDArray[Any]
Bytes: TypeAlias = npt.NDArray[np.uint8]

POISON_BYTE = 0xFF
"""What fresh emulated memory holds. It reads as NaN in every float type."""

_FLOATS: tuple[Any, ...] = (
    np.float16,
    np.float32,
    np.float64,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
)
_OTHERS = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "complex64", "complex128")
DTYPES: dict[str, np.dtype[Any]] = {dtype.name: dtype for dtype in map(np.dtype, (*_FLOATS, *_OTHERS))}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# As in Ascend C, and unlike numpy, `float` and `int` are 32 bits wide.
_ALIASES = {
    **dict.fromkeys(("half", "fp16", "f16"), "float16"),
    **dict.fromkeys(("float", "fp32", "f32"), "float32"),
    **dict.fromkeys(("double", "fp64", "f64"), "float64"),
    **dict.fromkeys(("e4m3", "fp8_e4m3fn", "float8_e4m3"), "float8_e4m3fn"),
    **dict.fromkeys(("e5m2", "fp8_e5m2"), "float8_e5m2"),
    "bf16": "bfloat16",
    "int": "int32",
}


def resolve_dtype(dtype: npt.DTypeLike) -> np.dtype[Any]:
    """The native-endian dtype for a numpy type, or for a name as users write it (`half`, `BF16`, `int32_t`)."""
    if isinstance(dtype, np.dtype) and dtype in _NAMES:
        return DTYPES[_NAMES[dtype]]
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str):
        name = dtype.strip().lower().removesuffix("_t")
        name = _ALIASES.get(name, name)
        if name not in DTYPES:
            raise unknown_name("dtype", dtype, DTYPES)
        return DTYPES[name]
    try:
        return DTYPES[np.dtype(dtype).name]
    except (KeyError, TypeError):
        raise InputError(f"a device holds no elements of type {dtype!r}; it has {', '.join(DTYPES)}") from None


def name_of(dtype: np.dtype[Any]) -> str:
    """As `dtype.name`, which numpy works out anew each time."""
    return _NAMES.get(dtype) or dtype.name


def is_torch_tensor(value: object) -> bool:
    """Whoever has one has imported torch, so npurig need not."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_numpy(value: Any) -> Array:
    """As `numpy.asarray`, which refuses torch's tensors if they need a gradient or are of a type that numpy lacks."""
    if isinstance(value, list | tuple) and value and is_torch_tensor(value[0]):
        return np.asarray([as_numpy(each) for each in value])
    if not is_torch_tensor(value):
        return np.asarray(value)
    torch, dtype = sys.modules["torch"], resolve_dtype(value.dtype)
    if value.device.type != "cpu":
        raise InputError(f"a torch tensor must be on the CPU, and this one is on {value.device}: pass tensor.cpu()")
    if value.layout != torch.strided:
        raise InputError(f"a torch tensor must be dense, and this one is {value.layout}: pass tensor.to_dense()")
    plain = value.detach().resolve_conj().resolve_neg()
    if is_float(dtype) and dtype.itemsize <= 2:
        plain = plain.view(torch.int16 if dtype.itemsize == 2 else torch.int8)
    return np.asarray(plain.numpy().view(dtype))


def is_float(dtype: np.dtype[Any]) -> bool:
    """True for real floating-point types. numpy's own test misses bfloat16 and fp8."""
    return dtype.type in _FLOATS


def as_bytes(array: Array) -> Bytes:
    """The elements' bytes in C order, without a copy if the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
