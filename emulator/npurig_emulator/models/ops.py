"""The ops that a model may have. Each builder checks an op's descriptors, and returns the function that computes it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from npurig.device.chips import Chip
from npurig.device.dtypes import DTYPES, Array
from npurig.device.errors import NotModelledError
from npurig.kernels import Op, TensorDesc

Body: TypeAlias = Callable[..., Array]

_FLOATS = ("float16", "float32")
_PLAIN_LAYOUTS = ("ND", "NCHW", "NHWC")
_NZ = "FRACTAL_NZ"
_TILE = 16
_FUSED_NAME = re.compile(r"te_fused_op_(.+?)_[0-9a-f]{16,}(?:_.*)?")
# By the name in a fused kernel's: how many inputs it takes, and what it computes.
_ELEMENTWISE: dict[str, tuple[int, Body]] = {
    "add": (2, np.add),
    "relu": (1, lambda values: np.maximum(values, 0)),
    "cast": (1, lambda values: values),
}


class Unsupported(Exception):
    """Why an op is not modelled, or nothing if its type is reason enough."""


def build_body(op: Op, function: str, constants: Sequence[Array | None], chip: Chip) -> Body:
    """`function` is the kernel's symbol. `constants` has the value of each input that is among the weights."""
    if _is_fused(op, function):
        name = _FUSED_NAME.fullmatch(function)
        if name is None:
            raise Unsupported("fused, and its kernel's name does not give the members")
        members = name[1].split("_")
        if not set(members) <= set(_ELEMENTWISE) or op.type.lower() not in members:
            raise Unsupported(f"fused: {name[1]}")
        return _elementwise(op, members, chip)
    if op.type in ("Add", "Relu", "Cast"):
        return _elementwise(op, [op.type.lower()], chip)
    if op.type == "GEMM":
        return _gemm(op, chip)
    if op.type == "TransData":
        return _trans_data(op)
    if op.type == "Transpose":
        return _transpose(op, constants)
    raise Unsupported


def _is_fused(op: Op, function: str) -> bool:
    scope = op.attrs.get("fusion_scope")
    return "fused_op" in function or (type(scope) is int and scope > 0)


def _signature(op: Op) -> Unsupported:
    return Unsupported(f"{', '.join(map(str, op.input_descs))} to {', '.join(map(str, op.output_descs))}")


def _operands(op: Op, inputs: int) -> tuple[Sequence[TensorDesc], TensorDesc]:
    if (len(op.input_descs), len(op.output_descs)) != (inputs, 1):
        raise _signature(op)
    return op.input_descs, op.output_descs[0]


def _rounded(values: Array, dtype: str, chip: Chip) -> Array:
    if chip.overflow == "saturate" and dtype in _FLOATS:
        largest = float(np.finfo(DTYPES[dtype]).max)
        values = np.clip(values, -largest, largest)
    return np.asarray(values).astype(DTYPES[dtype])


def _widened(values: Array, chip: Chip) -> Array:
    if values.dtype.kind != "f":
        return values
    if chip.overflow == "saturate" and not np.isfinite(values).all():
        raise NotModelledError(f"infinite and NaN inputs are not modelled on {chip.name}, which saturates")
    return values.astype(np.float64)


def _elementwise(op: Op, members: list[str], chip: Chip) -> Body:
    """A chain. The descriptors give only the types at its ends, so it may have one cast, and has one if they differ."""
    inputs, output = _operands(op, _ELEMENTWISE[members[0]][0])
    source = inputs[0].dtype
    types_fit = {source, output.dtype} <= set(_FLOATS) or (source == "int32" and "cast" not in members)
    casts_fit = members.count("cast") == (source != output.dtype) and all(each.dtype == source for each in inputs)
    is_chain = all(_ELEMENTWISE[member][0] == 1 for member in members[1:])
    if not (types_fit and casts_fit and is_chain and _broadcasts(inputs, output)):
        raise Unsupported(f"{'_'.join(members)} of {_signature(op)}")

    def body(*values: Array) -> Array:
        dtype = source
        for member in members:
            dtype = output.dtype if member == "cast" else dtype
            values = (_rounded(_ELEMENTWISE[member][1](*(_widened(each, chip) for each in values)), dtype, chip),)
        return values[0]

    return body


