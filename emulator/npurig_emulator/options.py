"""The emulator's settings."""

from __future__ import annotations

from dataclasses import dataclass

from npurig.device.chips import DEFAULT_SOC


@dataclass(frozen=True, kw_only=True)
class EmulatorOptions:
    soc: str = DEFAULT_SOC
    address_base: int = 0x1240_0000_0000
    """Where device addresses start. Two emulators in lockstep should differ in it, so that a leaked address shows."""
    seed: int = 0
    """Mixed with each test's seed, for the choices that a card leaves to chance."""
    silent: bool = False
    """Carry on as a card does, where a misused hash table or a gather's bad id would be a finding."""
