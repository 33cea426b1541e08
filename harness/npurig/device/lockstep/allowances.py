"""Divergences that are known, and how large each may be."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

import msgspec

from npurig.compare import Mismatch
from npurig.device.commands import Command
from npurig.device.errors import Divergence

SMALL_ULP = 4


class Allowance(msgspec.Struct, frozen=True, kw_only=True):
    reason: str
    command: str | None = None
    """An operator's or a kernel's name, or the first words of another command. None for any."""
    max_ulp: float | None = None
    """None for floats within `SMALL_ULP`. Infinity also covers what cannot be measured, such as a refusal."""

    def covers(self, divergence: Divergence) -> bool:
        named = self.command is None or re.match(rf"(launch )?{re.escape(self.command)}(?!\w)", divergence.command)
        return bool(named) and self.bounds(divergence.mismatch)

    def bounds(self, mismatch: Mismatch | None) -> bool:
        if mismatch is None:
            return self.max_ulp == math.inf
        if self.max_ulp is not None:
            return mismatch.largest_ulp <= self.max_ulp
        # An index or a key that is off by one is not slightly wrong.
        return isinstance(mismatch.worst_actual, float | complex) and mismatch.largest_ulp <= SMALL_ULP


class Tolerate(Command, frozen=True):
    """Lockstep goes on past values that these cover, until the test ends. Returns the list in which it notes them."""

    allowances: tuple[Allowance, ...]


def allowance_for(divergence: Divergence, allowances: Iterable[Allowance]) -> Allowance | None:
    return next((each for each in allowances if each.covers(divergence)), None)


def measurement(divergence: Divergence) -> str:
    mismatch = divergence.mismatch
    if mismatch is None:
        size = " ".join(divergence.detail.split())
    elif mismatch.largest_ulp == math.inf:
        size = f"{mismatch.count:,} of {mismatch.total:,} elements differ, by more than ULP can measure"
    else:
        size = f"{mismatch.count:,} of {mismatch.total:,} elements differ, by up to {mismatch.largest_ulp:,.0f} ULP"
    return f"step {divergence.step}, {divergence.command}: {size}"
