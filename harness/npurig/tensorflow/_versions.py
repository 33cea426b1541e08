"""The format version of what a `.keras` file's configuration holds of each class here."""

from __future__ import annotations

from typing import Any

from npurig.device.errors import InputError

_KEY, _VERSION = "format_version", 1


def stamped(config: dict[str, Any]) -> dict[str, Any]:
    return config | {_KEY: _VERSION}


def unstamped(config: dict[str, Any], kind: type) -> dict[str, Any]:
    if config.get(_KEY) != _VERSION:
        raise InputError(
            f"this {kind.__name__} has format version {config.get(_KEY)}, and this release of npurig reads {_VERSION}"
        )
    return {key: value for key, value in config.items() if key != _KEY}
