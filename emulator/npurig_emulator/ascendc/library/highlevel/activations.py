"""The activations that work lane by lane."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from npurig.device.dtypes import DTYPES, Array
from npurig_emulator.ascendc.library.binding import Binder, Library, Run, Site
from npurig_emulator.ascendc.library.highlevel import formulas
from npurig_emulator.ascendc.library.highlevel.lanes import FLOATS, Lanes, chip_type
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads

LIBRARY = Library("AscendC")
_COUNT, _SCRATCH = "uint32_t count", f"?{SCRATCH}"
_HEAD = "template <class T, bool isReuseSource = false> void"


def _lanes(site: Site, compute: Callable[..., Array]) -> Lanes:
    dtype = chip_type(site, FLOATS)
    # That takes Reciprocal in place of Div, which has about as many bits as a bfloat16 before the 950.
    is_rough = "highPerformance" in site.template and site.value("highPerformance") and site.chip.arch != 3510
    return Lanes(site, dtype, compute, DTYPES["bfloat16"] if is_rough else dtype)


def _unary(compute: Callable[[Array], Array], site: Site) -> Run:
    lanes = _lanes(site, compute)
    return lambda core, target, source, shared, count: lanes.run(core, target, [source], shared, count)


def _faster_gelu_v2(site: Site) -> Run:
    """What it adds to keep x from 0 is itself 0 in half. The 950 also takes a subnormal for 0."""
    in_half = site.element().size == 2 and not site.value("highPrecision")
    least = (2.0**-14 if site.chip.arch == 3510 else 2.0**-24) if in_half else 0
    return _unary(partial(formulas.faster_gelu_v2, least=least), site)


@LIBRARY.call(f"{_HEAD} Silu({TENSOR}, {TENSOR}, {_COUNT})")
@LIBRARY.call(f"{_HEAD} Swish({TENSOR}, {TENSOR}, {_COUNT}, const T beta)")
def _swish(site: Site) -> Run:
    lanes = _lanes(site, formulas.swish)
    return lambda core, target, source, count, *beta: lanes.run(core, target, [source, *beta], None, count)


def _gated(site: Site) -> Run:
    if site.name == "GeGLU":
        lanes = _lanes(site, lambda x, gate: x * formulas.gelu(gate))
    else:
        dtype = chip_type(site, FLOATS if site.chip.arch == 2002 else f"{FLOATS} bf16")
        lanes = Lanes(site, dtype, lambda x, gate: x * np.where(gate <= 0, 0, gate))
    return lambda core, target, source, gate, shared, count: lanes.run(core, target, [source, gate], shared, count)


def _swiglu(site: Site) -> Run:
    lanes = _lanes(site, lambda x, gate, beta: x * formulas.swish(gate, beta))
    return lambda core, target, source, gate, beta, shared, count: lanes.run(
        core, target, [source, gate, np.asarray(beta)], shared, count
    )


_add = partial(add_overloads, LIBRARY)
_add(f"{_HEAD} Sigmoid", [TENSOR, TENSOR, _SCRATCH, f"?{_COUNT}"], partial(_unary, formulas.sigmoid))
_GELUS: dict[str, Binder] = {
    "Gelu": partial(_unary, formulas.gelu),
    "FasterGelu": partial(_unary, partial(formulas.swish, beta=1.702)),
    "FasterGeluV2": _faster_gelu_v2,
}
for _name, _binder in _GELUS.items():
    _head = f"template <class T, bool highPrecision = false, bool highPerformance = false> void {_name}"
    _add(_head, [TENSOR, TENSOR, _SCRATCH, _COUNT], _binder)
_add(f"{_HEAD} GeGLU", [TENSOR, TENSOR, TENSOR, _SCRATCH, f"?{_COUNT}"], _gated)
_add(f"{_HEAD} ReGlu", [TENSOR, TENSOR, TENSOR, _SCRATCH, _COUNT], _gated)
_add(f"{_HEAD} SwiGLU", ["LocalTensor<T>&", TENSOR, TENSOR, "const float& beta", _SCRATCH, f"?{_COUNT}"], _swiglu)
