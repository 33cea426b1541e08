"""The mathematical functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware.arithmetic import OPERATIONS
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Flags
from npurig_emulator.ascendc.hardware.operands import Values, all_known
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel import formulas, habits
from npurig_emulator.ascendc.library.highlevel.lanes import FLOATS, Lanes, Range, chip_type
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, Work, add_overloads, rounded, wide

_ALGORITHMS = {
    "Sin": "POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION",
    "Cos": "POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION",
    "Atan": "TAYLOR_EXPANSION, POLYNOMIAL_APPROXIMATION",
    "Erf": "PADE_APPROXIMATION, SUBSECTION_POLYNOMIAL_APPROXIMATION",
    "Tanh": "INTRINSIC, SUBSECTION_COMPENSATION",
    "Power": "INTRINSIC, DOUBLE_FLOAT_TECH",
}
"""What the 950 lets a call choose. The first is the default."""
_DEFAULTS = {
    **{name: f"default{name}Config" for name in _ALGORITHMS},
    "Tanh": "DEFAULT_TANH_CONFIG",
    "Fmod": "DEFAULT_FMOD_CONFIG",
}
LIBRARY = Library(
    "AscendC",
    "".join(
        f"enum class {name}Algo {{ {choices} }};"
        f" struct {name}Config {{ {name}Algo algo = {name}Algo::{choices.partition(',')[0]}; }};"
        f" constexpr {name}Config {_DEFAULTS[name]} = {{}};\n"
        for name, choices in _ALGORITHMS.items()
    )
    + """
    constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;
    enum class FmodAlgo { NORMAL, ITERATION_COMPENSATION };
    struct FmodConfig { FmodAlgo algo = FmodAlgo::NORMAL; uint32_t iterationNum = FMOD_ITERATION_NUM_MAX; };
    constexpr FmodConfig DEFAULT_FMOD_CONFIG = {};
    struct SinCosConfig { bool isReuseSource; };
    constexpr SinCosConfig DEFAULT_SINCOS_CONFIG = {false};
    """,
)
_COUNT, _SCRATCH = "uint32_t count", f"?{SCRATCH}"
_HALF_RANGE = Range.between(-65504, 65504)
# Huawei's code gives NaN where a function has no value, except that a 950's Acosh fails far below 1.
_ACOSH_RANGE = Range("values from 1 to 65504", Range.between(-2048, 65504).outside)
_INT32_RANGE = Range.between(-(2**31) + 1, 2**31 - 1)


class _Function(NamedTuple):
    compute: Callable[[Array], Array]
    range: Range | None = None
    exact: bool = False
    parameters: tuple[str, ...] = (_SCRATCH, f"?{_COUNT}")
    chips: str = "910B 950 310P"
    on_950: str = ""


_COUNTED = (_SCRATCH, _COUNT)
_FUNCTIONS = {
    "Sin": _Function(np.sin, _HALF_RANGE),
    "Cos": _Function(np.cos, _HALF_RANGE),
    "Tan": _Function(np.tan, _HALF_RANGE),
    "Asin": _Function(np.arcsin),
    "Acos": _Function(np.arccos),
    "Atan": _Function(np.arctan),
    "Sinh": _Function(np.sinh),
    "Cosh": _Function(np.cosh),
    "Tanh": _Function(np.tanh),
    "Asinh": _Function(np.arcsinh, _HALF_RANGE),
    "Acosh": _Function(np.arccosh, _ACOSH_RANGE),
    "Atanh": _Function(np.arctanh),
    "Erf": _Function(formulas.erf),
    "Erfc": _Function(formulas.erfc),
    "Lgamma": _Function(formulas.lgamma, parameters=_COUNTED),
    "Digamma": _Function(formulas.digamma, parameters=_COUNTED),
    "Log": _Function(np.log, parameters=(f"?{_COUNT}",)),
    "Log2": _Function(np.log2),
    "Log10": _Function(np.log10, parameters=(f"?{_COUNT}",)),
    "Sign": _Function(formulas.sign, exact=True, on_950="i64"),
    "Round": _Function(np.rint, exact=True, parameters=_COUNTED),
    "Floor": _Function(np.floor, exact=True, parameters=_COUNTED, chips="910B 950 310P 310B"),
    "Ceil": _Function(np.ceil, exact=True, parameters=_COUNTED),
    "Trunc": _Function(np.trunc, exact=True),
    "Frac": _Function(lambda x: x - np.trunc(x), exact=True),
}
_BY_WAY_OF_INT32 = ("Floor", "Ceil", "Trunc", "Frac", "Fmod")


def _head(name: str) -> str:
    config = f", const {name}Config& config = {_DEFAULTS[name]}" if name in _DEFAULTS else ""
    return f"template <class T, bool isReuseSource = false{config}> void {name}"


def _algorithm(site: Site) -> str:
    """Empty where there is no choice."""
    return site.value("config")["algo"] if "config" in site.template and site.chip.arch == 3510 else ""


def _range(site: Site, documented: Range | None) -> Range | None:
    return _INT32_RANGE if site.chip.arch == 2002 and site.name in _BY_WAY_OF_INT32 else documented


def _unary(function: _Function, site: Site) -> Run:
    dtype = chip_type(site, FLOATS, function.on_950, function.chips)
    precision = None if function.exact else dtype
    if site.name.startswith("Log") and site.chip.arch == 3510:
        # The instruction takes a subnormal for zero. Log2 and Log10 widen a half first.
        least, logarithm = np.finfo(dtype if site.name == "Log" else np.float32).tiny, function.compute
        function = function._replace(compute=lambda x: logarithm(np.where(np.abs(x) < least, 0, x)))
    if _algorithm(site) == "RADIAN_REDUCTION":
        lanes = Lanes(site, dtype, function.compute, precision, habit=habits.with_reduced_angles)
    else:
        lanes = Lanes(site, dtype, function.compute, precision, _range(site, function.range))
    if _SCRATCH in function.parameters:
        return lambda core, target, source, shared, count: lanes.run(core, target, [source], shared, count)
    return lambda core, target, source, count: lanes.run(core, target, [source], None, count)


def _exp(site: Site) -> Run:
    dtype, terms = chip_type(site, FLOATS, chips="910B 950"), site.value("taylorExpandLevel")
    if terms:
        lanes = Lanes(
            site, dtype, partial(formulas.taylor_exp, terms=terms, takes_infinities=site.chip.arch == 3510), dtype
        )
    else:
        lanes = Lanes(site, dtype, np.exp, dtype, habit=lambda count: habits.Habit(barriers=(False, False)))
    return lambda core, target, source, shared, count: lanes.run(core, target, [source], shared, count)


def _clamp(site: Site) -> Run:
    pick = OPERATIONS["min" if site.name == "ClampMax" else "max"].compute
    lanes = Lanes(site, chip_type(site, FLOATS), pick)
    return lambda core, target, source, shared, limit, count: lanes.run(core, target, [source, limit], shared, count)


def _on_two(lanes: Lanes) -> Run:
    return lambda core, target, left, right, shared, count: lanes.run(core, target, [left, right], shared, count)


def _needs_its_base(base: Array, exponent: Array) -> Flags:
    """Where a float `Power` looks at the base again, to mend the result. In place, a 910B has lost it."""
    is_special = ~(np.isfinite(base) & np.isfinite(exponent)) | (base == 0) & (exponent <= 0)
    return np.asarray(is_special | np.signbit(base) & (exponent % 2 != 0))


def _power(scalar: str, site: Site) -> Run:
    dtype = chip_type(site, "f16 f32 i32", "bf16 i8 u8 i16 u16 u32")
    doubled = _algorithm(site) == "DOUBLE_FLOAT_TECH"
    habit = partial(habits.of_power, site.chip.arch, dtype, scalar=scalar, doubled=doubled)
    if is_float(dtype):
        wrong = _needs_its_base if dtype.itemsize == 4 and site.chip.arch != 3510 else None
        return _on_two(Lanes(site, dtype, np.power, dtype, habit=habit, wrong_in_place=wrong))
    return _on_two(Lanes(site, dtype, formulas.integer_power, habit=habit))


def _fmod(site: Site) -> Run:
    """Unless it is compensated, the quotient is rounded to a float before it is cut, and a large one loses the rest."""
    if _algorithm(site) == "ITERATION_COMPENSATION":
        return _on_two(Lanes(site, chip_type(site, "f32"), np.fmod, habit=lambda count: habits.Habit(apart=(0, 1))))
    dtype = chip_type(site, FLOATS)

    def compute(left: Array, right: Array) -> Array:
        product = np.trunc((left / right).astype(np.float32)) * right
        if site.chip.arch == 3510:
            return np.where(np.isinf(right) & np.isfinite(left), left, left - product)
        return np.asarray(left - product.astype(np.float32))

    return _on_two(Lanes(site, dtype, compute, dtype, _range(site, None)))


def _xor(site: Site) -> Run:
    return _on_two(Lanes(site, chip_type(site, "i16 u16", chips="910B 950 310P 310B"), np.bitwise_xor))


def _hypot(site: Site) -> Run:
    dtype = chip_type(site, "f16 bf16 f32", chips="950")
    return _on_two(Lanes(site, dtype, np.hypot, dtype))


def _axpy(site: Site) -> Run:
    result = chip_type(site, FLOATS)
    dtype = chip_type(site, FLOATS if result.itemsize == 4 else "f16", name="U")

    def run(core: Core, target: Tensor, source: Tensor, factor: Any, shared: Tensor, count: int) -> None:
        habit = habits.habit("Axpy", site.chip.arch, dtype, count)
        with Work(core, site, shared, scratch=habit.scratch, barriers=habit.barriers) as work:
            x, y = work.read(source, dtype, count), work.read(target, result, count)
            total = rounded(core, wide(x.data) * float(factor) + wide(y.data), result)
            work.write(target, result, count, Values(total, all_known(x.known, y.known)))
            work.approximate(result, float(np.abs(wide(y.data)).max(initial=0, where=np.isfinite(total))))

    return run


def _sin_and_cos(site: Site) -> Run:
    dtype = chip_type(site, FLOATS, chips="950")

    def run(core: Core, sines: Tensor, cosines: Tensor, source: Tensor, shared: Tensor | None, count: int) -> None:
        habit = habits.with_reduced_angles(count)
        with Work(core, site, shared, scratch=habit.scratch, touches=habit.touches(count)) as work:
            angles, known = work.read(source, dtype, count)
            for target, function in ((sines, np.sin), (cosines, np.cos)):
                work.write(target, dtype, count, Values(rounded(core, function(wide(angles)), dtype), known))
            work.approximate(dtype)

    return run


_add = partial(add_overloads, LIBRARY)
for _name, _function in _FUNCTIONS.items():
    _add(_head(_name), [TENSOR, TENSOR, *_function.parameters], partial(_unary, _function))
for _name in ("ClampMax", "ClampMin"):
    _add(_head(_name), [TENSOR, TENSOR, _SCRATCH, "const T limit", _COUNT], _clamp)
for _name, _binder in (("Fmod", _fmod), ("Xor", _xor), ("Hypot", _hypot)):
    _add(_head(_name), [TENSOR, TENSOR, TENSOR, _SCRATCH, f"?{_COUNT}"], _binder)
for _scalar, _pair in {"": (TENSOR, TENSOR), "exponent": (TENSOR, "const T&"), "base": ("const T&", TENSOR)}.items():
    _add(_head("Power"), [TENSOR, *_pair, _SCRATCH, f"?{_COUNT}"], partial(_power, _scalar))
_add(
    "template <class T, uint8_t taylorExpandLevel, bool isReuseSource = false> void Exp",
    [TENSOR, TENSOR, *_COUNTED],
    _exp,
)
_add(
    "template <class T, class U, bool isReuseSource = false> void Axpy",
    [TENSOR, "const LocalTensor<U>&", "const U factor", SCRATCH, _COUNT],
    _axpy,
)
_add(
    "template <const SinCosConfig& config = DEFAULT_SINCOS_CONFIG, class T> void SinCos",
    [TENSOR, TENSOR, TENSOR, *_COUNTED],
    _sin_and_cos,
)
