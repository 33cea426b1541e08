"""The IR's arithmetic on lanes. Whatever C++ leaves undefined in an active lane is left to the plain path."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.conversion import round_to_float
from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.threads.values import Active, Unsuited, dtype_in_lanes

_SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_WRAPPING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_TOTAL: dict[str, Callable[..., Any]] = {
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "fneg": operator.neg, "freeze": lambda x: x},
    **{"fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul, "fdiv": operator.truediv, "frem": np.fmod},
}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def signed(values: Array) -> Array:
    return -values.astype(np.int8) if values.dtype == np.bool_ else values.view(_SIGNED[values.itemsize])


def _wrapping(step: ir.Instruction, active: Active, left: Array, right: Array) -> Array:
    result: Array = _WRAPPING[step.opcode](left, right)
    if step.detail == ir.SIGNED:
        a, b, c = signed(left), signed(right), signed(result)
        if step.opcode == "add":
            active.forbid((a ^ c) & (b ^ c) < 0)
        elif step.opcode == "sub":
            active.forbid((a ^ b) & (a ^ c) < 0)
        else:  # a product near the limit is left to the plain path too
            active.forbid(np.abs(a.astype(np.float64) * b) >= 2.0 ** (step.type.bits - 1) * (1 - 2.0**-40))
    return result


def _divide(step: ir.Instruction, active: Active, left: Array, right: Array) -> Array:
    undefined = right == 0
    if step.opcode[0] == "s":
        left, right = signed(left), signed(right)
        undefined = undefined | (left == np.iinfo(left.dtype).min) & (right == -1)
    if undefined.any():
        active.forbid(undefined)
        right = np.where(undefined, np.ones_like(right), right)
    if step.opcode == "udiv":
        return np.asarray(left // right)
    remainder = np.fmod(left, right)
    return np.asarray(remainder if step.opcode.endswith("rem") else (left - remainder) // right).view(
        dtype_in_lanes(step.type)
    )


def _shift(step: ir.Instruction, active: Active, values: Array, count: Array) -> Array:
    active.forbid(count >= step.type.bits)
    if step.opcode == "ashr":
        return np.asarray(signed(values) >> signed(count)).view(values.dtype)
    return np.asarray(values << count if step.opcode == "shl" else values >> count)


def compare(predicate: str, left: Array, right: Array) -> Array:
    if predicate[0] == "s":
        left, right = signed(left), signed(right)
    return np.asarray(_COMPARISONS[predicate[-2:]](left, right))


def _compare_floats(step: ir.Instruction, active: Active, left: Array, right: Array) -> Array:
    unordered, predicate = np.isnan(left) | np.isnan(right), step.detail
    if predicate in ("ord", "uno"):
        return np.asarray(unordered if predicate == "uno" else ~unordered)
    holds = _COMPARISONS[predicate[1:]](left, right)
    return np.asarray(holds & ~unordered if predicate[0] == "o" else holds | unordered)


def _truncate(step: ir.Instruction, active: Active, values: Array) -> Array:
    result = (values & values.dtype.type(1) if step.type.bits == 1 else values).astype(dtype_in_lanes(step.type))
    if step.name.startswith("%sh_prom"):  # a shift's count, which the cut would hide
        active.forbid(result != values)
    return result


def _resize_float(step: ir.Instruction, active: Active, values: Array) -> Array:
    to = dtype_in_lanes(step.type)
    return round_to_float(values, to) if values.dtype == np.float64 else values.astype(to)


def _to_float(step: ir.Instruction, active: Active, values: Array) -> Array:
    to, values = dtype_in_lanes(step.type), signed(values) if step.opcode == "sitofp" else values
    if to.itemsize >= 4:
        return values.astype(to)
    wide = values.astype(np.float64)
    active.forbid(np.abs(wide) >= 2.0**53)
    return round_to_float(wide, to)


def _to_integer(step: ir.Instruction, active: Active, values: Array) -> Array:
    bits, to, whole = step.type.bits, dtype_in_lanes(step.type), np.trunc(values.astype(np.float64))
    low = -(2.0 ** (bits - 1)) if step.opcode == "fptosi" else 0.0
    active.forbid(~((whole >= low) & (whole < low + 2.0**bits)))
    return np.asarray(whole.astype(np.int64 if low else np.uint64).astype(to))


_CHECKED: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(_WRAPPING, _wrapping),
    **dict.fromkeys(("udiv", "sdiv", "urem", "srem"), _divide),
    **dict.fromkeys(("shl", "lshr", "ashr"), _shift),
    "icmp": lambda step, active, left, right: compare(step.detail, left, right),
    "fcmp": _compare_floats,
    "trunc": _truncate,
    "zext": lambda step, active, values: values.astype(dtype_in_lanes(step.type)),
    "sext": lambda step, active, values: signed(values).astype(dtype_in_lanes(step.type)),
    "bitcast": lambda step, active, values: values.view(dtype_in_lanes(step.type)),
    **dict.fromkeys(("fpext", "fptrunc"), _resize_float),
    **dict.fromkeys(("sitofp", "uitofp"), _to_float),
    **dict.fromkeys(("fptosi", "fptoui"), _to_integer),
}


def compute(step: ir.Instruction, active: Active, operands: list[Any]) -> Any:
    if not all(isinstance(each, np.ndarray) for each in operands):
        raise Unsuited
    if step.opcode in _TOTAL:
        return _TOTAL[step.opcode](*operands)
    if step.opcode not in _CHECKED:
        raise Unsuited
    return _CHECKED[step.opcode](step, active, *operands)
