"""A model's inputs and outputs: as its graph has them, and as the partition that describes them to ACL does."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from npurig.device.dtypes import DTYPES
from npurig.device.errors import NotModelledError
from npurig.kernels.blob import Blob, to_text
from npurig.kernels.graph import Op, TensorDesc
from npurig.kernels.problems import ModelError, Problem, quoted

INPUT_TYPES = ("Data", "AippData", "RefData")
_RECORD = struct.Struct("<II")
_TENSOR = struct.Struct("<Q6I")
_INPUTS, _OUTPUTS = 0, 1
_ACL_DTYPES = {
    **dict(enumerate(("float32", "float16", "int8", "int32", "uint8"))),
    **dict(enumerate(("int16", "uint16", "uint32", "int64", "uint64", "float64", "bool", "string"), 6)),
    **{16: "complex64", 17: "complex128", 27: "bfloat16", 35: "float8_e5m2", 36: "float8_e4m3fn"},
}
_ACL_LAYOUTS = {0: "NCHW", 1: "NHWC", 2: "ND", 3: "NC1HWC0", 4: "FRACTAL_Z", 27: "NDHWC", 29: "FRACTAL_NZ", 30: "NCDHW"}
# With these ops, what the caller passes is not what the graph's first op gets.
_RESHAPING_TYPES = ("Aipp", "AippData", "Case")
# How the names of ATC's extra inputs begin. They hold no data: ACL's setters fill them before each run.
_SETTINGS = {
    "ascend_mbatch_shape_data": "a dynamic batch size, image size or dims",
    "ascend_dynamic_aipp_data": "dynamic AIPP",
}


@dataclass(frozen=True)
class Port:
    """An input or an output of a model. `nbytes` is None if the shape is dynamic or the dtype unknown."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    layout: str
    nbytes: int | None

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)} {self.layout}"


@dataclass(frozen=True)
class IoDescription:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


def port(name: str, desc: TensorDesc) -> Port:
    known = desc.dtype in DTYPES and min(desc.shape, default=0) >= 0
    nbytes = math.prod(desc.shape) * DTYPES[desc.dtype].itemsize if known else None
    return Port(name, desc.dtype, tuple(desc.shape), desc.layout, nbytes)


def check_no_settings(ports: Iterable[Port]) -> None:
    """A model with gears has the fixed shapes of its largest, so only such an input tells it from a static one."""
    for each in ports:
        for prefix, feature in _SETTINGS.items():
            if each.name.startswith(prefix):
                raise NotModelledError(f"the model has {feature} (input {quoted(each.name)}), which npurig cannot set")


def input_ops(ops: Sequence[Op]) -> list[Op]:
    """In the order in which a caller passes them."""
    found = [op for op in ops if op.type in INPUT_TYPES and op.output_descs]
    numbered = all(type(op.attrs.get("index")) is int for op in found)
    return sorted(found, key=lambda op: op.attrs["index"]) if numbered else found


def graph_io(ops: Sequence[Op]) -> IoDescription:
    # Control edges follow the data edges and have no descriptor.
    edges = (pair for op in ops if op.type == "NetOutput" for pair in zip(op.inputs, op.input_descs, strict=False))
    inputs = tuple(port(op.name, op.output_descs[0]) for op in input_ops(ops))
    return IoDescription(inputs, tuple(port(*pair) for pair in edges))


def read_io_description(partition: Blob) -> IoDescription:
    data, position = partition.read(), 0
    ports: dict[int, tuple[Port, ...]] = {_INPUTS: (), _OUTPUTS: ()}
    try:
        while position < len(data):
            kind, length = _RECORD.unpack_from(data, position)
            (value,) = struct.unpack_from(f"{length}s", data, position + _RECORD.size)
            if kind in ports:
                ports[kind] = tuple(_read_ports(value))
            position += _RECORD.size + length
    except struct.error:
        detail = f"the record at byte {partition.offset + position} of its io-description is damaged"
        raise ModelError(partition.origin, detail) from None
    return IoDescription(ports[_INPUTS], ports[_OUTPUTS])


def _read_ports(value: bytes) -> Iterator[Port]:
    position = 4
    for _ in range(struct.unpack_from("<I", value)[0]):
        size, layout, dtype, name_bytes, dims_bytes, *rest = _TENSOR.unpack_from(value, position)
        name, *shape = struct.unpack_from(f"<{name_bytes}s{dims_bytes // 8}q", value, position + _TENSOR.size)
        position += _TENSOR.size + name_bytes + dims_bytes + sum(rest)
        dtype_name, layout_name = _ACL_DTYPES.get(dtype, f"type-{dtype}"), _ACL_LAYOUTS.get(layout, f"format-{layout}")
        yield Port(to_text(name), dtype_name, tuple(shape), layout_name, size or None)


def io_problems(partition: Blob, ops: Sequence[Op]) -> Iterator[Problem]:
    try:
        stated = read_io_description(partition)
    except ModelError as error:
        yield Problem("io-mismatch", error.detail)
        return
    if any(op.type in _RESHAPING_TYPES for op in ops):
        return
    actual = graph_io(ops)
    for side, told, used in (("input", stated.inputs, actual.inputs), ("output", stated.outputs, actual.outputs)):
        if len(told) != len(used):
            yield Problem("io-mismatch", f"ACL is told of {len(told)} {side}(s), and the graph has {len(used)}")
        for one, other in zip(told, used, strict=False):
            if one.nbytes is not None and other.nbytes is not None and one.nbytes < other.nbytes:
                detail = f"ACL is told that {quoted(one.name)} has {one.nbytes} bytes; the graph uses {other.nbytes}"
                yield Problem("io-mismatch", detail)
