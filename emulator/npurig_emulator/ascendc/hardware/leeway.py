"""How far a card may be from the emulator, in a launch whose arithmetic no document fixes to the bit."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.commands.control import Leeway
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.place import Place


class Approximations:
    """A launch's state. `leeway` is None while a card must give the same bits."""

    leeway: Leeway | None = None


def approximate(core: Core, name: str, place: Place, dtype: np.dtype[Any], scale: float = 1.0) -> None:
    """Note that a card computes this call only to about the precision of `dtype`, which widens lockstep's default rule.

    `scale` is the size of the terms, where they can cancel: the largest sum of magnitudes, for a sum.
    """
    state = core.scheduler.state(Approximations)
    known = state.leeway or Leeway(f"{name} at {place}")
    scale = scale if np.isfinite(scale) else 1.0
    if scale > known.scales.get(dtype.name, 0.0) or dtype.name not in known.scales:
        state.leeway = Leeway(known.cause, {**known.scales, dtype.name: max(float(scale), 1.0)})
