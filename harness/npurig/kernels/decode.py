"""From protobuf messages to graphs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from npurig.kernels.blob import to_text
from npurig.kernels.compression import AttrError, Expander
from npurig.kernels.graph import DTYPE_NAMES, PLAIN_OP_LISTS, Attrs, Graph, NamedAttrs, Op, Tensor, TensorDesc
from npurig.kernels.problems import quoted
from npurig.kernels.schema import LIST_KINDS


def decode_graph(graph: Any, expander: Expander | None = None) -> Graph:
    return Graph(graph.name, tuple(_decode_op(op, expander) for op in graph.ops), decode_attrs(graph.attrs))


def _decode_op(op: Any, expander: Expander | None) -> Op:
    try:
        return Op(
            op.name,
            op.type,
            decode_attrs(op.attrs, expander),
            id=op.id,
            stream=op.stream,
            input_descs=tuple(_decode_desc(desc, expander) for desc in op.input_descs),
            output_descs=tuple(_decode_desc(desc, expander) for desc in op.output_descs),
            **{name: tuple(getattr(op, name)) for name in PLAIN_OP_LISTS},
        )
    except AttrError as error:
        raise AttrError(f"op {quoted(op.name)}: {error}") from None


def _decode_desc(desc: Any, expander: Expander | None = None) -> TensorDesc:
    return TensorDesc(
        dtype=DTYPE_NAMES[desc.dtype] if 0 <= desc.dtype < len(DTYPE_NAMES) else f"type-{desc.dtype}",
        shape=tuple(desc.shape.values),
        layout=desc.layout,
        name=desc.name,
        size=desc.size,
        weight_size=desc.weight_size,
        data_offset=desc.data_offset,
        attrs=decode_attrs(desc.attrs, expander),
    )


def decode_attrs(entries: Any, expander: Expander | None = None) -> Attrs:
    """As in GE, an attribute with no value, or a list with no element type, does not exist."""
    attrs: dict[str, Any] = {}
    for entry in entries:
        holder = entry.value
        kind = holder.WhichOneof("kind")
        value = kind and getattr(holder, kind)
        if kind in _DECODERS:
            value = _DECODERS[kind](value)
        if value is None:
            attrs.pop(entry.key, None)
        else:
            attrs[entry.key] = value
    return expander.expand(attrs) if expander else attrs


def _decode_list(items: Any) -> tuple[Any, ...] | None:
    if not 0 <= items.kind < len(LIST_KINDS):
        raise AttrError(f"a list attribute has the unknown element type {items.kind}")
    kind = LIST_KINDS[items.kind]
    if kind is None:
        return None
    values = getattr(items, kind)
    return tuple(map(_DECODERS[kind], values) if kind in _DECODERS else values)


def _decode_rows(table: Any) -> tuple[Any, ...]:
    return tuple(tuple(row.values) for row in table.rows)


# The other kinds are Python values already.
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "string": to_text,
    "list": _decode_list,
    "desc": _decode_desc,
    "tensor": lambda tensor: Tensor(_decode_desc(tensor.desc), tensor.data),
    "named": lambda named: NamedAttrs(named.name, decode_attrs(named.attrs)),
    "graph": decode_graph,
    "int_rows": _decode_rows,
    "float_rows": _decode_rows,
}
