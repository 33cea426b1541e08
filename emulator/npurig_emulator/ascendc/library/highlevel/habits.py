"""What Huawei's code for each lane-by-lane call does besides computing, by chip and element type."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from npurig_emulator.ascendc.hardware.memory import whole_blocks


class Habit(NamedTuple):
    scratch: int = 0
    """The least bytes of scratch space, as the host function says, or 0 if the code touches none."""
    packed: int = 0
    """The bytes that it uses for each element, from the start. With 0, it spreads out over all that it is given."""
    reusing: int = 0
    """`scratch` with `isReuseSource`, where that is heeded. The source is then lost."""
    apart: tuple[int, ...] = ()
    """The source tensors that it reads again after writing to the destination, so that it goes wrong in place."""
    barriers: tuple[bool, bool] = (False, True)
    most: int | None = None
    """In place of `packed`, where the bytes that it uses do not depend on the count."""

    def touches(self, count: int) -> int | None:
        if not self.packed:
            return self.most
        # Several arrays each start on a repeat.
        return whole_blocks(self.packed * (count if self.packed <= 4 else count + -count % 64))


SELECTING = ("Sign", "Power", "Lgamma", "Digamma")
"""These go through `Select`, and so take the UB's reserve too."""
_OPEN, _FENCED = (False, False), (True, True)
_NONE, _BARE = Habit(), Habit(barriers=_OPEN)
_ON_910B: dict[str, tuple[Habit, Habit]] = {
    **dict.fromkeys(("Sin", "Cos"), (Habit(768, reusing=512), Habit(2048))),
    "Tan": (Habit(1024, 16), Habit(2560, 20)),
    "Asin": (Habit(512, apart=(0,)), Habit(1536, apart=(0,))),
    "Acos": (Habit(512, apart=(0,), barriers=_OPEN), Habit(1536, apart=(0,), barriers=_OPEN)),
    "Atan": (Habit(1280), Habit(3072)),
    "Sinh": (Habit(256, 4), Habit(1024)),
    "Cosh": (Habit(512), Habit(1536)),
    "Tanh": (Habit(256, 4), Habit(1024)),
    "Asinh": (Habit(768, 12), Habit(768, 12)),
    "Acosh": (Habit(256, 4), Habit(512, 8)),
    "Atanh": (Habit(256, 4), Habit(1024, 8, barriers=_OPEN)),
    "Erf": (Habit(768), Habit(2048)),
    "Erfc": (Habit(1792), Habit(4096)),
    "Lgamma": (Habit(2048, reusing=1792), Habit(6656, barriers=_OPEN)),
    "Digamma": (Habit(1792, reusing=1536, apart=(0,)), Habit(4096)),
    "Exp": (Habit(768, reusing=512), Habit(1024)),
    **dict.fromkeys(("Log", "Log10", "ClampMax", "ClampMin"), (_BARE, _BARE)),
    "Log2": (_BARE, Habit(256, 4)),
    "Sign": (Habit(768, apart=(0,)), Habit(768, apart=(0,))),
    "Round": (_BARE, Habit(256, 4)),
    "Floor": (_BARE, Habit(512, 4)),
    **dict.fromkeys(("Ceil", "Trunc"), (_NONE, Habit(512, 4))),
    "Frac": (Habit(apart=(0,)), Habit(1024)),
    "Fmod": (Habit(apart=(0, 1), barriers=_FENCED), Habit(2048, barriers=_FENCED)),
    "Axpy": (_BARE, Habit(1024)),
    "Xor": (_NONE, Habit(256, 2, apart=(0, 1))),
    "Sigmoid": (Habit(256, 4, barriers=_FENCED), Habit(256, 2, barriers=_FENCED)),
    **dict.fromkeys(("Silu", "Swish"), (Habit(apart=(0,)), Habit(apart=(0,)))),
    **dict.fromkeys(("Gelu", "FasterGeluV2"), (Habit(768), Habit(768))),
    "FasterGelu": (Habit(768, 4), Habit(768)),
    "GeGLU": (Habit(apart=(0, 1)), Habit(1024, 8)),
    "SwiGLU": (Habit(apart=(0, 1)), Habit(1536, 12)),
    "ReGlu": (Habit(apart=(0,)), Habit(1536)),
}
"""For elements of 4 bytes, and of 2."""
_ON_310P = {
    **_ON_910B,
    # It rounds by way of integers, in the scratch space.
    "Round": (Habit(256), Habit(512)),
    **dict.fromkeys(("Ceil", "Trunc"), (Habit(256), Habit(512))),
    "Fmod": (Habit(256, apart=(0, 1), barriers=_FENCED), Habit(2048, barriers=_FENCED)),
    "ReGlu": (Habit(256, apart=(0,)), Habit(1536)),
}


def habit(name: str, arch: int, dtype: np.dtype[Any], count: int) -> Habit:
    if arch != 3510:
        return (_ON_310P if arch == 2002 else _ON_910B)[name][dtype.itemsize == 2]
    if name == "Lgamma":
        return Habit(4 * count, 4)
    if name == "Digamma" and dtype.itemsize == 2:
        return Habit(4 * max(2 * count, 256), 8)
    # The 950 computes in registers. Exp keeps the terms of its series in memory.
    return Habit(256, most=256) if name == "Exp" else _NONE


def with_reduced_angles(count: int) -> Habit:
    """`RADIAN_REDUCTION`, and `SinCos`."""
    return Habit(8 * (count + -count % 32) + 32, 9)


def of_power(arch: int, dtype: np.dtype[Any], count: int, *, scalar: str, doubled: bool) -> Habit:
    """`scalar` is "base", "exponent" or empty."""
    if arch == 3510:
        if dtype.kind in "iu":
            return Habit(apart=() if scalar == "exponent" else (0,))
        return Habit(12 * count, 12) if doubled else _NONE
    arrays = bool(scalar) + (arch == 2002)
    if dtype.kind in "iu":
        return Habit(256 * (6 + arrays), apart=() if scalar == "base" else (0,), barriers=_FENCED)
    if dtype.itemsize == 2:
        return Habit(2304 if arch == 2002 else 2048)
    return Habit(256 * (5 + arrays), apart={"base": (0,), "exponent": (), "": (1,)}[scalar])
