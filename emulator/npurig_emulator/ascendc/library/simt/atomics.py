"""A thread's atomics. Each returns the old value."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.threads.calls import Atomic
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.simt.operands import dtypes_of

_UNSIGNED = "uint32_t uint64_t"
_INTEGERS = f"int32_t int64_t {_UNSIGNED}"
_NUMBERS = f"{_INTEGERS} float"
_WITH_HALVES = f"{_NUMBERS} half bfloat16_t"
_ATOMICS: dict[str, tuple[str, Callable[..., Array | None]]] = {
    "add": (_WITH_HALVES, np.add),
    "sub": (_NUMBERS, np.subtract),
    "max": (_WITH_HALVES, np.fmax),
    "min": (_WITH_HALVES, np.fmin),
    "and": (_INTEGERS, np.bitwise_and),
    "or": (_INTEGERS, np.bitwise_or),
    "xor": (_INTEGERS, np.bitwise_xor),
    "exch": (_NUMBERS, lambda old, new: new),
    "inc": (_UNSIGNED, lambda old, last: np.where(old >= last, np.zeros_like(old), old + np.ones_like(old))),
    "dec": (_UNSIGNED, lambda old, last: np.where((old == 0) | (old > last), last, old - np.ones_like(old))),
    "cas": (_NUMBERS, lambda old, expected, new: new if old.tobytes() == expected.tobytes() else None),
}

LIBRARY = Library("")
SIMT = Library("AscendC::Simt")


def _atomic(name: str, site: Site) -> Run:
    allowed, function = _ATOMICS[name]
    if "T" in site.template:
        site.element(allowed=allowed)
    return Atomic(site.name, site.place, function, dtypes_of(site)[0])


for _name, (_types, _) in _ATOMICS.items():
    _operands = "T expected, T value" if _name == "cas" else "T value"
    for _space in ("__gm__ ", "__ubuf__ "):
        SIMT.call(f"template <class T> T Atomic{_name.title()}({_space}T* address, {_operands})")(
            partial(_atomic, _name)
        )
    for _type in _types.split():
        for _space in ("__gm__ ", "") if "64" in _type else ("__gm__ ", "__ubuf__ ", ""):
            _signature = f"T asc_atomic_{_name}({_space}T* address, {_operands})".replace("T", _type)
            LIBRARY.call(_signature)(partial(_atomic, _name))
