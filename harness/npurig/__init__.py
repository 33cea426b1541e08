"""A test and emulation harness for Huawei Ascend NPUs.

PYTEST_DONT_REWRITE: `npurig run` has imported this package before pytest starts.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npurig.compare import assert_close as assert_close
    from npurig.device._device import Device as Device
    from npurig.device._handles import Buffer as Buffer
    from npurig.device._handles import Event as Event
    from npurig.device._handles import Stream as Stream
    from npurig.device._handles import Tensor as Tensor
    from npurig.device._kernels import InOut as InOut
    from npurig.device._kernels import Out as Out
    from npurig.device._kernels import Workspace as Workspace
    from npurig.device._open import open_device as open_device
    from npurig.device._open import open_devices as open_devices
    from npurig.device._operator import Operator as Operator
    from npurig.device.errors import *  # noqa: F403

# pytest imports this package in every project where it is installed, so names are imported on first use.
_EXPORTS = {
    "npurig.compare": "assert_close",
    "npurig.device._device": "Device",
    "npurig.device._handles": "Buffer Event Stream Tensor",
    "npurig.device._kernels": "InOut Out Workspace",
    "npurig.device._open": "open_device open_devices",
    "npurig.device._operator": "Operator",
    "npurig.device.errors": "RigError AclError BackendUnavailableError CompileError DeviceFaultError DeviceLostError "
    "Divergence Finding InputError NotModelledError StaleHandleError StaleRecordingError UnsupportedError",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("npurig")
        if name not in _HOMES:
            raise AttributeError(f"module 'npurig' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