def _broadcasts(inputs: Sequence[TensorDesc], output: TensorDesc) -> bool:
    descs = (*inputs, output)
    if all(each.layout in _PLAIN_LAYOUTS for each in descs):
        try:
            return np.broadcast_shapes(*(tuple(each.shape) for each in inputs)) == tuple(output.shape)
        except ValueError:
            return False
    # In a tiled layout only a scalar broadcasts.
    return {(each.layout, tuple(each.shape)) for each in inputs if each.shape} == {(output.layout, tuple(output.shape))}


def _tiled_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """FRACTAL_NZ cuts a matrix into tiles of 16 by 16, and stores them a column of tiles at a time."""
    *batch, rows, columns = shape
    return (*batch, -(-columns // _TILE), -(-rows // _TILE), _TILE, _TILE)


def _tile(matrix: Array) -> Array:
    *batch, across, down, _, _ = _tiled_shape(matrix.shape)
    padded = np.zeros((*batch, down * _TILE, across * _TILE), matrix.dtype)
    padded[..., : matrix.shape[-2], : matrix.shape[-1]] = matrix
    return np.moveaxis(padded.reshape(*batch, down, _TILE, across, _TILE), -2, -4)


def _untile(tiles: Array) -> Array:
    """The matrix with its padding."""
    *batch, across, down, _, _ = tiles.shape
    return np.moveaxis(tiles, -4, -2).reshape(*batch, down * _TILE, across * _TILE)


def _trans_data(op: Op) -> Body:
    (source,), output = _operands(op, 1)
    plain, tiled = (source, output) if output.layout == _NZ else (output, source)
    if plain.layout not in _PLAIN_LAYOUTS or tiled.layout != _NZ:
        raise Unsupported(f"{source.layout} to {output.layout}")
    if source.dtype != output.dtype or len(plain.shape) < 2 or _tiled_shape(plain.shape) != tuple(tiled.shape):
        raise _signature(op)
    return _tile if tiled is output else lambda tiles: _untile(tiles)[..., : plain.shape[-2], : plain.shape[-1]]


def _transpose(op: Op, constants: Sequence[Array | None]) -> Body:
    (source, _), output = _operands(op, 2)
    if len(constants) < 2 or constants[1] is None or constants[1].dtype.kind != "i":
        raise Unsupported("its order of axes is no constant")
    order = constants[1].reshape(-1).tolist()
    is_order = sorted(order) == list(range(len(source.shape)))
    if not is_order or source.dtype != output.dtype or [source.shape[axis] for axis in order] != list(output.shape):
        raise _signature(op)
    return lambda values, _: values.transpose(order)


def _matrix_shape(op: Op, desc: TensorDesc) -> tuple[int, ...]:
    if desc.layout == _NZ and len(desc.shape) == 4 and tuple(desc.shape[2:]) == (_TILE, _TILE):
        return desc.shape[1] * _TILE, desc.shape[0] * _TILE
    if desc.layout in _PLAIN_LAYOUTS and len(desc.shape) == 2:
        return tuple(desc.shape)
    raise _signature(op)


def _gemm(op: Op, chip: Chip) -> Body:
    """alpha * a @ b + beta * c, rounded once. In FRACTAL_NZ the padding takes part, as it does on the cube unit."""
    (a, b, c, *scalars), output = _operands(op, 5)
    turn_a, turn_b = (op.attrs.get(name) is True for name in ("transpose_a", "transpose_b"))
    rows, inner = _matrix_shape(op, a)[:: -1 if turn_a else 1]
    inner_b, columns = _matrix_shape(op, b)[:: -1 if turn_b else 1]
    shapes_fit = inner == inner_b and _matrix_shape(op, c) == _matrix_shape(op, output) == (rows, columns)
    types_fit = a.dtype == b.dtype == "float16" and all(each.dtype in _FLOATS for each in (c, *scalars, output))
    if not (shapes_fit and types_fit and all(set(each.shape) <= {1} for each in scalars)):
        raise _signature(op)

    def body(*values: Array) -> Array:
        wide: list[Any] = [_widened(each, chip) for each in values]
        left, right, added = (
            _untile(each) if desc.layout == _NZ else each for each, desc in zip(wide, (a, b, c), strict=False)
        )
        product = (left.T if turn_a else left) @ (right.T if turn_b else right)
        result = _rounded(wide[3].item() * product + wide[4].item() * added, output.dtype, chip)
        return _tile(result) if output.layout == _NZ else result

    return body
