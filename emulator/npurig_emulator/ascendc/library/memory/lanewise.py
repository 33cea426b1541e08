"""Lane-by-lane calls on `LocalTensor`: arithmetic, logic and fills."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic, operands
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Operand
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api

LIBRARY = Library("AscendC")
_Do = Callable[..., Array]
"""`do("add", a, b)` is one operation of the vector unit."""


class _Call(NamedTuple):
    compute: Callable[..., Array]
    on_910b: str
    on_950: str = ""
    reads_target: bool = False


def _one(name: str) -> Callable[..., Array]:
    return lambda do, *values: do(name, *values)


def _inverse(do: _Do, values: Array) -> Array:
    return do("div", np.ones_like(values), values)


_FLOATS, _NUMBERS, _BITS = "f16 f32", "i16 f16 i32 f32", "i16 u16"
_INTEGERS, _MORE = "i8 u8 i16 u16 i32 u32 i64 u64", "i8 u8 bf16 i64 u64"
_UNARY = {
    "Abs": _Call(_one("abs"), "i16 f16 f32", "i8 i32 i64"),
    "Exp": _Call(_one("exp"), _FLOATS),
    "Ln": _Call(_one("ln"), _FLOATS),
    "Sqrt": _Call(_one("sqrt"), _FLOATS),
    "Rsqrt": _Call(lambda do, x: _inverse(do, do("sqrt", x)), _FLOATS),
    "Reciprocal": _Call(_inverse, _FLOATS),
    "Relu": _Call(_one("relu"), "f16 i32 f32", "i64"),
    "Not": _Call(_one("not"), _BITS, f"{_INTEGERS} {_FLOATS}"),
    "Neg": _Call(_one("neg"), "", "i8 i16 f16 i32 f32 i64"),
}
_BINARY = {
    **{name: _Call(_one(name.lower()), _NUMBERS, api.EVERY_TYPE) for name in ("Add", "Sub", "Max", "Min")},
    **{name: _Call(_one(name.lower()), _BITS, _INTEGERS) for name in ("And", "Or")},
    "Mul": _Call(_one("mul"), _NUMBERS, "u16 bf16 u32 i64 u64"),
    "Div": _Call(_one("div"), _FLOATS, "i16 u16 i32 u32 i64 u64"),
    "AddRelu": _Call(lambda do, a, b: do("relu", do("add", a, b)), "i16 f16 f32", "i64 u64"),
    "SubRelu": _Call(lambda do, a, b: do("relu", do("sub", a, b)), "i16 f16 f32", "i64 u64"),
    "AbsSub": _Call(_one("abs_sub"), "", _FLOATS),
    "Prelu": _Call(_one("leaky_relu"), "", _FLOATS),
    "FusedMulAdd": _Call(lambda do, a, b, old: do("fma", a, old, b), _FLOATS, "bf16 i64 u64", True),
    **dict.fromkeys(
        ("MulAddRelu", "FusedMulAddRelu"),
        _Call(lambda do, a, b, old: do("relu", do("fma", a, old, b)), _FLOATS, "i64 u64", True),
    ),
}
_WITH_SCALAR = {
    **{f"{name}s": _Call(_one(name.lower()), _NUMBERS, _MORE) for name in ("Add", "Max", "Min")},
    **{f"{name}s": _Call(_one(name.lower()), "", "i16 u16 i64 u64") for name in ("And", "Or")},
    "Muls": _Call(_one("mul"), _NUMBERS, "bf16 i64 u64"),
    "Subs": _Call(_one("sub"), "", f"{_NUMBERS} bf16 i64 u64"),
    "Divs": _Call(_one("div"), "", "f16 f32 i64 u64"),
    "LeakyRelu": _Call(_one("leaky_relu"), _FLOATS),
    "ShiftLeft": _Call(_one("shift_left"), "i16 u16 i32 u32", _INTEGERS),
    "ShiftRight": _Call(_one("shift_right"), "i16 u16 i32 u32", _INTEGERS),
}


def _operation(core: Core, name: str, *values: Array) -> Array:
    # Flushing subnormals came with the 950.
    return arithmetic.OPERATIONS[name](core.control, *values, keep_subnormals=core.chip.arch == 2201)


def lanewise(
    core: Core,
    site: Site,
    tensors: Sequence[tuple[Tensor, np.dtype[Any]]],
    tail: Sequence[Any],
    compute: Callable[..., Array],
    reads_target: bool = False,
) -> None:
    """`tensors` starts with the destination."""
    extent = api.extent_of(core, site, max(dtype.itemsize for _, dtype in tensors), tail)
    target, *sources = (
        api.operand(site, tensor, dtype, extent, tail, position) for position, (tensor, dtype) in enumerate(tensors)
    )
    if extent.count:
        operands.apply(core, extent, target, [*sources, target] if reads_target else sources, compute, site.place)


def _on_tensors(call: _Call, arity: int, site: Site) -> Run:
    dtype = api.element_type(site, call.on_910b, call.on_950)

    def run(core: Core, *arguments: Any) -> None:
        tensors, compute = [(each, dtype) for each in arguments[: arity + 1]], partial(call.compute, _do(core))
        lanewise(core, site, tensors, arguments[arity + 1 :], compute, call.reads_target)

    return run


def _do(core: Core) -> _Do:
    return partial(_operation, core)


def scalar_operand(core: Core, site: Site, value: Tensor | float, dtype: np.dtype[Any]) -> Array:
    """A number or, on the 950, the first element of a tensor."""
    if not isinstance(value, Tensor):
        return arithmetic.scalar(value, dtype)
    first = Operand(value.start(site.place), dtype, 1)
    return operands.load_defined(core, first, "a scalar", site.place, dtype.itemsize).reshape(()).copy()


def scalar_position(site: Site, dtype: np.dtype[Any]) -> int:
    """Which of the operands `A` and `B` is the scalar."""
    first, second = api.is_tensor(site, "A", dtype), api.is_tensor(site, "B", dtype)
    if not (first or second):
        raise site.place.compile_error(f"{site.name} needs a LocalTensor of {dtype.name}, and is given two numbers")
    if not first or second:
        api.require_950(site, f"{site.name} with its scalar first or in a tensor")
    return int(site.value("config")["scalarTensorIndex"] if first and second else first)


def _require_same_scalar(site: Site, dtype: np.dtype[Any]) -> None:
    """The 910B's forms deduce one type from the tensors and the scalar, unless the call names it."""
    given, wanted = site.template["B"], site.template["T"]
    if api.is_950(site) or str(site.template["D"]) != "BinaryDefaultType" or not isinstance(given, types.Scalar):
        return
    # What type Huawei's compiler gives to `1.0`, or to arithmetic on halves, is not in its headers.
    if given.dtype != dtype and (given is types.FLOAT or given.kind != "float"):
        raise site.place.compile_error(
            f"on {site.chip.name}, {site.name} needs a scalar of the tensors' type, {wanted}, not {given}: "
            f"cast it, or call {site.name}<{wanted}>"
        )


