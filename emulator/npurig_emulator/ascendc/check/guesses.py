"""Likely arguments for a template parameter, from how the source uses it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from tree_sitter import Node

from npurig.device.errors import RigError
from npurig_emulator.ascendc.front import names, operators, templates
from npurig_emulator.ascendc.front.scope import Context, Entity, Lazy, Scope
from npurig_emulator.ascendc.front.syntax import Unit, part
from npurig_emulator.ascendc.typed import tree, types

_USUAL = (
    "float half int32_t uint32_t uint16_t int8_t uint8_t bfloat16_t int64_t int16_t uint64_t fp8_e4m3fn_t fp4x2_e2m1_t"
)
_REGISTERS = "float uint32_t int32_t uint16_t"
_INDEX = re.compile(r"idx|ind|ids|offset|label|key", re.IGNORECASE)
_MAX_CONSTANTS = 8


def is_type(parameter: Node) -> bool:
    return "type_parameter" in parameter.type


def mentioned(context: Context, parameter: Node, code: str) -> list[Entity]:
    """The values that the code compares a parameter with. These choose its `if constexpr` branches."""
    name = re.escape(templates.parameter_name(parameter))
    if not is_type(parameter):
        written = re.findall(rf"\b{name}\s*[=!]=\s*(-?[\w:]+)", code)
        flags = ["false", "true"] if _type_of(context, parameter) is types.BOOL else []
        return _fitting(context, parameter, _read(context, [*flags, *written]))
    same = r"(?:[Ss]ame\w*|SupportType)\s*<\s*"
    written = re.findall(rf"{same}{name}\s*,([\w:,\s]+)>", code) + re.findall(rf"{same}([\w:]+)\s*,\s*{name}\s*>", code)
    sizes = ["float", "half", "int8_t", "int64_t"] if re.search(rf"sizeof\s*\({name}\)\s*[=!<>]", code) else []
    return _fitting(context, parameter, _read(context, [*",".join(written).split(","), *sizes]))


def likely(context: Context, parameter: Node, code: str) -> list[Entity]:
    """Every value worth trying, the likeliest first."""
    name = templates.parameter_name(parameter)
    default = parameter.child_by_field_name("default_type") or parameter.child_by_field_name("default_value")
    first: list[Entity] = []
    with suppress(RigError):
        first += [names.template_argument(context, default)] if default else []
    if not is_type(parameter):
        wanted = _type_of(context, parameter)
        if isinstance(wanted, types.Enum):
            rest = [tree.Const(wanted, value) for value in wanted.names]
        elif isinstance(wanted, types.Scalar):
            rest = [tree.Const(types.INT32, value) for value in (1, 0, 2, 4, 32)]
        else:
            home = context.compilation.members[wanted].parent if isinstance(wanted, types.Record) else None
            nearby = [*_declared(context.scope, ""), *_declared(home, "")]
            rest = [each for each in nearby if getattr(each, "type", None) == wanted]
        return _fitting(context, parameter, [*first, *mentioned(context, parameter, code), *rest[:_MAX_CONSTANTS]])
    if re.search("til", name, re.IGNORECASE):
        first += _declared(context.scope, "til")
    first += [types.INT32] * bool(_INDEX.search(name))
    registers = [f"AscendC::Reg::RegTensor<{each}>" for each in _REGISTERS.split()] if "reg" in name.lower() else []
    first += _read(context, [*registers, *_USUAL.split()])
    return _fitting(context, parameter, [*first, *mentioned(context, parameter, code)])


def _type_of(context: Context, parameter: Node) -> types.Type | None:
    with suppress(RigError):
        if parameter.child_by_field_name("type"):
            return names.declared(context, parameter, parameter.child_by_field_name("declarator")).type
    return None


def _read(context: Context, spellings: list[str]) -> Iterator[Entity]:
    for spelling in dict.fromkeys(each.strip() for each in spellings):
        if spelling in types.SCALARS:
            yield types.SCALARS[spelling]
            continue
        unit = Unit([f"using _ = _<{spelling}>;"], [context.place(context.unit.root)])
        if spelling and not unit.root.has_error:
            arguments = part(part(part(unit.root.named_children[0], "type"), "type"), "arguments")
            with suppress(RigError):
                yield names.template_argument(context._replace(unit=unit), arguments.named_children[0])


def _declared(scope: Scope | None, word: str) -> Iterator[Entity]:
    """The types and constants in the namespaces around whose names hold a word."""
    while scope:
        for name, entity in list(scope.names.items()):
            with suppress(RigError):
                if word in name.lower() and isinstance(entity, Lazy):
                    yield entity.get()
        scope = scope.parent


def _fitting(context: Context, parameter: Node, values: Iterator[Entity] | list[Entity]) -> list[Entity]:
    wanted, found = None if is_type(parameter) else _type_of(context, parameter), {}
    for value in values:
        with suppress(RigError):
            if wanted and wanted is not names.AUTO and isinstance(value, tree.Const):
                place = context.place(parameter)
                value = operators.constant(operators.convert(value, wanted, place), place)
            if isinstance(value, types.Type if is_type(parameter) else tree.Const):
                found[templates.key([value])] = value
    return list(found.values())
