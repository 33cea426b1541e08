"""Whether a command is the recorded one. Processors and numpy releases differ in the last bits of `exp` and its kin."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from npurig.compare import find_mismatch
from npurig.device import commands
from npurig.device.dtypes import DTYPES, is_float
from npurig.runtime.recording.archive import Archive
from npurig.runtime.recording.trees import KIND, digest_of, from_tree, to_tree

_NEAR = "ulp:4"
_FOR_THE_EMULATOR = {commands.Launch.__name__: ("accepted", "keep_going"), commands.Allocate.__name__: ("known_as",)}


def as_recorded(command: commands.Command, recorded: Any, archive: Archive) -> commands.Command:
    """`command` with the recorded floats in place of its own if that makes it the recorded command, else itself."""
    candidate = command
    with suppress(LookupError, TypeError, ValueError):  # the recorded one is another kind of command
        if isinstance(command, commands.Write):
            candidate = _with_recorded_data(command, recorded, archive)
        elif isinstance(command, commands.CallOperator | commands.Launch):
            pairs = zip(command.arguments, recorded["arguments"], strict=True)
            arguments = tuple(_recorded_value(argument, tree, archive) for argument, tree in pairs)
            if any(new is not old for new, old in zip(arguments, command.arguments, strict=True)):
                candidate = msgspec.structs.replace(command, arguments=arguments)
    return (
        candidate
        if candidate is not command and for_the_card(to_tree(candidate)) == for_the_card(recorded)
        else command
    )


def for_the_card(command: Any) -> Any:
    """The tree of a command, without what only the emulator heeds. A recorded answer does not depend on that."""
    if not isinstance(command, dict):
        return command
    unheeded = _FOR_THE_EMULATOR.get(str(command.get(KIND)), ())
    return {name: each for name, each in command.items() if name not in unheeded}


def _with_recorded_data(write: commands.Write, recorded: Any, archive: Archive) -> commands.Write:
    tensor = write.tensor
    if not is_float(DTYPES[tensor.dtype]) or recorded["tensor"] != to_tree(tensor):
        return write
    if recorded["data"]["sha256"] == digest_of(write.data):
        return write
    data = archive.blob(recorded["data"]["sha256"])
    return write if find_mismatch(tensor.view(write.data), tensor.view(data), _NEAR) else commands.Write(tensor, data)


def _recorded_value(argument: Any, recorded: Any, archive: Archive) -> Any:
    is_real = isinstance(argument, commands.Value) and argument.dtype in DTYPES and is_float(DTYPES[argument.dtype])
    if not is_real or to_tree(argument) == recorded:
        return argument
    value = from_tree(recorded["value"], archive.blob)
    ours, theirs = (np.array(each, DTYPES[argument.dtype]) for each in (argument.value, value))
    return argument if find_mismatch(ours, theirs, _NEAR) else msgspec.structs.replace(argument, value=value)


def first_difference(ours: Any, recorded: Any) -> str | None:
    if ours == recorded:
        return None
    if not isinstance(recorded, dict) or ours[KIND] != recorded.get(KIND):
        expected = recorded.get(KIND) if isinstance(recorded, dict) else "no more"
        return f"it issues {ours[KIND]} where the recording has {expected}"
    place = ours[KIND]
    while True:
        if isinstance(ours, dict) and isinstance(recorded, dict) and ours.get(KIND) not in ("blob", "float"):
            key = next(key for key in (*ours, *recorded) if ours.get(key, ...) != recorded.get(key, ...))
            place, ours, recorded = f"{place}.{key}", ours.get(key), recorded.get(key)
        elif isinstance(ours, list) and isinstance(recorded, list) and len(ours) == len(recorded):
            index = next(index for index in range(len(ours)) if ours[index] != recorded[index])
            place, ours, recorded = f"{place}[{index}]", ours[index], recorded[index]
        else:
            return f"{place} differs"
