"""The health check that a card passes before any test runs in a new process on it."""

from __future__ import annotations

import numpy as np

from npurig.device.acl_codes import is_fatal, remedy_for
from npurig.device.backend import Backend
from npurig.device.errors import AclError, BackendUnavailableError, UnsupportedError
from npurig.device.faults import is_fault
from npurig.runtime.device import Device

PROBE_CASE = "npurig: health probe"
_CARD_UNUSABLE = (507033, 207001, 207018)  # it does not start, or another job has all its memory
_RUNTIME_FAILURES = range(507000, 508000)


def blames_card(error: AclError) -> bool:
    """As opposed to the installation, for which retiring one card after another would only hide the cause."""
    if remedy_for(error.code) is None:
        return is_fault(error) or error.code in _RUNTIME_FAILURES
    return is_fatal(error.code) or error.code in _CARD_UNUSABLE


def probe(backend: Backend, *, adds: bool) -> str | None:
    """What the card got wrong, or None."""
    values = np.arange(256, dtype=np.float16)
    with Device(backend, case=PROBE_CASE, keep_backend=True) as device:
        copy = device.empty(values.shape, values.dtype)
        copy.copy_from(device.tensor(values))
        device.synchronize()
        if not np.array_equal(copy.read(), values):
            return "a copy came back changed"
        if not adds:
            return None
        try:
            return None if np.array_equal(device.ops.add(copy, copy), 2 * values) else "an addition came out wrong"
        except (AclError, BackendUnavailableError, UnsupportedError) as error:
            if isinstance(error, AclError) and blames_card(error):
                raise
            return None  # a host with no operator package can still run kernels
