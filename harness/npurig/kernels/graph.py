"""A model's graphs as plain data. The reader returns these classes and the writer takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Attrs: TypeAlias = Mapping[str, Any]
"""A value is a str, int, float, bool, bytes, TensorDesc, Tensor, Graph or NamedAttrs, or a tuple of one of them."""

# Indexed by the number in the file, which is not ACL's number for the type.
DTYPE_NAMES = (
    *("undefined", "float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "int64", "uint32", "uint64"),
    *("bool", "float64", "string", "dual_sub_int8", "dual_sub_uint8", "complex64", "complex128", "qint8", "qint16"),
    *("qint32", "quint8", "quint16", "resource", "string_ref", "dual", "variant", "bfloat16", "int4", "uint1"),
    *("int2", "uint2", "complex32", "hifloat8", "float8_e5m2", "float8_e4m3fn", "float8_e8m0", "float6_e3m2"),
    *("float6_e2m3", "float4_e2m1", "float4_e1m2", "hifloat4"),
)


@dataclass(frozen=True)
class TensorDesc:
    """A tensor's type and layout on the device. `size` is in bytes and includes GE's padding.

    `weight_size` and `data_offset` place a constant's bytes among the weights.
    """

    dtype: str
    shape: Sequence[int]
    layout: str = "ND"
    name: str = ""
    size: int = 0
    weight_size: int = 0
    data_offset: int = 0
    attrs: Attrs = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)} {self.layout}"


@dataclass(frozen=True)
class Tensor:
    """A tensor-valued attribute. In a compiled model `data` is empty, and the bytes are among the weights."""

    desc: TensorDesc
    data: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class NamedAttrs:
    name: str
    attrs: Attrs


@dataclass(frozen=True)
class Op:
    """A node. An input is `producer:index`, where -1 is a control edge, or empty if it is not connected.

    Tasks name an op by `id`. The writer numbers an op that has none by its position.
    """

    name: str
    type: str
    attrs: Attrs = field(default_factory=dict, repr=False)
    id: int | None = None
    stream: int = 0
    inputs: Sequence[str] = ()
    input_descs: Sequence[TensorDesc] = ()
    output_descs: Sequence[TensorDesc] = ()
    input_offsets: Sequence[int] = ()
    output_offsets: Sequence[int] = ()
    workspace_offsets: Sequence[int] = ()
    workspace_sizes: Sequence[int] = ()
    subgraphs: Sequence[str] = ()


@dataclass(frozen=True)
class Graph:
    name: str
    ops: Sequence[Op] = field(repr=False)
    attrs: Attrs = field(default_factory=dict, repr=False)


PLAIN_OP_LISTS = ("inputs", "input_offsets", "output_offsets", "workspace_offsets", "workspace_sizes", "subgraphs")
"""The fields of `Op` that are lists of numbers or text under the same name in the file."""


def text_attr(attrs: Attrs, name: str) -> str | None:
    """The attribute if it is a string. To GE, one of another type is absent."""
    value = attrs.get(name)
    return value if isinstance(value, str) else None


def list_attr(attrs: Attrs, name: str, element: type) -> Sequence[Any] | None:
    """The attribute if it is a list of `element`."""
    value = attrs.get(name)
    return value if isinstance(value, tuple | list) and all(type(item) is element for item in value) else None
