"""Telling a fault from a refusal, for the wrappers that must carry on after either."""

from __future__ import annotations

from npurig.device.acl_codes import is_fatal
from npurig.device.commands import DestroyStream, Free, Synchronize, Unload, UnloadModel
from npurig.device.errors import AclError, DeviceFaultError

CLEANUP = (Free, Unload, UnloadModel, DestroyStream, Synchronize)
"""What succeeds after a fault has taken the device's state, so that the fault is blamed once."""


def is_fault(error: BaseException | None) -> bool:
    """Whether the device's state is lost, as opposed to one command having been refused."""
    return isinstance(error, DeviceFaultError) or (isinstance(error, AclError) and is_fatal(error.code))
