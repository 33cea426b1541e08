"""Compiling a function that nothing calls, with given arguments for its own template and its classes'."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tree_sitter import Node

from npurig_emulator.ascendc.front import calls, definitions, names, templates
from npurig_emulator.ascendc.front.declarations import TYPE_DEFINITIONS
from npurig_emulator.ascendc.front.scope import CONSTRUCTOR, Context, Entity, Overloads, Scope, Template
from npurig_emulator.ascendc.front.syntax import (
    bare,
    declared_name,
    function_declarator,
    part,
    split_name,
    template_heads,
    text,
)
from npurig_emulator.ascendc.program import Program
from npurig_emulator.ascendc.typed import tree, types


@dataclass
class Subject:
    program: Program
    node: Node
    written: Node
    """Its name in its definition."""
    context: Context
    """Its namespace."""
    classes: list[Node]
    """The classes that it stands in, outermost first."""

    @staticmethod
    def of(program: Program, node: Node) -> Subject | None:
        written = declared_name(function_declarator(node)) if node.type == "function_definition" else None
        if written is None:
            return None
        around: list[Node] = []
        parent = node.parent
        while parent:
            around.insert(0, parent)
            parent = parent.parent
        scope = program.context.scope
        for each in around:
            name = each.child_by_field_name("name")
            if each.type == "namespace_definition" and name and each.children[0].type != "inline":
                for word in text(name).split("::"):
                    scope = scope.namespace(word.strip())
        classes = [each for each in around if each.type in TYPE_DEFINITIONS and each.child_by_field_name("name")]
        return Subject(program, node, written, program.context._replace(scope=scope), classes)

    @property
    def name(self) -> str:
        qualifiers, last = split_name(self.written)
        return "::".join(map(bare, [*(part(each, "name") for each in self.classes), *qualifiers, last]))

    @property
    def parameters(self) -> list[Node]:
        return [each for node in (*self.classes, self.node) for head in template_heads(node) for each in head]

    def bound(self, arguments: Sequence[Entity]) -> Context:
        """Its namespace, with the first template parameters standing for these arguments."""
        context = self.context.nested()
        context.scope.names.update(zip(map(templates.parameter_name, self.parameters), arguments, strict=False))
        return context

    def compile(self, arguments: Sequence[Entity]) -> tree.Function:
        context, place = self.bound(arguments), self.context.place(self.node)
        qualifiers, last = split_name(self.written)
        scope, record = self.context.scope, None
        for node in self.classes:
            record = self._class(context, node, scope)
            scope = context.compilation.members[record]
        if qualifiers:
            scope = names.scope_of(context, qualifiers)
        owner = record.name if record else bare(qualifiers[-1]) if qualifiers else None
        found = scope.names.get(CONSTRUCTOR) if bare(last) == owner else scope.member(bare(last))
        heads = template_heads(self.node)
        for declaration in found.declarations if isinstance(found, Overloads) else ():
            own = _values(context, heads[-1]) if heads and declaration.template_parameters else []
            if last.type.startswith("template_"):
                own = [names.template_argument(context, each) for each in part(last, "arguments").named_children]
            apart = qualifiers or heads == [[]]
            if declaration.node == self.node or (
                apart
                and calls.has_same_arity(declaration, self.node)
                and len(own) <= len(declaration.template_parameters)
            ):
                chosen = calls.signature(
                    declaration, templates.by_name(declaration.template_parameters, own, place), place
                )
                if definitions.find(chosen)[1] == self.node:
                    return calls.specialise(chosen)
        raise place.refuse(f"'{self.name}'", ", whose declaration was not found")

    @staticmethod
    def _class(context: Context, node: Node, scope: Scope) -> types.Record:
        name, heads = part(node, "name"), template_heads(node)
        found = names.resolve(context, name, scope)
        if isinstance(found, Template):
            found = templates.instantiate(found, tuple(_values(context, heads[-1])), context.place(node))
        if not isinstance(found, types.Record):
            raise context.place(node).refuse(f"the class '{text(name)}'")
        return found


def _values(context: Context, parameters: list[Node]) -> list[Entity]:
    return [context.scope.names[templates.parameter_name(each)] for each in parameters]
