"""The aclnn function that CANN's build generates from an OpDef, and a planned call as its arguments."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from npurig.device import commands
from npurig.device.dtypes import DTYPES, is_float
from npurig.projects.operators.arguments import Argument
from npurig.projects.operators.definition import Port
from npurig.projects.operators.plan import Plan
from npurig.runtime import signature
from npurig.runtime.handles import Tensor
from npurig.toolchain.cmake import cmake_commands
from npurig.toolchain.text import COMMENT, read_text

_OF_ATTRIBUTES = {
    "Bool": "bool",
    "Int": "int64_t",
    "Float": "double",
    "String": signature.TEXT,
    "ListBool": "aclBoolArray*",
    "ListInt": "aclIntArray*",
    "ListFloat": "aclFloatArray*",
}


def is_generated(home: Path) -> bool:
    """A function that is written by hand may have any parameters, so it cannot be called from the OpDef."""
    return not _aclnn_kinds(home) & {"aclnn_exclude", "aclnn_inner"} and not _written_by_hand(home)


def is_launched_by_generated(home: Path) -> bool:
    """Whether a generated function runs the tiling, even if one that is written by hand wraps it."""
    if is_generated(home) or "aclnn_inner" in _aclnn_kinds(home):
        return True
    return any("aclnnInner" in re.sub(COMMENT, "", read_text(each)) for each in _written_by_hand(home))


def _written_by_hand(home: Path) -> list[Path]:
    """A build leaves the functions that it generates in a folder named autogen."""
    return [each for each in home.glob("**/aclnn_*.cpp") if "autogen" not in each.relative_to(home).parts]


def _aclnn_kinds(home: Path) -> set[str]:
    lists = filter(Path.is_file, (home / "CMakeLists.txt", home / "op_host/CMakeLists.txt"))
    return {kind for path in lists for each in cmake_commands(path) for kind in each.after("ACLNNTYPE")}


def function_for(plan: Plan) -> commands.Definition | None:
    """None if the call has something that npurig cannot pass to aclnn, or read back from it."""
    definition = plan.definition
    tensors = [each for present in (*plan.inputs, *plan.outputs) for each in present]
    if (
        any(port.shape_is_computed for port in definition.outputs)
        or any(each.type not in _OF_ATTRIBUTES for each in definition.attributes)
        or any(each.dtype not in DTYPES or each.original_shape not in (None, each.shape) for each in tensors)
    ):
        return None
    names = {port.name for port in definition.inputs}
    pairs = [
        (port.name, _ctype(port, dtype)) for port, dtype in zip(definition.inputs, plan.column.dtypes, strict=False)
    ]
    pairs += [(each.name, _OF_ATTRIBUTES[each.type]) for each in definition.attributes]
    pairs += [(port.name, _ctype(port, "")) for port in definition.outputs if port.name not in names]
    parameters = tuple(commands.Parameter(*each) for each in pairs)
    return commands.Definition(definition.name, f"aclnn{definition.name}", parameters)


def _ctype(port: Port, dtype: str) -> str:
    if port.scalar:
        return signature.SCALAR if port.scalar == "scalar" else signature.SCALAR_LIST
    if port.value_depend and dtype in DTYPES:
        return f"acl{'Bool' if dtype == 'bool' else 'Float' if is_float(DTYPES[dtype]) else 'Int'}Array*"
    return signature.TENSOR_LIST if port.kind == "dynamic" else signature.TENSOR


def call_of(function: commands.Definition, plan: Plan, placed: Callable[[Argument], Tensor]) -> commands.CallOperator:
    definition = plan.definition
    names = {port.name for port in definition.inputs}
    outputs = [each for port, each in zip(definition.outputs, plan.outputs, strict=True) if port.name not in names]
    attributes = [plan.attributes[each.name] for each in definition.attributes]

    def operand(each: Argument) -> commands.Operand:
        tensor = msgspec.structs.replace(placed(each).ref, shape=each.shape, format=each.format or "ND")
        return commands.Operand(each.name, tensor, "inout" if each.is_written else "in")

    arguments: list[commands.Argument] = []
    for index, given in enumerate([*plan.inputs, *attributes, *outputs]):
        name, ctype = function.parameters[index].name, function.parameters[index].ctype
        if 0 <= index - len(plan.inputs) < len(attributes):
            arguments.append(signature.host_value(name, ctype, given))
        elif not given:
            arguments.append(commands.Value(name, "", None))
        elif ctype == signature.TENSOR_LIST:
            arguments.append(commands.OperandList(name, tuple(map(operand, given))))
        elif ctype == signature.TENSOR:
            arguments.append(operand(given[0]))
        else:
            contents = given[0].contents
            values = np.asarray(contents.read() if isinstance(contents, Tensor) else contents).ravel()
            arguments.append(signature.host_value(name, ctype, values[0] if ctype == signature.SCALAR else values))
    return commands.CallOperator(function, tuple(arguments))
