"""The last 8 KiB of the UB, which some calls take as scratch space unasked. A 950 keeps them from kernels."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import POISON_BYTE
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.vector_unit import RESERVED_BYTES
from npurig_emulator.ascendc.library.binding import Site


def spoil_reserve(core: Core, site: Site) -> None:
    """Huawei's manual has a kernel keep all of it free, though a call may write only the start."""
    ub, start = core.ub.whole, core.chip.ub_bytes - RESERVED_BYTES
    if core.chip.arch not in (2002, 2201):
        return
    if ub.defined[start:].any():
        core.notes["uninitialized"] = (
            f". Note that {site.name} at {site.place} took the last 8 KiB of the UB, which held data, as scratch"
        )
    elif all(first + size <= start for first, size in core.ub.buffers):
        return
    core.write(Pointer(ub, start), np.full(RESERVED_BYTES, POISON_BYTE, np.uint8), "V", site.place, defined=False)
