"""The format version of what a `.keras` file's configuration holds of each class here."""

from __future__ import annotations

from typing import Any

from npurig.device.errors import InputError

_KEY = "format_version"


def stamped(config: dict[str, Any], version: int = 1) -> dict[str, Any]:
    return config | {_KEY: version}


def unstamped(config: dict[str, Any], kind: type, latest: int = 1) -> dict[str, Any]:
    if config.get(_KEY) not in range(1, latest + 1):
        raise InputError(
            f"this {kind.__name__} has format version {config.get(_KEY)}, "
            f"and this release of npurig reads up to {latest}"
        )
    return {key: value for key, value in config.items() if key != _KEY}
