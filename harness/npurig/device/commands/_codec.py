"""Commands as MessagePack."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator

import msgspec

from npurig.device.commands._base import Command
from npurig.device.errors import InputError


def _kinds(base: type[Command]) -> Iterator[type[Command]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


@functools.cache
def _decoder() -> msgspec.msgpack.Decoder[Command]:
    return msgspec.msgpack.Decoder(functools.reduce(operator.or_, _kinds(Command)))


def encode_command(command: Command) -> bytes:
    return msgspec.msgpack.encode(command)


def decode_command(data: bytes | memoryview) -> Command:
    try:
        return _decoder().decode(data)
    except msgspec.DecodeError as error:
        raise InputError(f"not a valid command: {error}") from None
