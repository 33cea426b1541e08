"""Running a function from a file on any device. A vector function gets a kernel around it."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from copy import copy as copied
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from npurig import Device, InOut, Out, Tensor, Workspace
from npurig.compare import PartlyWritten
from npurig.device.commands import SIMT_ALONE, Source
from npurig.device.dtypes import as_numpy, is_torch_tensor
from npurig.device.errors import Finding, InputError
from npurig.files.paths import user_path
from npurig.runtime.kernels import Sizes, new_workspace
from npurig.toolchain.build_options import build_options
from npurig.toolchain.operator_entry import with_entry
from npurig.toolchain.projects import kernel_folder
from npurig.toolchain.sources import PathLike, read_source
from npurig_emulator.ascendc.hardware.memory import whole_blocks
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.catalogue import catalogue
from npurig_emulator.ascendc.program import Program
from npurig_emulator.ascendc.struct_arguments import fitted_number, packed

_LAUNCHER = "npurig_launcher"
_LAUNCHER_FILE = f"{_LAUNCHER}.asc"
_FLAGS = "AscendC::SetFlag<AscendC::HardEvent::{0}>(EVENT_ID0); AscendC::WaitFlag<AscendC::HardEvent::{0}>(EVENT_ID0);"


def run_kernel(
    device: Device,
    path: PathLike,
    entry: str,
    *arguments: Any,
    blocks: Sizes = 1,
    threads: Sizes | None = None,
    dynamic_ub: int = 0,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[PathLike] = (),
    auto_sync: bool | None = None,
) -> Any:
    """Run a `__global__` kernel or a vector function, and return the array that it wrote, or a tuple of them.

    There is one argument for each parameter, as for `Module.run`. A Python number takes its parameter's type, and a
    mapping gives the fields of a struct, such as the tiling.
    `auto_sync` is whether the compiler inserts synchronisation. By default, it is as the project's build files say.
    With `threads`, the source is compiled as SIMT alone.
    """
    source = read_source(path, defines, include_dirs)
    options = (*source.options, *build_options(user_path(path), device.chip, auto_sync))
    options += () if threads is None else (SIMT_ALONE,)
    source = msgspec.structs.replace(source, options=options)
    program = Program(msgspec.structs.replace(source, entries=(entry,)), device.chip)
    _, place, marks, parameters, _ = program.signature(entry)
    names = [name or f"parameter{index + 1}" for index, (name, _) in enumerate(parameters)]
    kinds = [kind.to if isinstance(kind, types.Pointer) and kind.reference else kind for _, kind in parameters]
    if names[:1] == ["this"]:
        raise InputError(f"{place}: '{entry}' is not __global__, so it needs an object: call it from a kernel")
    if len(arguments) != len(kinds):
        listed = ", ".join(f"{kind} {name}" for kind, name in zip(kinds, names, strict=True))
        raise InputError(f"{place}: {entry}({listed}) takes {len(kinds)} arguments, not {len(arguments)}")
    values = []
    for name, kind, value in zip(names, kinds, arguments, strict=True):
        what, struct = f"{place}: '{name}'", kind.to if isinstance(kind, types.Pointer) else kind
        if isinstance(value, Mapping):
            structs = [struct] if isinstance(struct, types.Record) else program.tiling_structs(entry)
            values.append(_fitted(what, kind, packed(what, structs, value)))
        else:
            values.append(_fitted(what, kind, value))
    called = program.qualified(entry)
    if "global" in marks and _needs_its_build(user_path(path), source, kinds):
        source, called = _as_built(device, source, called, names, kinds), _LAUNCHER
        values[-2] = _as_workspace(device, values[-2])
    if "global" in marks:
        return _run(device, source, called, values, blocks=blocks, threads=threads, dynamic_ub=dynamic_ub)
    if "thread_function" in marks:
        raise InputError(f"{place}: '{entry}' is a thread function: run a kernel that starts it")
    if blocks != 1 or threads is not None or dynamic_ub:
        raise InputError(f"{place}: '{entry}' is not __global__, so it runs on one block")
    call = f"asc_vf_call<{called}>" if "vector_function" in marks else called
    kernel = _kernel_text(call, list(zip(names, kinds, values, strict=True)))
    headers = {**source.includes, source.name: source.text}
    whole = Source(
        f'#include "kernel_operator.h"\n#include "{source.name}"\n{kernel}', _LAUNCHER_FILE, headers, source.options
    )
    try:
        return _run(device, whole, _LAUNCHER, values)
    except Finding as found:
        if found.file != _LAUNCHER_FILE:
            raise
        detail = re.sub(r"'npurig_(\d+)'", lambda match: f"'{names[int(match[1])]}'", found.detail)
        detail = f"while the arguments of '{entry}' are copied: {detail}"
        raise Finding(found.kind, detail, file=place.file, line=place.line) from None


def _run(device: Device, source: Source, entry: str, values: list[Any], **shape: Any) -> Any:
    module = device.load(device.compile(source, entries=[entry]))
    result = module.run(entry, *values, **shape)
    module.unload()
    return result


def _needs_its_build(path: Path, source: Source, kinds: list[types.Type]) -> bool:
    """Whether it is an operator's kernel that asks the library for the workspace, which only its build tells it of."""
    text = "\n".join([source.text, *source.includes.values()])
    takes_both = len(kinds) >= 2 and all(isinstance(each, types.Pointer) for each in kinds[-2:])
    asks = "GetUserWorkspace" in text or "GetSysWorkSpacePtr" in text
    return takes_both and asks and bool(kernel_folder(path) or "GET_TILING_DATA" in text)


