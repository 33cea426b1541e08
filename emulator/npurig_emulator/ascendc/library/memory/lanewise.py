"""Lane-by-lane calls on `LocalTensor`: arithmetic, logic and fills."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic, operands, tiles
from npurig_emulator.ascendc.hardware.clocks import VECTOR
from npurig_emulator.ascendc.hardware.conversion import settle_nans
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Operand
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api

_TUNABLE = ("Div", "Exp", "Ln", "Sqrt", "Rsqrt", "Reciprocal")
LIBRARY = Library(
    "AscendC",
    """
    enum class ReciprocalAlgo { INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE };
    enum class RsqrtAlgo {
        INTRINSIC, FAST_INVERSE, PRECISION_1ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_FALSE, PRECISION_1ULP_FTZ_FALSE };
    """
    + "".join(
        f"struct {name}Config {{ {name}Algo algo = {name}Algo::INTRINSIC; }};"
        f"constexpr {name}Config DEFAULT_{name.upper()}_CONFIG = {{}};"
        for name in _TUNABLE
    ),
)
_Do = Callable[..., Array]
"""`do("add", a, b)` is one operation of the vector unit."""
_Values = tuple[Any, ...]


class _Call(NamedTuple):
    compute: str | Callable[..., Array]
    """The name of one operation, or a function of `do` and the operands."""
    on_910b: str
    on_950: str = ""
    reads_target: bool = False


def _inverse(do: _Do, values: Array) -> Array:
    return do("div", np.ones_like(values), values)


_FLOATS, _NUMBERS, _BITS = "f16 f32", "i16 f16 i32 f32", "i16 u16"
_INTEGERS, _MORE = "i8 u8 i16 u16 i32 u32 i64 u64", "i8 u8 bf16 i64 u64"
_UNARY = {
    "Abs": _Call("abs", "i16 f16 f32", "i8 i32 i64"),
    "Exp": _Call("exp", _FLOATS),
    "Ln": _Call("ln", _FLOATS),
    "Sqrt": _Call("sqrt", _FLOATS),
    "Rsqrt": _Call(lambda do, x: _inverse(do, do("sqrt", x)), _FLOATS),
    "Reciprocal": _Call(_inverse, _FLOATS),
    "Relu": _Call("relu", "f16 i32 f32", "i64"),
    "Not": _Call("not", _BITS, f"{_INTEGERS} {_FLOATS}"),
    "Neg": _Call("neg", "", "i8 i16 f16 i32 f32 i64"),
}
_BINARY = {
    **{name: _Call(name.lower(), _NUMBERS, api.EVERY_TYPE) for name in ("Add", "Sub", "Max", "Min")},
    **{name: _Call(name.lower(), _BITS, _INTEGERS) for name in ("And", "Or")},
    "Mul": _Call("mul", _NUMBERS, "u16 bf16 u32 i64 u64"),
    "Div": _Call("div", _FLOATS, "i16 u16 i32 u32 i64 u64"),
    "AddRelu": _Call(lambda do, a, b: do("relu", do("add", a, b)), "i16 f16 f32", "i64 u64"),
    "SubRelu": _Call(lambda do, a, b: do("relu", do("sub", a, b)), "i16 f16 f32", "i64 u64"),
    **dict.fromkeys(("AbsSub", "FusedAbsSub"), _Call("abs_sub", "", _FLOATS)),
    "Prelu": _Call("leaky_relu", "", _FLOATS),
    "FusedMulAdd": _Call(lambda do, a, b, old: do("fma", a, old, b), _FLOATS, "bf16 i64 u64", True),
    **dict.fromkeys(
        ("MulAddRelu", "FusedMulAddRelu"),
        _Call(lambda do, a, b, old: do("relu", do("fma", a, old, b)), _FLOATS, "i64 u64", True),
    ),
}
_WITH_SCALAR = {
    **{f"{name}s": _Call(name.lower(), _NUMBERS, _MORE) for name in ("Add", "Max", "Min")},
    **{f"{name}s": _Call(name.lower(), "", "i16 u16 i64 u64") for name in ("And", "Or")},
    "Muls": _Call("mul", _NUMBERS, "bf16 i64 u64"),
    "Subs": _Call("sub", "", f"{_NUMBERS} bf16 i64 u64"),
    "Divs": _Call("div", "", "f16 f32 i64 u64"),
    "LeakyRelu": _Call("leaky_relu", _FLOATS),
    "ShiftLeft": _Call("shift_left", "i16 u16 i32 u32", _INTEGERS),
    "ShiftRight": _Call("shift_right", "i16 u16 i32 u32", _INTEGERS),
}


def operation(core: Core, name: str, *values: Array, keep_subnormals: bool = False) -> Array:
    # Flushing subnormals came with the 950.
    keeps = keep_subnormals or core.chip.arch != 3510
    result = arithmetic.OPERATIONS[name](core.control, *values, keep_subnormals=keeps)
    if core.chip.overflow == "saturate" and result.dtype.kind == "f":
        return np.asarray(np.nan_to_num(result))
    return result


class Lanewise:
    """One place of call. `dtypes` are those of its tensors, starting with the destination.

    `compute(core, *operands)` gives the result. `ufunc` is one that does the same, as `Operation.ufunc_for` finds it.
    `single` is the operation, if the call is only one.
    """

    def __init__(
        self,
        site: Site,
        dtypes: Sequence[np.dtype[Any]],
        compute: Callable[..., Array],
        *,
        ufunc: np.ufunc | None = None,
        single: arithmetic.Operation | None = None,
        reads_target: bool = False,
    ) -> None:
        self._site, self._dtypes, self._compute, self._ufunc, self._single = site, dtypes, compute, ufunc, single
        self._width, self._reads_target = max(dtype.itemsize for dtype in dtypes), reads_target

    def run(
        self, core: Core, tensors: Sequence[Tensor], tail: Sequence[Any], before: _Values = (), after: _Values = ()
    ) -> None:
        """The operands are `before`, the sources, the destination if it is read, and `after`."""
        site = self._site
        if len(tail) == 1:
            api.start_counted(core, site, tail[0])
            if self._on_tiles(core, tensors, tail[0], before, after):
                return
        extent = api.extent_of(core, site, self._width, tail)
        target, *sources = (
            api.operand(site, tensor, dtype, extent, tail, position)
            for position, (tensor, dtype) in enumerate(zip(tensors, self._dtypes, strict=True))
        )
        contiguous = all(isinstance(each.where, int) for each in (target, *sources))
        if not extent.count or (
            len(tail) > 1 and contiguous and self._on_tiles(core, tensors, extent.count, before, after)
        ):
            return
        read = [*sources, target] if self._reads_target else sources
        kept = self._single.kept_bytes(core.control, target.dtype) if self._single else None
        operands.apply(
            core, extent, target, read, lambda *values: self._compute(core, *before, *values, *after), site.place, kept
        )

    def _on_tiles(self, core: Core, tensors: Sequence[Tensor], count: int, before: _Values, after: _Values) -> bool:
        """The shortcut. With False, it has done nothing."""
        key: tuple[Any, ...] = self, count
        for tensor in tensors:
            key += (tensor.pointer,)
        found: tiles.Operands | None = core.tiles.get(key) or self._locate(core, key, count, key[2:])
        if not found:
            return False
        for tile in found.sources:
            if tile.flag_bytes.find(False, tile.start, tile.stop) >= 0:
                return False
        for report in found.reads:
            report()
        target, ufunc, values = found.target, self._ufunc, before + found.inputs + after
        result = None if ufunc else self._compute(core, *values)
        for report in target.reports:
            report()
        if ufunc:
            settle_nans(ufunc(*values, found.output))
        else:
            found.output[:] = result
        target.defined[:] = target.all_defined
        return True

    def _locate(self, core: Core, key: Hashable, count: int, pointers: tuple[Any, ...]) -> tiles.Operands | None:
        dtypes = self._dtypes
        if self._reads_target:
            pointers, dtypes = (*pointers, pointers[0]), [*dtypes, dtypes[0]]
        return tiles.operands(core, key, pointers, dtypes, count, self._site.place)


def _bound(call: _Call, site: Site, dtypes: Sequence[np.dtype[Any]]) -> Lanewise:
    compute, operate = call.compute, operation
    if "precision" in site.template and site.value("precision")["algo"].endswith("FTZ_FALSE"):
        operate = partial(operation, keep_subnormals=True)
    if isinstance(compute, str):
        single = arithmetic.OPERATIONS[compute]
        ufunc = single.ufunc_for(dtypes[0]) if site.chip.overflow == "inf-nan" else None
        return Lanewise(site, dtypes, lambda core, *values: operate(core, compute, *values), ufunc=ufunc, single=single)
    return Lanewise(
        site, dtypes, lambda core, *values: compute(partial(operate, core), *values), reads_target=call.reads_target
    )


def _on_tensors(call: _Call, arity: int, site: Site) -> Run:
    if site.name in ("And", "Or") and site.chip.arch == 2201 and len(site.parameters) == arity + 2:
        dtype = np.dtype(np.int16)  # whatever the tensors hold, so a count of int32_t covers half as many
    else:
        dtype = api.element_type(site, call.on_910b, call.on_950)
    lanes = _bound(call, site, [dtype] * (arity + 1))
    return lambda core, *arguments: lanes.run(core, arguments[: arity + 1], arguments[arity + 1 :])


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
        by_tensor = _bound(call, site, [dtype, dtype, np.dtype(f"i{dtype.itemsize}")])
        return lambda core, to, a, b, *tail: by_tensor.run(core, (to, a, b), tail)
    position = scalar_position(site, dtype)
    _require_same_scalar(site, dtype)
    lanes = _bound(call, site, [dtype, dtype])
    if position and not api.is_tensor(site, "B", dtype):
        # A place of call mostly passes the very same number again.
        last: tuple[Any, _Values] = None, ()

        def run(core: Core, to: Tensor, source: Tensor, number: float, *tail: Any) -> None:
            nonlocal last
            if (converted := last)[0] is not number:
                converted = last = number, (arithmetic.scalar(number, dtype),)
            lanes.run(core, (to, source), tail, (), converted[1])

        return run
    if position:
        return lambda core, to, a, b, *tail: lanes.run(core, (to, a), tail, (), (scalar_operand(core, site, b, dtype),))
    return lambda core, to, a, b, *tail: lanes.run(core, (to, b), tail, (scalar_operand(core, site, a, dtype),))


def _shift_and_round(site: Site) -> Run:
    """Rounding adds the last bit that was shifted out, for signed types only."""
    dtype = api.element_type(site, _WITH_SCALAR["ShiftRight"].on_910b, _INTEGERS)

    def compute(core: Core, values: Array, count: int, rounds: bool) -> Array:
        shifted = operation(core, "shift_right", values, arithmetic.scalar(count, dtype))
        if not (rounds and count and dtype.kind == "i"):
            return shifted
        if site.chip.arch != 2201:
            raise site.place.not_modelled(f"ShiftRight with rounding on {site.chip.name}")
        return np.asarray(shifted + (operation(core, "shift_right", values, arithmetic.scalar(count - 1, dtype)) & 1))

    lanes = Lanewise(site, [dtype, dtype], compute)
    return lambda core, to, a, count, *tail: lanes.run(core, (to, a), tail[:-1], (), (count, tail[-1]))


def _accumulate(site: Site) -> Run:
    """Axpy and MulAddDst, whose sources may be half when the sum is float."""
    total, factor = (api.element_type(site, _FLOATS, "bf16 i64 u64", name) for name in "TU")
    if total != factor and (total.name, factor.name) != ("float32", "float16"):
        raise site.place.compile_error(f"{site.name} cannot add products of {factor.name} to {total.name}")
    if "S" in site.template and not isinstance(types.stored_as(site.template["S"]), types.Scalar):
        raise site.place.compile_error(f"{site.name} needs a number here, not {site.template['S']}")

    def compute(core: Core, *values: Array) -> Array:
        return operation(core, "fma", *(each.astype(total) for each in values))

    if "S" in site.template:
        scaled = Lanewise(site, [total, factor], compute, reads_target=True)
        return lambda core, to, a, b, *tail: scaled.run(core, (to, a), tail, (arithmetic.scalar(b, factor),))
    lanes = Lanewise(site, [total, factor, factor], compute, reads_target=True)
    return lambda core, to, a, b, *tail: lanes.run(core, (to, a, b), tail)


def _duplicate(site: Site) -> Run:
    is_bool = site.element().name == "bool" and site.chip.arch == 3510
    dtype = site.element().dtype if is_bool else api.element_type(site, api.WIDE_TYPES, api.EVERY_TYPE)
    lanes = Lanewise(site, [dtype], lambda core, value: value)
    return lambda core, to, value, *tail: lanes.run(core, (to,), tail, (arithmetic.scalar(value, dtype),))


@LIBRARY.call("template <class T> void Duplicate(const LocalTensor<T>&, const LocalTensor<T>& first, int32_t count)")
def _duplicate_first(site: Site) -> Run:
    api.require_950(site, "Duplicate from a tensor")
    fill, dtype = _duplicate(site), site.element().dtype
    return lambda core, to, first, count: fill(core, to, scalar_operand(core, site, first, dtype)[()], count)


def _indices(site: Site) -> Run:
    dtype = api.element_type(site, _NUMBERS, "i8 i64")

    def run(core: Core, to: Tensor, first: float, *tail: Any) -> None:
        extent = api.extent_of(core, site, dtype.itemsize, tail)
        repeat, lane = extent.positions
        steps = (repeat * extent.per_repeat + lane).astype(dtype)
        target = api.operand(site, to, dtype, extent, tail, 0)
        values = operands.Values(operation(core, "add", steps, arithmetic.scalar(first, dtype)))
        operands.store(core, target, values, site.place)
        if core.chip.arch == 2201:  # there it is a chain of calls, each followed by a barrier
            core.clocks.order(VECTOR, VECTOR)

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


def _exact_form(name: str, sources: int) -> str:
    """With Huawei's `const int32_t& count`, for a kernel that takes the address. A call prefers the quicker form."""
    declared, passed = (", ".join(f"{kind}{each}" for each in "abc"[: sources + 1]) for kind in (f"{_T} ", ""))
    head = f"template <class T, {_GIVES_WAY}> void {name}({declared}, const int32_t& count, None...)"
    return f"{head} {{ {name}({passed}, count); }}\n"


