"""Casts. Huawei's headers let a pair with no instruction compile to nothing, so the legal pairs are listed here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from npurig.device.dtypes import resolve_dtype
from npurig.device.errors import InputError
from npurig.microapi.calls import (
    ROUNDINGS,
    Argument,
    Attributes,
    CallKind,
    Node,
    Signature,
    Slot,
    call_line,
    common_dtype,
    fill,
)
from npurig.microapi.tensors import API, C_TYPES, INTEGERS, NUMBERS, Constant, width


class _Options(NamedTuple):
    """The fields of a trait that a pair's instruction reads."""

    roundings: tuple[str, ...] = ()
    saturates: bool = False


_EXACT, _ROUNDS, _CLAMPS, _BOTH = _Options(), _Options(ROUNDINGS), _Options((), True), _Options(ROUNDINGS, True)
_TO_FP8 = _Options(("rint",), True)

_PAIRS: dict[str, dict[str, _Options]] = {
    "float32": {
        "float16": _Options((*ROUNDINGS, "odd"), True),
        **dict.fromkeys(("bfloat16", "int16", "int32", "int64"), _BOTH),
        **dict.fromkeys(("float8_e4m3fn", "float8_e5m2"), _TO_FP8),
    },
    "float16": {
        **{"float32": _EXACT, "bfloat16": _ROUNDS, "int32": _ROUNDS},
        **dict.fromkeys(("int8", "uint8", "int16"), _BOTH),
    },
    "bfloat16": {"float32": _EXACT, "float16": _BOTH, "int32": _BOTH},
    "float8_e4m3fn": {"float32": _EXACT},
    "float8_e5m2": {"float32": _EXACT},
    "int8": dict.fromkeys(("int16", "int32", "float16"), _EXACT),
    "uint8": dict.fromkeys(("uint16", "uint32", "float16"), _EXACT),
    "int16": {"int32": _EXACT, "uint32": _EXACT, "float32": _EXACT, "float16": _ROUNDS, "uint8": _CLAMPS},
    "uint16": {"uint32": _EXACT, "uint8": _CLAMPS},
    "int32": {"int64": _EXACT, "float32": _ROUNDS, **dict.fromkeys(("uint8", "int16", "uint16"), _CLAMPS)},
    "uint32": dict.fromkeys(("uint8", "int16", "uint16"), _CLAMPS),
    "int64": {"int32": _CLAMPS, "float32": _ROUNDS},
}


def _route(source: str, target: str) -> list[str]:
    """The types on a shortest way between two that have no instruction."""
    routes = {source: list[str]()}
    for reached in (frontier := [source]):
        for step in _PAIRS.get(reached, ()):
            if step == target:
                return routes[reached]
            if step not in routes:
                routes[step] = [*routes[reached], step]
                frontier.append(step)
    return []


def _options(source: str, target: str) -> _Options:
    if {source, target} <= {*NUMBERS, "bool"} and (source == target or "bool" in (source, target)):
        return _EXACT
    if target not in _PAIRS.get(source, ()):
        route = _route(source, target)
        advice = f"; go through {', then '.join(route)}" if route else ""
        raise InputError(f"the chip has no cast from {source} to {target}{advice}")
    return _PAIRS[source][target]


def _trait(source: str, target: str, attributes: Attributes) -> tuple[str, str]:
    """The name and the fields of the trait. The defaults are GE's: no saturation, and truncation to integers."""
    options = _options(source, target)
    name, rounding, saturation = f"cast_trait_{source}_2_{target}", "UNKNOWN", "UNKNOWN"
    if "round" in attributes and str(attributes["round"]).lower() not in options.roundings:
        choices = f"'round' is one of {', '.join(options.roundings)}" if options.roundings else "nothing is rounded"
        raise InputError(f"from {source} to {target}, {choices}")
    saturate = str(attributes.get("saturate", False)).lower()
    if saturate not in ("true", "false"):
        raise InputError(f"'saturate' is true or false, not {saturate!r}")
    if saturate == "true" and not options.saturates:
        raise InputError(f"from {source} to {target}, the chip has no choice of saturation")
    if options.roundings:
        mode = str(attributes.get("round", "trunc" if target in INTEGERS else "rint")).lower()
        name, rounding = f"{name}_{mode}", f"CAST_{mode.upper()}"
    if options.saturates:
        name, saturation = (f"{name}_sat", "SAT") if saturate == "true" else (name, "NO_SAT")
    layout = "UNKNOWN" if width(source) == width(target) else "ZERO"
    fields = f"{API}RegLayout::{layout}", f"{API}SatMode::{saturation}", f"{API}MaskMergeMode::ZEROING"
    return name, ", ".join([*fields, f"AscendC::RoundMode::{rounding}"])


class Cast(CallKind):
    arity = 1
    attribute_names = ("to", "round", "saturate")

    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        if "to" not in attributes:
            raise InputError("it needs the attribute 'to', a dtype")
        source, target = common_dtype(arguments, list(C_TYPES)), resolve_dtype(attributes["to"]).name
        _trait(source, target, attributes)
        return Signature(target, [Slot("bool" if target == "bool" else source)])

    def _named_trait(self, node: Node) -> tuple[str, str] | None:
        source, target = node.operands[0].dtype, node.result.dtype
        return None if source in (target, "bool") else _trait(source, target, node.attributes)

    def line(self, node: Node, mask: str) -> str:
        (source,), result = node.operands, node.result
        if trait := self._named_trait(node):
            return call_line(f"Cast<{result.c_type}, {C_TYPES[source.dtype]}, {trait[0]}>", result, source, mask)
        if source.dtype == result.dtype:
            return call_line("Move", result, source)
        return fill(result.variable, Constant.of(1, result.dtype), source.variable)

    def definitions(self, node: Node) -> Sequence[str]:
        trait = self._named_trait(node)
        return [f"static constexpr {API}CastTrait {trait[0]} = {{\n    {trait[1]}}};"] if trait else []