def _with_scalar(call: _Call, site: Site) -> Run:
    dtype = api.element_type(site, call.on_910b, call.on_950)
    if site.name.startswith("Shift") and api.element_of(site, "B"):
        api.require_950(site, f"{site.name} by a tensor")
        counts = np.dtype(f"i{dtype.itemsize}")
        return lambda core, to, a, b, *tail: lanewise(
            core, site, [(to, dtype), (a, dtype), (b, counts)], tail, partial(call.compute, _do(core))
        )
    position = scalar_position(site, dtype)
    _require_same_scalar(site, dtype)

    def run(core: Core, to: Tensor, a: Any, b: Any, *tail: Any) -> None:
        vector, number = (a, b) if position else (b, a)
        scalar = scalar_operand(core, site, number, dtype)

        def compute(values: Array) -> Array:
            return call.compute(_do(core), *((values, scalar) if position else (scalar, values)))

        lanewise(core, site, [(to, dtype), (vector, dtype)], tail, compute)

    return run


def _accumulate(site: Site) -> Run:
    """Axpy and MulAddDst, whose sources may be half when the sum is float."""
    total, factor = (api.element_type(site, _FLOATS, "bf16 i64 u64", name) for name in "TU")
    if total != factor and (total.name, factor.name) != ("float32", "float16"):
        raise site.place.compile_error(f"{site.name} cannot add products of {factor.name} to {total.name}")
    if "S" in site.template and not isinstance(types.stored_as(site.template["S"]), types.Scalar):
        raise site.place.compile_error(f"{site.name} needs a number here, not {site.template['S']}")

    def run(core: Core, to: Tensor, a: Tensor, b: Any, *tail: Any) -> None:
        fixed = [] if isinstance(b, Tensor) else [arithmetic.scalar(b, factor)]
        tensors = [(to, total), (a, factor)] + ([] if fixed else [(b, factor)])

        def compute(*values: Array) -> Array:
            return _operation(core, "fma", *(each.astype(total) for each in (*fixed, *values)))

        lanewise(core, site, tensors, tail, compute, reads_target=True)

    return run


