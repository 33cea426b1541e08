"""What a module's debug information says: lines, names, and the C++ types that the IR itself has forgotten."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.parser import Module, Tokens, unescaped

_FIELD = re.compile(r'\b(\w+): ("[^"]*"|[^,()]*(?:\([^()]*\)[^,()]*)*)')
_FLOATS = {"_Float16": types.HALF, "__fp16": types.HALF, "__bf16": types.BFLOAT16, "float": types.FLOAT}
_SPACES: dict[str, Any] = {"5": "gm", "8": "ub"}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")


class DebugInfo:
    """`locate` gives the user's place for a line that clang saw, or None if it is in a header of ours or of C++."""

    def __init__(self, module: Module, locate: Callable[[str, int], Place | None], texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._module, self._locate = module, cache(locate)
        self._nodes: dict[str, dict[str, str]] = {}
        self._types: dict[str, types.Type] = {}

    def node(self, name: str) -> dict[str, str]:
        if name not in self._nodes:
            self._nodes[name] = dict(_FIELD.findall(self._module.definitions.get(name, "")))
        return self._nodes[name]

    def _items(self, name: str) -> list[str]:
        return re.findall(r"!\d+|null", self._module.definitions.get(name, ""))

    def name(self, node: str, field: str = "name") -> str:
        text = self.node(node).get(field, "")[1:-1]
        return unescaped(text).decode(errors="replace") if "\\" in text else text

    def plain_name(self, node: str) -> str:
        """Without template arguments."""
        name = self.name(node)
        return name if name.startswith("operator") else name.partition("<")[0]

    def qualified_name(self, node: str) -> str:
        names = []
        while node:
            names.append(self.name(node))
            node = self.node(node).get("scope", "")
        return "::".join(filter(None, reversed(names)))

    def place(self, node: str) -> Place | None:
        """Of a location, a function or a variable."""
        fields = self.node(node)
        line = int(fields.get("line", 0))
        if not line:
            return None
        file = fields.get("file") or self.node(fields["scope"])["file"]
        return self._locate(self.name(file, "filename"), line)

    def text_around(self, location: str) -> tuple[str, str]:
        """The line that clang read there, split at the column."""
        fields = self.node(location) if location else {}
        if "column" not in fields:
            return "", ""
        path = posixpath.normpath(posixpath.join("/", self.name(self.node(fields["scope"])["file"], "filename")))
        number, column = int(fields["line"]), int(fields["column"]) - 1
        line = "".join(self._texts.get(path, "").split("\n", number)[number - 1 : number]).encode(errors="replace")
        return line[:column].decode(errors="replace"), line[column:].decode(errors="replace")

    def is_implicit(self, subprogram: str) -> bool:
        return "DIFlagArtificial" in self.node(subprogram).get("flags", "")

    def owner(self, subprogram: str) -> types.Record | None:
        """The class of a method."""
        scope = self.node(subprogram).get("scope", "")
        found = self.type(scope) if "tag" in self.node(scope) else None
        return found if isinstance(found, types.Record) else None

    def signature(self, subprogram: str) -> tuple[types.Type, list[types.Type]]:
        """The result and the parameters, of which a method's first is `this`."""
        result, *parameters = map(self.type, self._items(self.node(self.node(subprogram)["type"])["types"]))
        return result, parameters

    def parameter_names(self, subprogram: str) -> list[str]:
        variables = self._items(self.node(subprogram).get("retainedNodes", ""))
        return [self.name(each) for each in variables if "arg" in self.node(each)]

    def aliased(self, subprogram: str, alias: str) -> list[types.Type]:
        """The types that its variables have, or point to, by way of this alias template."""
        found = []
        for variable in self._items(self.node(subprogram).get("retainedNodes", "")):
            node = self.node(variable).get("type", "")
            while node and self.plain_name(node) != alias:
                node = self.node(node).get("baseType", "")
            found += [self.type(node)] if node else []
        return found

    def type_of(self, node: str) -> types.Type:
        return self.type(self.node(node).get("type", "null"))

    def template(self, node: str) -> dict[str, types.Type | types.Constant]:
        """The template arguments of a function or a class. A value is still the IR's operand."""
        found: dict[str, types.Type | types.Constant] = {}
        for index, parameter in enumerate(self._items(self.node(node).get("templateParams", ""))):
            fields, name = self.node(parameter), self.name(parameter) or str(index)
            if "tag" in fields:  # a pack, or a template
                continue
            if "value" in fields:
                found[name] = types.Constant(self.type_of(parameter), self._operand(fields["value"]))
            else:
                found[name] = self.type_of(parameter)
        return found

    def _operand(self, text: str) -> ir.Operand | None:
        return None if text == "null" else Tokens(self._module, text).operand()

    def type(self, name: str) -> types.Type:
        if name not in self._types:
            self._types[name] = types.VOID if name == "null" else self._read_type(name)
        return self._types[name]

    def _read_type(self, name: str) -> types.Type:
        node = self.node(name)
        tag, size, base = node.get("tag", ""), int(node.get("size", 0)) // 8, node.get("baseType", "null")
        if "encoding" in node:
            return _basic(self.name(name), node["encoding"], size)
        if tag in _POINTERS:
            space = _SPACES.get(node.get("dwarfAddressSpace", ""), "stack")
            return types.Pointer(self.type(base), space, tag != _POINTERS[0], self._is_const(base))
        if tag == "DW_TAG_array_type":
            made = self.type(base)
            for dimension in reversed(self._items(node["elements"])):
                written = self.node(dimension).get("count", "")
                count = int(written) if written.isdigit() else 0
                made = types.Array(made, count, count * made.size)
            return made
        if tag == "DW_TAG_enumeration_type":
            return self._enum(name, size)
        if tag in ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type"):
            return types.WRAPPED.get(self.name(name)) or types.Record(
                self.plain_name(name),
                self.qualified_name(name),
                size,
                tag == "DW_TAG_union_type",
                lambda: self._fields(name),
                lambda: self.template(name),
            )
        if "baseType" in node and tag != "DW_TAG_ptr_to_member_type":  # a typedef, or a qualifier
            return self.type(base)
        return types.Opaque(self.name(name) or "function", size)

    def _is_const(self, name: str) -> bool:
        node = self.node(name)
        if node.get("tag") in ("DW_TAG_typedef", "DW_TAG_volatile_type"):
            return self._is_const(node["baseType"])
        return node.get("tag") == "DW_TAG_const_type"

    def _enum(self, name: str, size: int) -> types.Enum:
        underlying = self.type(self.node(name).get("baseType", "null"))
        if not isinstance(underlying, types.Scalar) or underlying is types.VOID:
            underlying = types.SCALARS["int32_t"]
        names: dict[int, str] = {}
        for enumerator in self._items(self.node(name).get("elements", "")):
            names.setdefault(int(self.node(enumerator)["value"]), self.name(enumerator))
        return types.Enum(self.name(name), self.qualified_name(name), underlying, names, size)

    def _fields(self, name: str) -> list[types.Field]:
        found = []
        for member in self._items(self.node(name).get("elements", "")):
            node = self.node(member)
            if node.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance") and "Static" not in node.get("flags", ""):
                found.append(
                    types.Field(self.name(member), int(node.get("offset", 0)) // 8, self.type(node["baseType"]))
                )
        return found


def _basic(name: str, encoding: str, size: int) -> types.Type:
    if encoding == "DW_ATE_boolean":
        return types.BOOL
    if encoding == "DW_ATE_float":
        return _FLOATS.get(name, types.DOUBLE)
    integer = f"{'int' if encoding.startswith('DW_ATE_signed') else 'uint'}{8 * size}_t"
    return types.SCALARS.get(integer) or types.Opaque(name, size)
