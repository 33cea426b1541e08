"""An operator's C signature, and Python values as the arguments that it declares."""

from __future__ import annotations

import numbers
import re
import reprlib
from contextlib import suppress
from typing import Any

import numpy as np

from npurig.device.commands import Value
from npurig.device.dtypes import DTYPES, as_numpy, is_float, is_torch_tensor, resolve_dtype
from npurig.device.errors import InputError, unknown_name

TENSOR, TENSOR_LIST, SCALAR, SCALAR_LIST = "aclTensor*", "aclTensorList*", "aclScalar*", "aclScalarList*"
TEXT, DATA_TYPE = "char*", "aclDataType"
NUMBERS = {
    **{f"{name}_t": name for name in DTYPES if "int" in name},
    "bool": "bool",
    "int": "int32",
    "float": "float32",
    "double": "float64",
}
ARRAYS = {"aclIntArray*": "int64", "aclFloatArray*": "float32", "aclBoolArray*": "bool"}
_CTYPES = (TENSOR, TENSOR_LIST, SCALAR, SCALAR_LIST, TEXT, DATA_TYPE, *NUMBERS, *ARRAYS)
_PHASE_ONE_RESULTS = ["uint64_t*", "aclOpExecutor**"]

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FUNCTION = re.compile(r"\b(\w+?)(?:GetWorkspaceSize)?\s*\(([^()]*)\)\s*;?\s*$", re.ASCII)
_PARAMETER = re.compile(r"(.*?[\s*])(\w+)", re.ASCII | re.DOTALL)


def parse_signature(signature: str) -> tuple[str, dict[str, str]]:
    """The C symbol and each parameter's type. The first-phase declaration may be pasted whole from its header."""
    function = _FUNCTION.search(_COMMENT.sub(" ", signature))
    if not function:
        raise InputError(f"{signature!r} is not a C declaration such as 'aclnnAbs(const aclTensor *x, aclTensor *y)'")
    symbol, declarations = function.groups()
    ctypes: dict[str, str] = {}
    for declaration in map(str.strip, declarations.split(",")):
        parameter = _PARAMETER.fullmatch(declaration)
        if not parameter or parameter[2] in ctypes:
            raise InputError(f"{symbol}: the parameter {declaration!r} needs a type and a name of its own")
        ctypes[parameter[2]] = re.sub(r"\bconst\b|\s", "", parameter[1])
    if list(ctypes.values())[-2:] == _PHASE_ONE_RESULTS:
        ctypes = dict(list(ctypes.items())[:-2])
    for name, ctype in ctypes.items():
        if ctype not in _CTYPES:
            raise unknown_name(f"type of {symbol}'s parameter {name}:", ctype, _CTYPES)
    return symbol, ctypes


def host_value(name: str, ctype: str, value: Any) -> Value:
    """`value` exactly as a C function that declares `ctype` would receive it."""
    if is_torch_tensor(value):
        value = as_numpy(value)[()]
    if value is None and ctype.endswith("*"):
        return Value(name, "", None)
    if ctype == TEXT and isinstance(value, str) and "\0" not in value:
        return Value(name, "", value)
    if ctype == DATA_TYPE and value is not None:
        return Value(name, "", resolve_dtype(value).name)
    if ctype in NUMBERS:
        return Value(name, NUMBERS[ctype], _number(name, NUMBERS[ctype], value))
    with suppress(ValueError):  # a ragged list
        array = as_numpy(value)
        dtype = ARRAYS.get(ctype, array.dtype.name)
        if ctype == SCALAR and array.ndim == 0 and dtype in DTYPES:
            return Value(name, dtype, _number(name, dtype, array[()]))
        if ctype in (SCALAR_LIST, *ARRAYS) and array.ndim == 1 and dtype in DTYPES:
            return Value(name, dtype, tuple(_number(name, dtype, member) for member in value))
    raise not_of_type(name, ctype, value)


def not_of_type(name: str, ctype: str, value: Any) -> InputError:
    return InputError(f"argument {name!r} is declared as {ctype}, and {reprlib.repr(value)} cannot be one")


def _number(name: str, dtype_name: str, value: Any) -> bool | int | float:
    dtype = DTYPES[dtype_name]
    plain = value.item() if isinstance(value, np.generic) else value
    if is_float(dtype) and isinstance(plain, numbers.Real):
        with np.errstate(over="ignore"), suppress(OverflowError):
            return float(dtype.type(float(plain)))
    if dtype.kind == "b" and isinstance(plain, int) and plain in (0, 1):
        return bool(plain)
    if dtype.kind in "iu" and isinstance(plain, int) and np.iinfo(dtype).min <= plain <= np.iinfo(dtype).max:
        return int(plain)
    raise InputError(f"argument {name!r} is declared as {dtype_name}, which cannot hold {reprlib.repr(value)}")