def _duplicate(site: Site) -> Run:
    dtype = api.element_type(site, api.WIDE_TYPES, api.EVERY_TYPE)
    return lambda core, to, value, *tail: lanewise(
        core, site, [(to, dtype)], tail, lambda: arithmetic.scalar(value, dtype)
    )


def _indices(site: Site) -> Run:
    dtype = api.element_type(site, _NUMBERS, "i8 i64")

    def run(core: Core, to: Tensor, first: float, *tail: Any) -> None:
        extent = api.extent_of(core, site, dtype.itemsize, tail)
        repeat, lane = extent.positions
        steps = (repeat * extent.per_repeat + lane).astype(dtype)
        target = api.operand(site, to, dtype, extent, tail, 0)
        values = operands.Values(_operation(core, "add", steps, arithmetic.scalar(first, dtype)))
        operands.store(core, target, values, site.place)

    return run


def _copy(site: Site) -> Run:
    dtype = api.element_type(site, api.WIDE_TYPES, api.EVERY_TYPE)

    def run(core: Core, to: Tensor, source: Tensor, *tail: Any) -> None:
        if len(tail) == 1:
            api.require_950(site, "Copy by count")
        extent = api.extent_of(core, site, dtype.itemsize, tail)
        if len(tail) > 1 and core.state(api.MaskMode).counts:
            # Unlike the other calls, it takes the count as the length of each repeat.
            if extent.count * tail[1] > site.chip.ub_bytes:
                raise site.place.finding("out-of-bounds", f"Copy is asked for {tail[1]} times {extent.count} elements")
            extent = operands.Extent(extent.count, extent.count * tail[1], np.arange(extent.count))
        target, origin = (api.operand(site, each, dtype, extent, tail, at) for at, each in enumerate((to, source)))
        operands.apply(core, extent, target, [origin], lambda values: values, site.place)

    return run


_T, _U = "const LocalTensor<T>&", "const LocalTensor<U>&"
_ONE_TYPE, _TWO_TYPES = "template <class T, bool setsMask = true>", "template <class T, class U, bool setsMask = true>"
FLEXIBLE = "bool setsMask = true, const BinaryConfig& config = DEFAULT_BINARY_CONFIG"
_UNARY_STRIDES, _BINARY_STRIDES = "const UnaryRepeatParams& strides", "const BinaryRepeatParams& strides"
_add = partial(api.add_forms, LIBRARY)

for _name, _call in _UNARY.items():
    _add(f"{_ONE_TYPE} void {_name}({_T}, {_T}", _UNARY_STRIDES, partial(_on_tensors, _call, 1))
for _name, _call in _BINARY.items():
    _add(f"{_ONE_TYPE} void {_name}({_T}, {_T}, {_T}", _BINARY_STRIDES, partial(_on_tensors, _call, 2))
for _name, _call in _WITH_SCALAR.items():
    _head = f"template <class D = BinaryDefaultType, {FLEXIBLE}, class T, class A, class B> void {_name}({_T}, A, B"
    _add(_head, _UNARY_STRIDES, partial(_with_scalar, _call))
_add(f"template <class T, class U, bool setsMask = true, class S> void Axpy({_T}, {_U}, S", _UNARY_STRIDES, _accumulate)
_add(f"{_TWO_TYPES} void MulAddDst({_T}, {_U}, {_U}", _BINARY_STRIDES, _accumulate)
_add(f"{_ONE_TYPE} void Copy({_T}, {_T}", "const CopyRepeatParams& strides", _copy)
for _name, _binder in (("Duplicate", _duplicate), ("CreateVecIndex", _indices)):
    _head = f"template <class T, bool setsMask = true> void {_name}({_T}, typename LocalTensor<T>::PrimType"
    _add(_head, "uint16_t blockStride, uint8_t repeatStride", _binder)
