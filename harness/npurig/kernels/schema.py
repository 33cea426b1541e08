"""The protobuf messages inside a model, as far as npurig reads them.

They are built at import, in a pool of their own: GE's and TensorFlow's generated modules may share the process, and
the default pool takes each name only once. Only field numbers and wire types have to match GE's.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from npurig.kernels.blob import Blob
from npurig.kernels.problems import ModelError

_LARGEST_MESSAGE = 2**31 - 1

# Message -> field -> (number, type). `[T]` is repeated. A map is the same on the wire as a list of `Entry`.
_MESSAGES = {
    "Model": {"name": (1, "string"), "graphs": (7, "[Graph]"), "attrs": (11, "[Entry]")},
    "Graph": {"name": (1, "string"), "ops": (6, "[Op]"), "attrs": (11, "[Entry]")},
    "Op": {
        "name": (1, "string"),
        "type": (2, "string"),
        "inputs": (5, "[string]"),
        "attrs": (10, "[Entry]"),
        "id": (21, "int64"),
        "stream": (22, "int64"),
        "input_offsets": (28, "[int64]"),
        "output_offsets": (29, "[int64]"),
        "workspace_offsets": (30, "[int64]"),
        "workspace_sizes": (31, "[int64]"),
        "input_descs": (33, "[Desc]"),
        "output_descs": (34, "[Desc]"),
        "subgraphs": (35, "[string]"),
    },
    "Entry": {"key": (1, "string"), "value": (2, "Value")},
    "Value": {
        "list": (1, "List"),
        "string": (2, "bytes"),
        "int": (3, "int64"),
        "float": (4, "float"),
        "bool": (5, "bool"),
        "bytes": (7, "bytes"),
        "named": (10, "Named"),
        "desc": (11, "Desc"),
        "tensor": (12, "Tensor"),
        "graph": (13, "Graph"),
        "int_rows": (14, "IntRows"),
        "dtype": (15, "int64"),
        "float_rows": (16, "FloatRows"),
        "expression": (17, "bytes"),
    },
    "List": {
        "string": (2, "[bytes]"),
        "int": (3, "[int64]"),
        "float": (4, "[float]"),
        "bool": (5, "[bool]"),
        "bytes": (7, "[bytes]"),
        "desc": (8, "[Desc]"),
        "tensor": (9, "[Tensor]"),
        "graph": (10, "[Graph]"),
        "named": (11, "[Named]"),
        "dtype": (12, "[int64]"),
        "kind": (20, "int32"),
    },
    "Ints": {"values": (1, "[int64]")},
    "Floats": {"values": (1, "[float]")},
    "IntRows": {"rows": (1, "[Ints]")},
    "FloatRows": {"rows": (1, "[Floats]")},
    "Named": {"name": (1, "string"), "attrs": (2, "[Entry]")},
    "Tensor": {"desc": (1, "Desc"), "data": (2, "bytes")},
    "Desc": {
        "name": (1, "string"),
        "dtype": (2, "int32"),
        "shape": (3, "Ints"),
        "layout": (4, "string"),
        "attrs": (5, "[Entry]"),
        "has_sizes": (9, "bool"),
        "size": (10, "int64"),
        "weight_size": (11, "int64"),
        "data_offset": (18, "int64"),
    },
    "Tasks": {"tasks": (10, "[Task]")},
    "Task": {
        "type": (2, "uint32"),
        "stream": (10, "uint32"),
        "event": (11, "uint32"),
        "kernel": (20, "Launch"),
        "aicpu": (21, "AicpuLaunch"),
        "by_handle": (40, "HandleLaunch"),
        "ffts_plus": (42, "FftsPlus"),
    },
    "Launch": {
        "context": (1, "Context"),
        "blocks": (11, "uint32"),
        "args": (13, "bytes"),
        "name": (17, "string"),
        "args_size": (12, "uint32"),
    },
    "HandleLaunch": {
        "context": (1, "Context"),
        "name": (11, "string"),
        "blocks": (12, "uint32"),
        "args_size": (13, "uint32"),
        "args": (14, "bytes"),
    },
    "Context": {"kernel_type": (1, "uint32"), "op_id": (4, "uint32"), "args_format": (10, "string")},
    "AicpuLaunch": {"op_id": (4, "uint32")},
    "FftsPlus": {"op_id": (1, "uint32")},
}

LIST_KINDS = (None, "string", "int", "float", "bool", "bytes", "desc", "tensor", "graph", "named", "dtype")
"""The field of `List` that each value of its `kind` selects."""


def _build_classes() -> dict[str, Any]:
    field_proto = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="om.proto", package="om", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        definition = file.message_type.add(name=message_name)
        for name, (number, spelled) in fields.items():
            element = spelled.strip("[]")
            label = field_proto.LABEL_OPTIONAL if element == spelled else field_proto.LABEL_REPEATED
            field = definition.field.add(name=name, number=number, label=label)
            if element in _MESSAGES:
                field.type, field.type_name = field_proto.TYPE_MESSAGE, f".om.{element}"
            else:
                field.type = getattr(field_proto, f"TYPE_{element.upper()}")
        if message_name == "Value":
            definition.oneof_decl.add(name="kind")
            for field in definition.field:
                field.oneof_index = 0
    classes = message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())
    return {name: classes[f"om.{name}"] for name in _MESSAGES}


_CLASSES = _build_classes()


def new_message(name: str, /, **fields: Any) -> Any:
    return _CLASSES[name](**fields)


def parse_message(name: str, data: Blob, what: str, acl_code: int | None) -> Any:
    place = f"the {what} partition ({data.size} bytes at byte {data.offset})"
    if data.size > _LARGEST_MESSAGE:
        raise ModelError(data.origin, f"{place} is past protobuf's limit of 2 GiB", acl_code)
    try:
        return _CLASSES[name].FromString(data.read())
    except (message.DecodeError, UnicodeDecodeError):
        raise ModelError(data.origin, f"{place} is damaged: it does not parse as protobuf", acl_code) from None
