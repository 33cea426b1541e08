"""Where each byte goes between the UB and a register. They only move bytes and add zeros, so they suit flaws too."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import Bytes
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, deinterleave

Spread = Callable[[Bytes], Bytes]


class Load(NamedTuple):
    size: int
    spreads: tuple[Spread, ...]
    """For each register that it fills."""


def recast(width: int, to: int) -> Spread:
    """Zero-extends each element, or keeps its low bytes."""
    return lambda data: data if width == to else data.view(f"u{width}").astype(f"u{to}").view(np.uint8)


def _repeated(size: int, width: int) -> Load:
    """Each run of `width` bytes as often as fills the register."""

    def spread(data: Bytes) -> Bytes:
        lead = data.shape[:-1]
        return data.reshape(*lead, -1, width).repeat(VECTOR_BYTES // size, axis=-2).reshape(*lead, VECTOR_BYTES)

    return Load(size, (spread,))


def _alternate(width: int, registers: int) -> Load:
    return Load(2 * VECTOR_BYTES, tuple(partial(deinterleave, width=width, half=half) for half in range(registers)))


LOADS = {
    "DIST_NORM": Load(VECTOR_BYTES, (recast(1, 1),)),
    "DIST_BLK": _repeated(BLOCK_BYTES, BLOCK_BYTES),
    "DIST_UNPACK4_B8": Load(VECTOR_BYTES // 4, (recast(1, 4),)),
    **{f"DIST_UNPACK_B{8 * width}": Load(VECTOR_BYTES // 2, (recast(width, 2 * width),)) for width in (1, 2, 4)},
    **{f"DIST_BRC_B{8 * width}": _repeated(width, width) for width in (1, 2, 4)},
    **{f"DIST_US_B{8 * width}": _repeated(VECTOR_BYTES // 2, width) for width in (1, 2)},
    **{f"DIST_E2B_B{8 * width}": _repeated(8 * width, width) for width in (2, 4)},
    **{f"DIST_DS_B{8 * width}": _alternate(width, 1) for width in (1, 2)},
    **{f"DIST_DINTLV_B{8 * width}": _alternate(width, 2) for width in (1, 2, 4)},
}
STORES = {
    "DIST_PACK4_B32": (4, 1),
    **{f"DIST_NORM_B{8 * width}": (width, width) for width in (1, 2, 4)},
    **{f"DIST_PACK_B{8 * width}": (width, width // 2) for width in (2, 4, 8)},
}
"""The width of a lane, and how many of its low bytes are stored. DIST_NORM takes both from the element type."""
FIRST_ELEMENTS = {f"DIST_FIRST_ELEMENT_B{8 * width}": width for width in (1, 2, 4)}
INTERLEAVED = {f"DIST_INTLV_B{8 * width}": width for width in (1, 2, 4)}

ENUMS = f"""
    enum class LoadDist {{
        {", ".join(LOADS)}, DIST_BDINTLV, DIST_SPLT4CHN_B8, DIST_SPLT2CHN_B8, DIST_SPLT2CHN_B16 }};
    enum class StoreDist {{ {", ".join([*STORES, *FIRST_ELEMENTS, *INTERLEAVED])},
        DIST_MRG4CHN_B8, DIST_MRG2CHN_B8, DIST_MRG2CHN_B16, DIST_NORM }};
    enum class MaskDist {{ DIST_NORM, DIST_US = 1, DIST_DS = 2, DIST_PACK = 1 }};
"""
