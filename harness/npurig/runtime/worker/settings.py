"""The environment variables that govern workers and leases."""

from __future__ import annotations

import math
import os
from pathlib import Path

from npurig.device.errors import InputError
from npurig.files.paths import user_path

COMMAND_SECONDS = 120
_LONGEST_WAIT = 7 * 24 * 3600


def command_timeout(default: float = COMMAND_SECONDS) -> float:
    """The seconds that one command may take before its worker is killed."""
    return _seconds("NPURIG_TIMEOUT", default)


def lease_timeout() -> float:
    return _seconds("NPURIG_LEASE_TIMEOUT", 1800)


def lock_folder() -> Path:
    # Not TMPDIR: every user and container on the host must arrive at the same folder.
    return user_path(os.environ.get("NPURIG_LOCK_DIR") or "/tmp/npurig-locks")


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable)
    try:
        seconds = float(text) if text else default
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_WAIT:
        raise InputError(f"{variable} is {text!r}; it must be a number of seconds above 0 and up to {_LONGEST_WAIT}")
    return seconds
