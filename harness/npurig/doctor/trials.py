"""Small computations that show whether a device works."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from npurig.device.backend import Backend
from npurig.device.errors import NotSimulatedError, RigError
from npurig.embedding import HashTable
from npurig.runtime.device import Device

_KERNEL = '#include "kernel_operator.h"\nextern "C" __global__ __vector__ void nothing(GM_ADDR unused) {}\n'


class Check(NamedTuple):
    subject: str
    status: Literal["ok", "note", "gap"]
    """A note is something that is missing, and that fails no test."""
    detail: str


Trial = Callable[[str, Device], Check]


def try_adding(subject: str, device: Device) -> Check:
    if device.chip.models_only:
        return Check(subject, "ok", "it opens and copies; on this chip npurig runs offline models only")
    (total,) = device.ops.add(np.array([1], np.float32), np.array([2], np.float32))
    return Check(subject, "ok" if total == 3 else "gap", f"1 + 2 = {total:g}")


def try_compiling(subject: str, device: Device) -> Check:
    device.load(device.compile(_KERNEL))
    return Check(subject, "ok", "a kernel compiles and loads")


def try_hash_table(subject: str, device: Device) -> Check:
    """Init and import return nothing, so only the rows show that they ran."""
    table = HashTable(device, capacity=4, dim=2, init_range=(1, 2))
    table.assign([1], np.array([[3, 4]], np.float32))
    assigned, new = table.lookup([1, 2]).tolist()
    if assigned != [3, 4] or not all(1 <= value <= 2 for value in new):
        found = f"a row set to [3, 4] reads {assigned}, and a new row between 1 and 2 reads {new}"
        return Check(subject, "gap", f"{found}. Do not trust hash tables on this CANN")
    works = f"a table on the {table.route} keeps its rows"
    if reasons := dict.fromkeys(device.info.lacks.values()):
        return Check(subject, "note", f"{works}. Some cases will be skipped: {'; '.join(reasons)}")
    return Check(subject, "ok", works)


def attempt(backend: Backend, subject: str, trial: Trial) -> Check:
    try:
        with Device(backend, case="npurig doctor", keep_backend=True) as device:
            return trial(subject, device)
    except NotSimulatedError as error:
        return Check(subject, "note", str(error))
    except RigError as error:
        return Check(subject, "gap", str(error))