def _exact_scalar_form(name: str) -> str:
    fits = "std::is_same_v<To, From> && std::is_same_v<To, LocalTensor<S>>"
    return f"""
    template <class T = void, bool = true, class To, class From, class S,
        std::enable_if_t<{fits}, int> = 0, {_GIVES_WAY}>
    void {name}(const To& to, const From& from, const S& value, const int32_t& count, None...) {{
        {name}(to, from, value, count);
    }}
    """


_GIVES_WAY = "class... None, std::enable_if_t<sizeof...(None) == 0, int> = 0"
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
LIBRARY.helpers = "".join(
    [
        *(_exact_form(name, 1) for name in _UNARY),
        *(_exact_form(name, 2) for name in _BINARY),
        *map(_exact_scalar_form, _WITH_SCALAR),
    ]
)
for _name in _TUNABLE:
    _arity, _call = (2, _BINARY[_name]) if _name in _BINARY else (1, _UNARY[_name])
    _head = f"const {_name}Config& precision> void {_name}({', '.join([_T] * (_arity + 1))}"
    _tuned, _strides = partial(_on_tensors, _call, _arity), _BINARY_STRIDES if _arity == 2 else _UNARY_STRIDES
    _add(f"template <class T, bool setsMask, {_head}", _strides, _tuned, count=False)
    LIBRARY.call(f"template <class T, {_head}, int32_t count)")(_tuned)
_head = f"{_ONE_TYPE} void ShiftRight({_T}, {_T}, typename LocalTensor<T>::PrimType"
_add(_head, f"{_UNARY_STRIDES}, bool rounds", _shift_and_round, count=False)
_add(f"template <class T, class U, bool setsMask = true, class S> void Axpy({_T}, {_U}, S", _UNARY_STRIDES, _accumulate)
_add(f"{_TWO_TYPES} void MulAddDst({_T}, {_U}, {_U}", _BINARY_STRIDES, _accumulate)
_add(f"{_ONE_TYPE} void Copy({_T}, {_T}", "const CopyRepeatParams& strides", _copy)
for _name, _binder in (("Duplicate", _duplicate), ("CreateVecIndex", _indices)):
    _head = f"template <class T, bool setsMask = true> void {_name}({_T}, typename LocalTensor<T>::PrimType"
    _add(_head, "uint16_t blockStride, uint8_t repeatStride", _binder)
