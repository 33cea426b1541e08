"""Lane-by-lane operations on registers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from npurig_emulator.ascendc._library._register_api import lane_type, register_library
from npurig_emulator.ascendc._library._table import Run, Site
from npurig_emulator.ascendc._machine import arithmetic
from npurig_emulator.ascendc._machine.core import Core
from npurig_emulator.ascendc._machine.registers import VECTOR_BYTES, Mask, Register

LIBRARY = register_library(
    """
    struct ExpSpecificMode { MaskMergeMode mrgMode = MaskMergeMode::ZEROING; ExpAlgo algo = {}; };
    struct LnSpecificMode { MaskMergeMode mrgMode = MaskMergeMode::ZEROING; LnAlgo algo = {}; };
    struct DivSpecificMode {
        MaskMergeMode mrgMode = MaskMergeMode::ZEROING; bool precisionMode = false; DivAlgo algo = {}; };
    struct SqrtSpecificMode {
        MaskMergeMode mrgMode = MaskMergeMode::ZEROING; bool precisionMode = false; SqrtAlgo algo = {}; };
    """
)

_FLOATS = "half float"
_WIDE = "int16_t uint16_t int32_t uint32_t int64_t uint64_t"
_INTEGERS = f"int8_t uint8_t {_WIDE}"
_SIGNED = f"int8_t int16_t int32_t int64_t {_FLOATS}"
_ALL = f"{_INTEGERS} {_FLOATS} bfloat16_t"
_MERGING = ("Add", "Max", "Min", "Duplicate")

_MODE = "auto mode = MaskMergeMode::ZEROING"
_REGISTER = "RegTensor<E>&"
_UNARY = f"template <class T = DefaultType, {_MODE}, class E> void {{}}({_REGISTER}, {_REGISTER}, MaskReg&)"
_BINARY = _UNARY.replace("MaskReg&", f"{_REGISTER}, MaskReg&")
_WITH_SCALAR = _UNARY.replace(_MODE, f"class S, {_MODE}").replace("MaskReg&", "S, MaskReg&")

# Name: signature, arithmetic, and the element types that Huawei's headers accept.
_TABLE = {
    "Abs": (_UNARY, "abs", _SIGNED),
    "Neg": (_UNARY, "neg", _SIGNED),
    "Not": (_UNARY, "not", f"{_INTEGERS} {_FLOATS}"),
    "Relu": (_UNARY, "relu", f"int32_t int64_t {_FLOATS}"),
    "Exp": (_UNARY, "exp", _FLOATS),
    "Ln": (_UNARY, "ln", _FLOATS),
    "Log": (_UNARY, "ln", _FLOATS),
    "Sqrt": (_UNARY, "sqrt", _FLOATS),
    "Add": (_BINARY, "add", _ALL),
    "Sub": (_BINARY, "sub", _ALL),
    "Mul": (_BINARY, "mul", f"{_WIDE} {_FLOATS} bfloat16_t"),
    "Div": (_BINARY, "div", f"{_WIDE} {_FLOATS}"),
    "Max": (_BINARY, "max", _ALL),
    "Min": (_BINARY, "min", _ALL),
    "And": (_BINARY, "and", f"bool {_INTEGERS}"),
    "Or": (_BINARY, "or", f"bool {_INTEGERS}"),
    "Xor": (_BINARY, "xor", f"bool {_INTEGERS}"),
    "Adds": (_WITH_SCALAR, "add", _ALL),
    "Muls": (_WITH_SCALAR, "mul", f"{_WIDE} {_FLOATS}"),
    "Maxs": (_WITH_SCALAR, "max", _ALL),
    "Mins": (_WITH_SCALAR, "min", _ALL),
    "LeakyRelu": (_WITH_SCALAR, "leaky_relu", _FLOATS),
}


def _mode(site: Site) -> tuple[bool, bool]:
    """Whether disabled lanes are kept, and whether subnormals are."""
    mode = site.value("mode")
    options = mode if isinstance(mode, dict) else {"mrgMode": mode}
    if options.get("mrgMode") != "ZEROING" and not (mode == "MERGING" and site.name in _MERGING):
        raise site.place.reject(f"{site.name} does not take the mode {mode}")
    algorithm = options.get("algo", "")
    exact_root = site.name == "Sqrt" and (algorithm == "FAST_INVERSE" or options.get("precisionMode", False))
    return mode == "MERGING", algorithm.endswith("FTZ_FALSE") or exact_root


def _elementwise(operation: arithmetic.Operation, allowed: str, site: Site) -> Run:
    element, (merging, keep_subnormals) = lane_type(site, allowed), _mode(site)
    dtype, place, has_scalar = element.dtype, site.place, "S" in site.template
    if has_scalar:
        site.element("S", allowed)
    if site.name == "Div" and element.kind != "float":
        raise place.refuse("Div on integers")

    def run(core: Core, target: Register, *rest: Any) -> None:
        sources = rest[: -2 if has_scalar else -1]
        operands = [source.lanes(dtype) for source in sources]
        if has_scalar:
            operands.append(arithmetic.scalar(rest[-2], dtype))
        result = operation(core.control, *operands, keep_subnormals=keep_subnormals)
        target.set_lanes(result, sources, rest[-1].lanes(dtype.itemsize, place), merging)

    return run


for _name, (_signature, _operation, _allowed) in _TABLE.items():
    _binder = partial(_elementwise, arithmetic.OPERATIONS[_operation], _allowed)
    LIBRARY.call(_signature.format(_name), batchable=True)(_binder)


@LIBRARY.call(f"template <class T = DefaultType, class S, class E> void Duplicate({_REGISTER}, S)", batchable=True)
@LIBRARY.call(
    f"template <class T = DefaultType, {_MODE}, class S, class E> void Duplicate({_REGISTER}, S, MaskReg&)",
    batchable=True,
)
def _duplicate(site: Site) -> Run:
    site.element("S")
    dtype, merging = lane_type(site, f"bool {_ALL}").dtype, "mode" in site.template and _mode(site)[0]

    def run(core: Core, target: Register, value: float, mask: Mask | None = None) -> None:
        lanes = arithmetic.scalar(value, dtype) * np.ones(VECTOR_BYTES // dtype.itemsize, dtype)
        target.set_lanes(lanes, (), mask.lanes(dtype.itemsize, site.place) if mask else None, merging)

    return run
