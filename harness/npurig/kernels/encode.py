"""From graphs to the fields of protobuf messages."""

from __future__ import annotations

from typing import Any

from npurig.device.errors import InputError, unknown_name
from npurig.kernels.blob import to_bytes
from npurig.kernels.compression import Compressor
from npurig.kernels.graph import DTYPE_NAMES, PLAIN_OP_LISTS, Attrs, Graph, NamedAttrs, Op, Tensor, TensorDesc
from npurig.kernels.schema import LIST_KINDS

Fields = dict[str, Any]


def encode_graph(graph: Graph, compressor: Compressor | None = None, first_id: int = 0) -> Fields:
    ops = [_encode_op(op, position, compressor) for position, op in enumerate(graph.ops, first_id)]
    return {"name": graph.name, "ops": ops, "attrs": encode_attrs(graph.attrs)}


def _encode_op(op: Op, position: int, compressor: Compressor | None) -> Fields:
    return {
        "name": op.name,
        "type": op.type,
        "attrs": encode_attrs(op.attrs, compressor),
        "id": position if op.id is None else op.id,
        "stream": op.stream,
        "input_descs": [_encode_desc(desc, compressor) for desc in op.input_descs],
        "output_descs": [_encode_desc(desc, compressor) for desc in op.output_descs],
        **{name: getattr(op, name) for name in PLAIN_OP_LISTS},
    }


def _encode_desc(desc: TensorDesc, compressor: Compressor | None = None) -> Fields:
    if desc.dtype not in DTYPE_NAMES:
        raise unknown_name("dtype", str(desc.dtype), DTYPE_NAMES)
    return {
        "name": desc.name,
        "dtype": DTYPE_NAMES.index(desc.dtype),
        "shape": {"values": desc.shape},
        "layout": desc.layout,
        "has_sizes": True,
        "size": desc.size,
        "weight_size": desc.weight_size,
        "data_offset": desc.data_offset,
        "attrs": encode_attrs(desc.attrs, compressor),
    }


def encode_attrs(attrs: Attrs, compressor: Compressor | None = None) -> list[Fields]:
    stored = compressor.compress(attrs) if compressor else attrs
    return [
        {"key": key, "value": dict([_encode_value(name, value)])}
        for name, (key, value) in zip(attrs, stored.items(), strict=True)
    ]


def _encode_value(name: str, value: Any) -> tuple[str, Any]:
    """The field of `Value` that holds `value`, and its content."""
    match value:
        case str():
            return "string", to_bytes(value)
        case Tensor():
            return "tensor", {"desc": _encode_desc(value.desc), "data": value.data}
        case TensorDesc():
            return "desc", _encode_desc(value)
        case NamedAttrs():
            return "named", {"name": value.name, "attrs": encode_attrs(value.attrs)}
        case Graph():
            return "graph", encode_graph(value)
        case list() | tuple():
            return _encode_list(name, value)
    if type(value) in (bool, int, float, bytes):
        return type(value).__name__, value
    raise InputError(f"attribute {name!r}: a model cannot hold a value of type {type(value).__name__}")


def _encode_list(name: str, items: Any) -> tuple[str, Any]:
    if items and all(isinstance(row, list | tuple) for row in items):
        kind = _element_kind(name, [_encode_value(name, item) for row in items for item in row], ("int", "float"))
        return f"{kind}_rows", {"rows": [{"values": row} for row in items]}
    encoded = [_encode_value(name, item) for item in items]
    kind = _element_kind(name, encoded, LIST_KINDS)
    return "list", {"kind": LIST_KINDS.index(kind), kind: [content for _, content in encoded]}


def _element_kind(name: str, encoded: list[tuple[str, Any]], allowed: tuple[str | None, ...]) -> str:
    kinds = {kind for kind, _ in encoded} or {"int"}
    if len(kinds) > 1 or not kinds <= set(allowed):
        raise InputError(f"attribute {name!r}: a model cannot hold this list of {' and '.join(sorted(kinds))}")
    return kinds.pop()
