"""Lane-by-lane arithmetic on registers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, Bytes
from npurig_emulator.ascendc.hardware import arithmetic, complex_numbers, conversion
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Flags
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc.hardware.tape import Draft
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.register import sketches
from npurig_emulator.ascendc.library.register.elements import is_pair, lane_type, register_library
from npurig_emulator.ascendc.library.register.forms import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    LONGS,
    REALS,
    WIDE_INTEGERS,
    WORDS,
    ZEROING,
    as_register,
    declare,
    either,
    element_of,
    is_complex,
    merges,
    paired,
    scalar_as,
    spread,
    used_flaws,
    with_pairs,
)

_MERGE = "MaskMergeMode mrgMode = MaskMergeMode::ZEROING;"
LIBRARY = register_library(
    "".join(
        f"struct {n}SpecificMode {{ {_MERGE} {n}Algo algo = {{}}; }};" for n in ("Exp", "Ln", "Log", "Log2", "Log10")
    )
    + "".join(
        f"struct {n}SpecificMode {{ {_MERGE} bool precisionMode = false; {n}Algo algo = {{}}; }};"
        for n in ("Div", "Sqrt")
    )
)


class _Form(NamedTuple):
    template: str
    parameters: str
    operands: tuple[int, ...]
    """The arguments that the arithmetic takes, in its order."""


_PLAIN, _TUNED, _SCALAR = f"T, {ZEROING}, U", "T, auto mode = MaskMergeMode::ZEROING, U", f"T, class S, {ZEROING}, U"
_UNARY, _BINARY = _Form(_PLAIN, "A A M", (1,)), _Form(_PLAIN, "A A A M", (1, 2))
_FUNCTION, _WITH_SCALAR = _UNARY._replace(template=_TUNED), _Form(_SCALAR, "A A S M", (1, 2))
_SHIFT = _Form(f"T, U, {ZEROING}, V, W", "A A B M", (1, 2))
_SIGNED = f"int8_t int16_t int32_t int64_t {FLOATS}"

# Names: form, arithmetic, and the element types that Huawei's headers accept.
_TABLE = {
    "Abs": (_UNARY, "abs", _SIGNED),
    "Neg": (_UNARY, "neg", _SIGNED),
    "Not": (_UNARY, "not", f"{INTEGERS} {FLOATS}"),
    "Relu": (_UNARY, "relu", f"int32_t int64_t {FLOATS}"),
    "Exp": (_FUNCTION, "exp", FLOATS),
    "Ln Log": (_FUNCTION, "ln", FLOATS),
    "Log2": (_FUNCTION, "log2", FLOATS),
    "Log10": (_FUNCTION, "log10", FLOATS),
    "Sqrt": (_FUNCTION, "sqrt", FLOATS),
    "Add": (_BINARY, "add", f"{REALS} {COMPLEX}"),
    "Sub": (_BINARY, "sub", f"{REALS} {COMPLEX}"),
    "Mul": (_BINARY, "mul", f"{WIDE_INTEGERS} {FLOATS} bfloat16_t {COMPLEX}"),
    "Div": (_BINARY._replace(template=_TUNED), "div", f"{WIDE_INTEGERS} {FLOATS} {COMPLEX}"),
    "Max": (_BINARY, "max", REALS),
    "Min": (_BINARY, "min", REALS),
    "And": (_BINARY, "and", f"bool {INTEGERS}"),
    "Or": (_BINARY, "or", f"bool {INTEGERS}"),
    "Xor": (_BINARY, "xor", f"bool {INTEGERS}"),
    "Prelu": (_BINARY, "leaky_relu", FLOATS),
    "AbsSub FusedAbsSub": (_BINARY, "abs_sub", f"int64_t {FLOATS}"),
    "MulAddDst Mula": (_BINARY._replace(operands=(1, 2, 0)), "fma", f"{WIDE_INTEGERS} {FLOATS} bfloat16_t"),
    "MulDstAdd FusedMulDstAdd": (_BINARY._replace(operands=(0, 1, 2)), "fma", f"{FLOATS} bfloat16_t"),
    "Axpy": (_WITH_SCALAR._replace(operands=(1, 2, 0)), "fma", f"{LONGS} {FLOATS}"),
    "Adds": (_WITH_SCALAR, "add", f"{REALS} {COMPLEX}"),
    "Muls": (_WITH_SCALAR, "mul", f"{WIDE_INTEGERS} {FLOATS} {COMPLEX}"),
    "Maxs": (_WITH_SCALAR, "max", REALS),
    "Mins": (_WITH_SCALAR, "min", REALS),
    "LeakyRelu": (_WITH_SCALAR, "leaky_relu", FLOATS),
    "ShiftLeft": (_SHIFT, "shift_left", INTEGERS),
    "ShiftRight": (_SHIFT, "shift_right", INTEGERS),
    "ShiftLefts": (_WITH_SCALAR, "shift_left", INTEGERS),
    "ShiftRights": (_WITH_SCALAR, "shift_right", INTEGERS),
}


def _keeps_subnormals(site: Site, element: types.Scalar) -> bool:
    options = site.value("mode")
    if not isinstance(options, dict):
        return False
    family = ("Ln", "Log") if site.name in ("Ln", "Log") else (site.name,)
    if (given := str(site.template["mode"].type.to)).removesuffix("SpecificMode") not in family:
        raise site.place.compile_error(f"{site.name} takes {site.name}SpecificMode, and is given {given}")
    algorithm, precise = options["algo"], options.get("precisionMode", False)
    exact = precise or algorithm == "FAST_INVERSE" or "0ULP" in algorithm
    keeps = algorithm.endswith("FTZ_FALSE")
    if (exact or keeps) and element.name not in ("float", "" if exact else "half", "" if keeps else "complex64"):
        raise site.place.compile_error(
            f"{site.name} does not take {'precisionMode' if precise else algorithm} for {element}"
        )
    if site.name == "Div" and precise:
        return bool(algorithm == "PRECISION_0ULP_FTZ_FALSE")
    return bool(keeps or (exact and site.name == "Sqrt"))


def _second_type(site: Site, element: types.Scalar, allowed: str) -> np.dtype[Any]:
    """That of a shift's count, or else the element's."""
    if "B0" in site.template:
        if paired(site) != paired(site, "B"):
            raise site.place.not_modelled(f"{site.name} with only one operand of RegTraitNumTwo")
        return element_of(site, f"int{8 * element.size}_t", "B", "U").dtype
    if site.name.startswith("Shift"):
        return site.element("S", "int16_t").dtype
    if "S" in site.template:
        site.element("S", allowed)
    return element.dtype


@declare(LIBRARY, "Abs", f"class T, class U, {ZEROING}, V, W", "A A M")
def _modulus(site: Site) -> Run:
    """The results fill the lowest lanes."""
    origin, from_pair = lane_type(site, COMPLEX, register="A1", spelled="U"), is_pair(site, "A1trait")
    to = lane_type(site, "half" if origin.size == 4 else "float", register="A0")
    count, filled = VECTOR_BYTES // to.size, np.s_[: VECTOR_BYTES // origin.size * (1 + from_pair)]
    merges(site)

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        if from_pair:
            source, mask = source.joined(origin.size), mask.doubled(site.place)
        enabled = mask.lanes(origin.size, site.place)
        sizes = complex_numbers.modulus(core.control, source.lanes(origin.dtype))
        flaws = used_flaws((source,), mask, enabled, origin.size)
        flaws = None if flaws is None else spread(flaws, count, filled).repeat(to.size, axis=-1)
        sizes = sizes if enabled is None else np.where(enabled, sizes, to.dtype.type(0))
        target.derive(as_register(spread(sizes, count, filled)), flaws, (source, mask))

    return run


def _remembering(convert: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """A call is mostly given the very same scalar as last time."""
    last: tuple[object, Any] = (None, None)

    def remembering(value: Any) -> Array:
        nonlocal last
        if (known := last)[0] is not value:
            known = last = value, convert(value)
        converted: Array = known[1]
        return converted

    return remembering


def _unfinished(name: str, dtypes: list[np.dtype[Any]], keep: bool) -> Callable[..., Array]:
    operation, view, dtype = arithmetic.OPERATIONS[name], np.ndarray.view, dtypes[0]
    if len(dtypes) == 2 and (ufunc := operation.ufunc_for(dtype)):
        return lambda core, left, right: ufunc(left.view(dtype), right.view(dtype))
    return lambda core, *data: operation(core.control, *map(view, data, dtypes), keep_subnormals=keep, settles=False)


def _finish(enabled: Flags | None, lanes: Array) -> Bytes:
    if enabled is not None:
        lanes = (conversion.bits_of(lanes) * enabled).view(lanes.dtype)
    return (conversion.settle_nans(lanes) if lanes.dtype.type is np.float32 else lanes).view(np.uint8)


def _elementwise(form: _Form, name: str, allowed: str, site: Site) -> Run:
    if name == "abs" and is_complex(site.template["A1"]):
        return _modulus(site)
    element = element_of(site, allowed)
    operation: Callable[..., Array] = arithmetic.OPERATIONS[name]
    if is_complex(element):
        operation = partial(complex_numbers.combine, name)
    merging, keep = merges(site, may=site.name in ("Add", "Max", "Min")), _keeps_subnormals(site, element)
    dtype, second = element.dtype, _second_type(site, element, allowed)
    width, place, has_scalar, order = element.size, site.place, "S" in site.template, form.operands
    as_count = partial(arithmetic.scalar, dtype=second)
    scalar = scalar_as(site, element) if has_scalar and not name.startswith("shift") else as_count
    scalar = _remembering(scalar)
    sources = itemgetter(*(at for at in order if not (has_scalar and at == 2)), -1)
    views = [(at, dtype if at != 2 else None if has_scalar else second) for at in order]

    def run(core: Core, *arguments: Any) -> None:
        operands = []
        for at, view in views:
            operands.append(scalar(arguments[at]) if view is None else arguments[at].data.view(view))
        result = operation(core.control, *operands, keep_subnormals=keep)
        arguments[0].set_lanes(result, sources(arguments), arguments[-1].lanes(width, place), merging)

    def draft(arguments: Sequence[Any], before: Mapping[Register, Array]) -> Draft:
        constants = [scalar(arguments[2])] if has_scalar else []
        operands = [constants[0] if view is None else before[arguments[at]] for at, view in views]
        compute, mask = _unfinished(name, [second if at == 2 else dtype for at in order], keep), arguments[-1]
        finish = partial(_finish, mask.lanes(width, place))
        return Draft((dtype, mask.bits.tobytes()), compute, operands, constants, finish)

    if not is_complex(element):
        sketches.attach(run, name, dtype, order, merging=merging)
        if not (merging or arithmetic.OPERATIONS[name].bitwise):
            vars(run)["draft"] = draft
    return with_pairs(site, run)


for _names, (_form, _operation, _allowed) in _TABLE.items():
    declare(LIBRARY, _names, _form.template, _form.parameters)(partial(_elementwise, _form, _operation, _allowed))


@declare(LIBRARY, "Truncate", f"T, RoundMode rounding = RoundMode::CAST_NONE, {ZEROING}, U", "A A M")
def _truncate(site: Site) -> Run:
    dtype, rounding = element_of(site, f"{FLOATS} bfloat16_t").dtype, site.value("rounding")
    merges(site)
    if rounding not in conversion.ROUNDINGS or rounding == "CAST_ODD":
        raise site.place.compile_error(f"Truncate does not take RoundMode::{rounding}")

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        whole = conversion.round_to_whole(source.lanes(dtype), rounding)
        target.set_lanes(whole, (source, mask), mask.lanes(dtype.itemsize, site.place), merging=False)

    return run


@declare(LIBRARY, "Mull", "T, U", "A A A A M")
def _long_multiply(site: Site) -> Run:
    dtype = element_of(site, WORDS).dtype
    wide = np.dtype(f"{dtype.kind}8")

    def run(core: Core, low: Register, high: Register, left: Register, right: Register, mask: Mask) -> None:
        words = (left.lanes(dtype).astype(wide) * right.lanes(dtype)).view(dtype)
        sources, enabled = (left.clone(), right.clone(), mask), mask.lanes(4, site.place)
        for half, target in enumerate((low, high)):
            target.set_lanes(np.ascontiguousarray(words[..., half::2]), sources, enabled, merging=False)

    return run


@declare(LIBRARY, "Add Sub AddCarryOut SubCarryOut", "T, U", "M A A A M")
@declare(LIBRARY, "AddC SubC AddCarryOuts SubCarryOuts", "T, U", "M A A A M M")
def _with_carry(site: Site) -> Run:
    """A subtraction adds the complement, so its carry is 1 where nothing is borrowed."""
    element_of(site, WORDS)
    subtracts, word, place = site.name.startswith("Sub"), np.dtype(np.uint32), site.place

    def run(core: Core, carry: Mask, target: Register, left: Register, right: Register, *masks: Mask) -> None:
        mask, enabled = masks[-1], masks[-1].lanes(4, place)
        total = left.lanes(word).astype(np.int64) + (~right.lanes(word) if subtracts else right.lanes(word))
        total = total + (masks[0].all_bits(place)[..., ::4] if len(masks) > 1 else subtracts)
        flaws = used_flaws((left, right), mask, enabled, 4)
        if len(masks) > 1 and (doubt := masks[0].lane_flaws(4)) is not None:
            flaws = either(flaws, doubt if enabled is None else doubt * enabled)
        total = total if enabled is None else total * enabled
        flaws = None if flaws is None else flaws.repeat(4, axis=-1)
        target.derive(as_register(total.astype(word)), flaws, (left, right, *masks))
        carry.derive(spread(total >= 1 << 32, VECTOR_BYTES, np.s_[::4]), flaws, (target,))

    return run
