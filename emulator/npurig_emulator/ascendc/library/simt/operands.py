"""Declaring a thread's functions of numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.threads.calls import Lanewise
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site

_SPELLINGS = {"int": "int32_t", "long long": "int64_t", "unsigned long long": "uint64_t"}


def dtypes_of(site: Site) -> tuple[np.dtype[Any], ...]:
    return tuple(each.dtype for each in site.parameters if isinstance(each, types.Scalar))


def dtype_named(spelling: str) -> np.dtype[Any]:
    return types.SCALARS[_SPELLINGS.get(spelling, spelling)].dtype


def add_lanewise(
    library: Library, result: str, name: str, parameters: str, function: Callable[..., Array], *, exact: bool = True
) -> None:
    """It wins over the C library's function of that name, if the source includes one."""

    def bind(site: Site) -> Run:
        return Lanewise(name, site.place, function, dtypes_of(site), dtype_named(result), exact)

    library.call(f"{result} {name}({parameters}) __npurig_preferred")(bind)
