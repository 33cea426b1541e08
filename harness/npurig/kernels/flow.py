"""A flow model's member: a protobuf message around a whole model, which must stay in the file."""

from __future__ import annotations

from npurig.device.errors import NotModelledError
from npurig.kernels.blob import Blob, to_text
from npurig.kernels.container import MAGIC
from npurig.kernels.problems import ModelError, quoted

_NAME, _TYPE, _MODEL = 1, 2, 3
_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_MOST_FIELDS = 10_000


def embedded_model(member: Blob) -> Blob:
    fields = _delimited_fields(member)
    name, kind, model = (fields.get(number, member.part(0, 0)) for number in (_NAME, _TYPE, _MODEL))
    origin = f"{member.origin} (member {quoted(to_text(name.read()))})"
    if model.part(0, min(model.size, len(MAGIC))).read() != MAGIC:
        kind_name = quoted(to_text(kind.read()))
        raise NotModelledError(f"{origin} is of type {kind_name} and embeds no .om for npurig to read")
    return model.as_file(origin)


def _delimited_fields(message: Blob) -> dict[int, Blob]:
    """protobuf's own parser would copy the weights, so the top level is walked here."""
    damaged = ModelError(message.origin, f"the flow-submodel partition at byte {message.offset} is damaged")
    position = 0

    def varint() -> int:
        nonlocal position
        value = 0
        for index, byte in enumerate(message.part(position, min(10, message.size - position)).read()):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                position += index + 1
                return value
        raise damaged

    fields: dict[int, Blob] = {}
    for _ in range(_MOST_FIELDS):
        if position == message.size:
            return fields
        number, wire_type = divmod(varint(), 8)
        if wire_type == _VARINT:
            varint()
            continue
        size = varint() if wire_type == _DELIMITED else _FIXED_WIDTHS.get(wire_type)
        if size is None or position + size > message.size:
            break
        if wire_type == _DELIMITED:
            fields[number] = message.part(position, size)
        position += size
    raise damaged
