"""The precision in which a model computes each output, which is often lower than that of the output's type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from npurig.compare.rules import limits_of
from npurig.device.dtypes import DTYPES, Array, is_float
from npurig.kernels.graph import Op
from npurig.kernels.model import Model
from npurig.kernels.ports import INPUT_TYPES

# These round only if they change the type.
_MOVING_TYPES = ("Cast", "TransData", "Transpose", "TransposeD", "Reshape", "Identity")


@dataclass(frozen=True)
class Precision:
    """An output's type, and the coarsest floating-point type on the way to it."""

    dtype: str
    inside: str

    def rule(self, expected: Array | None = None) -> str:
        """The tolerances of `mixed` for the coarser type, with no element excused.

        That `atol` suits values near 1. If all of `expected` is smaller, so is `atol`, down to the output's own.
        """
        if not is_float(DTYPES[self.dtype]):
            return "exact"
        own, inside = limits_of(DTYPES[self.dtype]), limits_of(DTYPES[self.inside])
        atol = 2.0**inside.atol
        if expected is not None and self.inside != self.dtype:
            largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            atol = max(2.0**own.atol, atol * min(1.0, largest))
        return f"rtol={2.0**inside.rtol},atol={atol}"


def output_precisions(model: Model) -> list[Precision]:
    """One for each of `model.outputs`."""
    ops = {op.name: op for op in model.root.graphs[0].ops}
    precisions = []
    for port in model.outputs:
        floats = [port.dtype, *sorted(_float_types_before(port.name, ops))] if _is_float(port.dtype) else []
        inside = max(floats, key=lambda name: limits_of(DTYPES[name]).rtol, default=port.dtype)
        precisions.append(Precision(port.dtype, inside))
    return precisions


def _is_float(dtype: str) -> bool:
    return dtype in DTYPES and is_float(DTYPES[dtype])


def _float_types_before(edge: str, ops: Mapping[str, Op]) -> Iterator[str]:
    edges, seen = [edge], set()
    while edges:
        name, _, index = edges.pop().rpartition(":")
        if index == "-1" or name in seen or name not in ops or ops[name].type in INPUT_TYPES:  # -1 carries no data
            continue
        seen.add(name)
        op = ops[name]
        edges += op.inputs
        # An optional input that is left out may still have a descriptor.
        read = {desc.dtype for source, desc in zip(op.inputs, op.input_descs, strict=False) if source}
        written = {desc.dtype for desc in op.output_descs}
        yield from filter(_is_float, written - read if op.type in _MOVING_TYPES else written | read)
