"""A test and emulation harness for Huawei Ascend NPUs.

PYTEST_DONT_REWRITE: `npurig run` has imported this package before pytest starts.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npurig.compare import assert_close as assert_close
    from npurig.device.errors import *  # noqa: F403
    from npurig.projects.operators.arguments import Formatted as Formatted
    from npurig.projects.operators.project import OperatorProject as OperatorProject
    from npurig.projects.operators.project import load_operator as load_operator
    from npurig.projects.operators.sweep import sweep as sweep
    from npurig.projects.programs.running import ProgramResult as ProgramResult
    from npurig.projects.programs.running import run_program as run_program
    from npurig.runtime.device import Device as Device
    from npurig.runtime.handles import Buffer as Buffer
    from npurig.runtime.handles import Event as Event
    from npurig.runtime.handles import Stream as Stream
    from npurig.runtime.handles import Tensor as Tensor
    from npurig.runtime.kernels import InOut as InOut
    from npurig.runtime.kernels import Out as Out
    from npurig.runtime.kernels import Workspace as Workspace
    from npurig.runtime.opening import open_device as open_device
    from npurig.runtime.opening import open_devices as open_devices
    from npurig.runtime.operator import Operator as Operator

# pytest imports this package in every project where it is installed, so names are imported on first use.
_EXPORTS = {
    "npurig.compare": "assert_close",
    "npurig.projects.operators.arguments": "Formatted",
    "npurig.projects.operators.project": "OperatorProject load_operator",
    "npurig.projects.operators.sweep": "sweep",
    "npurig.projects.programs.running": "ProgramResult run_program",
    "npurig.runtime.device": "Device",
    "npurig.runtime.handles": "Buffer Event Stream Tensor",
    "npurig.runtime.kernels": "InOut Out Workspace",
    "npurig.runtime.opening": "open_device open_devices",
    "npurig.runtime.operator": "Operator",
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