def _as_built(device: Device, source: Source, called: str, names: list[str], kinds: list[types.Type]) -> Source:
    spelt = [f"__gm__ {_spelling(each.to)}*" if isinstance(each, types.Pointer) else _spelling(each) for each in kinds]
    return with_entry(source, device.chip, _LAUNCHER, called, list(zip(spelt, names, strict=True)))


def _as_workspace(device: Device, given: Any) -> Any:
    """The same argument, with the system's part before it."""
    if isinstance(given, Out) and not given._tensor:
        room = new_workspace(device, math.prod(given._shape) * given._dtype.itemsize)
        given = copied(given)
        given._tensor = room.buffer.view(given._shape, given._dtype)
    elif isinstance(given, InOut) and not isinstance(given._target, Tensor):
        array = np.asarray(given._target)
        room = new_workspace(device, array.nbytes).buffer.view(array.shape, array.dtype)
        room.write(array)
        given = InOut(room, rule=given._rule)
    return given


def _element(kind: types.Type) -> types.Type | None:
    """What a pointer or a `LocalTensor` holds."""
    if isinstance(kind, types.Record) and kind.name == "LocalTensor":
        element: types.Type = kind.arguments[0]
        return element
    return kind.to if isinstance(kind, types.Pointer) else None


def _contents(value: Any) -> tuple[np.dtype[Any], int] | None:
    """The type and number of a tensor argument's elements."""
    if isinstance(value, Out):
        return value._dtype, math.prod(value._shape)
    target = value._target if isinstance(value, InOut) else value
    if isinstance(value, InOut | PartlyWritten) and not isinstance(target, Tensor):
        target = np.asarray(target)
    return (target.dtype, math.prod(target.shape)) if isinstance(target, Tensor | np.ndarray) else None


def _fitted(what: str, kind: types.Type, value: Any) -> Any:
    value = as_numpy(value) if is_torch_tensor(value) else value
    contents, element = _contents(value), _element(kind)
    if element is not None:
        is_null = value is None or (isinstance(value, int) and value == 0)
        if is_null and isinstance(kind, types.Pointer) and kind.space != "ub":
            return None
        if contents is None:
            given = value if isinstance(value, numbers.Real) else f"a {type(value).__name__}"
            raise InputError(f"{what} is a {kind}, so it takes an array, not {given}")
        # Bytes, and unsigned integers of the same width, may stand for anything.
        loose = contents[0].kind == "u" and contents[0].itemsize in (1, getattr(element, "size", 0))
        if (
            isinstance(element, types.Scalar)
            and element.size > 1
            and element.kind != "raw"
            and not loose
            and element.dtype.name != contents[0].name
        ):
            raise InputError(f"{what} is a {kind}, and is given an array of {contents[0].name}")
        return value
    scalar = types.stored_as(kind)
    if not isinstance(scalar, types.Scalar):
        if isinstance(scalar, types.Record) and isinstance(value, int | float | Out | InOut | Tensor):
            raise InputError(
                f"{what} is a {kind} passed by value, so it takes its bytes: in:FILE, or from Python an array or bytes"
            )
        return value.tobytes() if isinstance(value, np.ndarray) else value
    return fitted_number(what, kind, value)


