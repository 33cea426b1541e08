"""The exact lane-by-lane calls that came with the 950: logic, tests of floats, `Clamp`, `Where`, `Fma` and `Rint`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Values, all_known
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.lanes import FLOATS, Lanes, chip_type
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, Work, add_overloads
from npurig_emulator.ascendc.library.memory.forms import EVERY_TYPE, element_of, is_tensor
from npurig_emulator.ascendc.library.memory.lanewise import scalar_operand

_BITWISE = {"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor, "Not": np.invert}
_LOGICAL = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not}
_TESTS = {"IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite}
_WITH_SCALAR = ("LogicalAnds", "LogicalOrs")
_CONFIGURED = [
    *(f"{kind}{name}" for kind in ("Bitwise", "Logical") for name in _BITWISE),
    *("IsNan", "IsInf", "Clamp", "Fma", "Rint"),
]


def _default(name: str) -> str:
    return f"DEFAULT{re.sub('(?=[A-Z])', '_', name).upper()}_CONFIG"


LIBRARY = Library(
    "AscendC",
    "".join(
        f"struct {name}Config {{ bool isReuseSource; }}; constexpr {name}Config {_default(name)} = {{false}};\n"
        for name in _CONFIGURED
    )
    + "".join(
        f"struct {name}Config {{ bool isReuseSource; int8_t scalarTensorIndex; }};"
        f" constexpr {name}Config {_default(name)} = {{false, 1}};\n"
        for name in _WITH_SCALAR
    ),
)
_COUNT, _OTHER = "uint32_t count", "const LocalTensor<U>&"
_type = partial(chip_type, chips="950")


def _on_tensors(lanes: Lanes, arity: int) -> Run:
    """A scratch space may come between the sources and the count. None of these calls touches it."""
    return lambda core, target, *rest: lanes.run(core, target, rest[:arity], None, rest[-1])


def _bitwise(compute: np.ufunc, site: Site) -> Run:
    return _on_tensors(Lanes(site, _type(site, "i8 u8 i16 u16 i32 u32 i64 u64"), compute), compute.nin)


def _logical(compute: np.ufunc, site: Site) -> Run:
    lanes = Lanes(site, _type(site, f"bool {EVERY_TYPE}", name="U"), compute, result=_type(site, "bool"))
    return _on_tensors(lanes, compute.nin)


def _logical_with_scalar(site: Site) -> Run:
    held = element_of(site, "U") or element_of(site, "S")
    if held is None:
        raise site.place.compile_error(f"{site.name} needs a LocalTensor, and is given two numbers")
    dtype = _type(replace(site, template={"T": held}), f"bool {EVERY_TYPE}")
    first, second = is_tensor(site, "U", dtype), is_tensor(site, "S", dtype)
    position = site.value("config")["scalarTensorIndex"] if first and second else int(first)
    lanes = Lanes(site, dtype, _LOGICAL[site.name.removeprefix("Logical")[:-1]], result=_type(site, "bool"))

    def run(core: Core, target: Tensor, left: Any, right: Any, count: int) -> None:
        tensor, scalar = (left, right) if position else (right, left)
        lanes.run(core, target, [tensor, scalar_operand(core, site, scalar, dtype)], None, count)

    return run


def _test(site: Site) -> Run:
    given, wanted = ("T", "U") if site.name == "IsFinite" else ("U", "T")
    dtype = _type(site, f"{FLOATS} bf16" if site.name == "IsFinite" else FLOATS, name=given)
    result = site.element(wanted, f"bool {site.element(given)}").dtype
    return _on_tensors(Lanes(site, dtype, _TESTS[site.name], result=result), 1)


def _rint(site: Site) -> Run:
    return _on_tensors(Lanes(site, _type(site, FLOATS), np.rint), 1)


def _fma(site: Site) -> Run:
    dtype, fused = _type(site, FLOATS), arithmetic.OPERATIONS["fma"].compute
    return _on_tensors(Lanes(site, dtype, lambda *values: fused(*(each.astype(dtype) for each in values))), 3)


def _clamp(site: Site) -> Run:
    dtype = _type(site, EVERY_TYPE)
    for name in "US":
        is_tensor(site, name, dtype)
    lower, higher = (arithmetic.OPERATIONS[name].compute for name in ("min", "max"))
    return _on_tensors(Lanes(site, dtype, lambda x, least, most: lower(higher(x, least), most)), 3)


@LIBRARY.call(
    "template <class T, class U, class S, class V>"
    f" void Where({TENSOR}, const U&, const S&, const LocalTensor<V>& condition, {_COUNT})"
)
def _where(site: Site) -> Run:
    dtype, truth = _type(site, f"bool {EVERY_TYPE}"), _type(site, "bool", name="V")
    for name in "US":
        is_tensor(site, name, dtype)

    def run(core: Core, target: Tensor, left: Any, right: Any, condition: Tensor, count: int) -> None:
        with Work(core, site) as work:
            chosen = work.read(condition, truth, count)
            sides = [
                work.read(each, dtype, count) if isinstance(each, Tensor) else Values(arithmetic.scalar(each, dtype))
                for each in (left, right)
            ]
            # What is not chosen need not be defined.
            known = np.where(chosen.data, *(True if each.known is None else each.known for each in sides))
            data = np.where(chosen.data, sides[0].data, sides[1].data)
            work.write(target, dtype, count, Values(data, all_known(known, chosen.known)))

    return run


def _add(name: str, types: str, parameters: list[str], binder: Callable[[Site], Run]) -> None:
    head = f"template <const {name}Config& config = {_default(name)}, {types}> void {name}"
    add_overloads(LIBRARY, head, [TENSOR, *parameters, _COUNT], binder)


for _name, _compute in _BITWISE.items():
    _add(f"Bitwise{_name}", "class T", [TENSOR] * _compute.nin, partial(_bitwise, _compute))
    _add(f"Logical{_name}", "class T, class U", [_OTHER] * _compute.nin, partial(_logical, _LOGICAL[_name]))
for _name in _WITH_SCALAR:
    _add(_name, "class T, class U, class S", ["const U&", "const S&"], _logical_with_scalar)
for _name in ("IsNan", "IsInf"):
    _add(_name, "class T, class U", [_OTHER, f"?{SCRATCH}"], _test)
LIBRARY.call(f"template <class T, class U> void IsFinite({_OTHER}, {TENSOR}, {_COUNT})")(_test)
_add("Rint", "class T", [TENSOR, f"?{SCRATCH}"], _rint)
_add("Fma", "class T", [TENSOR, TENSOR, TENSOR, f"?{SCRATCH}"], _fma)
_add("Clamp", "class T, class U, class S", [TENSOR, "const U& least", "const S& most"], _clamp)
