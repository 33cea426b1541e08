"""The environment variables that shape the pretended host."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from npurig.cann.declarations import FUNCTIONS
from npurig.device.errors import InputError, unknown_name
from npurig.runtime.operator import DECLARED_SYMBOLS

VERSIONS = ("9.3", "9.1", "9.0", "8.5", "8.1")
SOC = "_NPURIG_LOOPBACK_SOC"
"""How the chosen chip reaches the worker."""

_FAULTS = "NPURIG_LOOPBACK_FAULTS"
_PACKAGES = "NPURIG_LOOPBACK_PACKAGES"
_VARIABLES = ("NPURIG_LOOPBACK_CANN", "NPURIG_LOOPBACK_CARDS", _PACKAGES, _FAULTS)
_MAX_CARDS = 64
_FAULT = re.compile(r"(hang|crash|[1-9]\d{0,8})\s+(\w+)(?:\s+card=(\d{1,4}))?(?:\s+case=(.+))?", re.ASCII | re.I)


@dataclass(frozen=True)
class Fault:
    action: str
    """`hang`, `crash`, or a status to return."""
    function: str
    card: int | None
    case: str
    """A part of the test's name."""


def version(environ: Mapping[str, str]) -> str:
    chosen = environ.get("NPURIG_LOOPBACK_CANN", "").strip() or VERSIONS[0]
    if chosen not in VERSIONS:
        raise InputError(f"NPURIG_LOOPBACK_CANN is {chosen!r}, and must be one of {', '.join(VERSIONS)}")
    return chosen


def card_count(environ: Mapping[str, str]) -> int:
    text = environ.get("NPURIG_LOOPBACK_CARDS", "").strip() or "8"
    if not (text.isdecimal() and len(text) < 3 and int(text) <= _MAX_CARDS):
        raise InputError(f"NPURIG_LOOPBACK_CARDS is {text!r}, and must be a number up to {_MAX_CARDS}")
    return int(text)


def packaged_operators(environ: Mapping[str, str]) -> list[str]:
    """The types of the operator projects whose packages are installed."""
    return re.findall(r"\w+", environ.get(_PACKAGES, ""))


def faults(environ: Mapping[str, str]) -> list[Fault]:
    found = []
    for entry in filter(None, map(str.strip, re.split(r"[;\n]", environ.get(_FAULTS, "")))):
        match = _FAULT.fullmatch(entry)
        if match is None:
            raise InputError(f"{_FAULTS}: {entry!r} is not 'hang|crash|STATUS FUNCTION [card=N] [case=TEXT]'")
        action, function, card, case = match.groups()
        if function not in FUNCTIONS and not function.startswith("aclnn"):
            raise unknown_name(f"function in {_FAULTS}:", function, FUNCTIONS)
        found.append(Fault(action.lower(), function, None if card is None else int(card), case or ""))
        if card is not None and int(card) >= card_count(environ):
            raise InputError(f"{_FAULTS}: {entry!r} names a card that is not there; they count from 0")
    return found


def check_names(environ: Mapping[str, str]) -> None:
    for name in environ:
        if name.startswith(_FAULTS.removesuffix("FAULTS")) and name not in _VARIABLES:
            raise unknown_name("variable", name, _VARIABLES)


def check_operators(environ: Mapping[str, str]) -> None:
    """For when a device is opened, by when the tests have been imported and have defined their own operators."""
    symbols = sorted(symbol for symbol in DECLARED_SYMBOLS if symbol.startswith("aclnn"))
    known = [*FUNCTIONS, *symbols, *(f"{symbol}GetWorkspaceSize" for symbol in symbols)]
    for fault in faults(environ):
        if fault.function not in known:
            raise unknown_name(f"function in {_FAULTS}:", fault.function, symbols)