def _spelling(kind: types.Type) -> str:
    if isinstance(kind, types.Scalar):
        return kind.name
    if isinstance(kind, types.Enum | types.Record) and not catalogue().native_of(kind):
        return kind.qualified_name
    raise InputError(f"a {kind} cannot be passed to a vector function from outside: call it from a kernel")


def _result_size(name: str, value: Any, size: int) -> int:
    """How many of an argument's `size` bytes are copied back from the UB."""
    if isinstance(value, Workspace) or not isinstance(value, Out | InOut):
        return 0
    if isinstance(value, InOut):
        return size
    if value._kept[1:] != value._shape[1:]:
        raise InputError(f"'{name}' belongs to a vector function, so only its first axis may be padded")
    return math.prod(value._kept) * value._dtype.itemsize


def _kernel_text(call: str, parameters: list[tuple[str, types.Type, Any]]) -> str:
    """Each buffer has its parameter's name, for findings, and an output has its exact size."""
    declared, before, after, passed = [], [], [], []
    for index, (name, kind, value) in enumerate(parameters):
        element, contents = _element(kind), _contents(value)
        if element is None or contents is None:
            declared.append(f"{_spelling(kind)} npurig_{index}")
            passed.append(f"npurig_{index}")
            continue
        if isinstance(kind, types.Pointer) and kind.space != "ub":
            raise InputError(f"'{name}' is a {kind}, and a vector function takes pointers to the UB")
        size, spelled = contents[0].itemsize * contents[1], _spelling(element)
        padding, local = whole_blocks(size) - size, f"{name}_" if name in call else name
        copy = f"AscendC::DataCopyExtParams{{1, {size}, 0, 0, 0}}"
        declared.append(f"GM_ADDR npurig_{index}")
        before.append(
            f"AscendC::GlobalTensor<uint8_t> npurig_gm{index}; npurig_gm{index}.SetGlobalBuffer(npurig_{index});"
        )
        if isinstance(value, Out):
            before.append(f"auto {local} = npurig_ub.Alloc<uint8_t>({size});")
            if padding:
                before[-1] += f" npurig_ub.Alloc<uint8_t>({padding});"
        else:
            before.append(f"auto {local} = npurig_ub.Alloc<uint8_t>({size + padding});")
            if size:
                no_padding = "AscendC::DataCopyPadExtParams<uint8_t>{}"
                before.append(f"AscendC::DataCopyPad({local}, npurig_gm{index}, {copy}, {no_padding});")
        if result_size := _result_size(name, value, size):
            copy = f"AscendC::DataCopyExtParams{{1, {result_size}, 0, 0, 0}}"
            after.append(f"AscendC::DataCopyPad(npurig_gm{index}, {local}, {copy});")
        view = (
            f"(__ubuf__ {spelled}*){local}.GetPhyAddr()"
            if isinstance(kind, types.Pointer)
            else f"{local}.ReinterpretCast<{spelled}>()"
        )
        before.append(f"auto npurig_view{index} = {view};")
        passed.append(f"npurig_view{index}")
    lines = [
        "AscendC::InitSocState();",
        "AscendC::LocalMemAllocator<AscendC::Hardware::UB> npurig_ub;",
        *before,
        _FLAGS.format("MTE2_V"),
        _FLAGS.format("MTE2_S"),
        f"{call}({', '.join(passed)});",
        _FLAGS.format("V_MTE3"),
        _FLAGS.format("S_MTE3"),
        *after,
        "AscendC::PipeBarrier<PIPE_ALL>();",
    ]
    body = "".join(f"    {line}\n" for line in lines)
    return f'extern "C" __global__ __vector__ void {_LAUNCHER}({", ".join(declared)})\n{{\n{body}}}\n'
