"""What goldens import from `ttk.utilities`, for a machine that lacks TTK."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig.device.errors import NotModelledError
from npurig.projects.cases.narrow_types import NARROW, numpy_type

_IN_TORCH = {
    **{name: name for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2")},
    "float8_e8m0": "float8_e8m0fnu",
}
"""The types that torch has and does not take from numpy."""


def numpy_to_torch_tensor(array: Array | None, is_complex32: bool = False) -> Any:
    torch = importlib.import_module("torch")
    if array is None:
        return None
    if name := _IN_TORCH.get(array.dtype.name):
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))
    if array.dtype.name in NARROW:
        raise NotModelledError(f"npurig's numpy_to_torch_tensor takes no {array.dtype.name}: put TTK on PYTHONPATH")
    return torch.from_numpy(array).view(torch.complex32) if is_complex32 else torch.from_numpy(array)


def torch_to_numpy_tensor(tensor: Any) -> Any:
    torch = importlib.import_module("torch")
    if tensor is None:
        return None
    for name, in_torch in _IN_TORCH.items():
        if str(tensor.dtype) == f"torch.{in_torch}":
            return tensor.view(torch.int16 if name == "bfloat16" else torch.int8).numpy().view(numpy_type(name))
    return (tensor.view(torch.float16) if tensor.dtype == torch.complex32 else tensor).numpy()


def _scalar_type(name: str) -> type[np.generic]:
    found: type[np.generic] = numpy_type(name).type
    return found


@cache
def stand_ins() -> dict[str, ModuleType]:
    """By name. There are none if TTK itself can be imported."""
    if "ttk" in sys.modules or importlib.util.find_spec("ttk"):
        return {}
    helpers: dict[str, Any] = {f"numpy_{name}": partial(_scalar_type, name) for name in (*_IN_TORCH, *NARROW)}
    helpers |= {each.__name__: each for each in (numpy_to_torch_tensor, torch_to_numpy_tensor)}
    top, utilities, dtypes = modules = [ModuleType(each) for each in ("ttk", "ttk.utilities", "ttk.utilities.dtypes")]
    vars(top).update(utilities=utilities, __path__=[])
    vars(utilities).update(helpers, dtypes=dtypes, __path__=[])
    vars(dtypes).update(helpers)
    return {each.__name__: each for each in modules}
