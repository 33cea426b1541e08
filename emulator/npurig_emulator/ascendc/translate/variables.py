"""A function's variables, and its loads and stores.

A number or a pointer whose address is never taken is a Python local, and None until it is set. So are most tensors.
Any other variable is a `stack.Variable`. All start afresh each time that their declaration is reached.
"""

from __future__ import annotations

from functools import partial

from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.translate import bit_fields, integers, ir, tensor_locals
from npurig_emulator.ascendc.translate.ignored import is_ignored_argument
from npurig_emulator.ascendc.translate.library_signatures import library_number
from npurig_emulator.ascendc.translate.writer import (
    Address,
    Part,
    Writer,
    cell,
    extracted,
    is_composite,
    kept,
    kind_of,
    offset_of,
    split,
)

LIFETIME_START = "llvm.lifetime.start.p0"


def _starts_lifetime(instruction: ir.Instruction) -> bool:
    return instruction.opcode == "call" and getattr(instruction.operands[0], "name", "") == LIFETIME_START


def _slot_of(instruction: ir.Instruction) -> str:
    """The name of what a load, a store or the start of a lifetime is given."""
    return instruction.operands[-1].name if isinstance(instruction.operands[-1], ir.Local) else ""


class Variables:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._debug = writer, writer.program.debug
        slots = [each for each in writer.function.blocks[writer.flow.entry] if each.opcode == "alloca"]
        self._locals = {each.name: writer.new_name() for each in slots if self._stays_local(each)}
        tensors = [each for each in slots if writer.program.batches and tensor_locals.qualifies(writer, each)]
        self._tensors = {each.name: writer.new_name() for each in tensors}
        self._declarations: dict[str, tuple[str, str]] = {}
        self._temporaries: dict[ir.Instruction, list[str]] = {}
        self._certain = self._loads_that_follow_a_store()

    def _stays_local(self, slot: ir.Instruction) -> bool:
        def is_whole_access(user: ir.Instruction) -> bool:
            if user.opcode == "store":
                return (
                    user.operands[0].type is slot.detail
                    and user.operands[0] != user.operands[1]
                    and _slot_of(user) == slot.name
                )
            return (user.opcode == "load" and user.type is slot.detail) or _starts_lifetime(user)

        return slot.detail.kind in ("int", "float", "pointer") and all(
            map(is_whole_access, self._writer.users[slot.name])
        )

    def _loads_that_follow_a_store(self) -> set[ir.Instruction]:
        """On every path. A jump back cannot matter, since a variable that a loop resets is declared inside it."""
        flow, certain = self._writer.flow, set()
        set_after: dict[str, set[str]] = {}
        for label in flow.order:
            earlier = [set_after[each] for each in flow.predecessors[label] if each in set_after]
            known = set_after[label] = set.intersection(*earlier) if earlier else set()
            for instruction in self._writer.function.blocks[label]:
                if instruction.opcode == "store":
                    known.add(_slot_of(instruction))
                elif instruction.opcode == "load" and _slot_of(instruction) in known:
                    certain.add(instruction)
                elif _starts_lifetime(instruction):
                    known.discard(_slot_of(instruction))
        return certain

    def is_tensor(self, python_name: str) -> bool:
        """Whether it holds a tensor itself, and no variable around one."""
        return python_name in self._tensors.values()

    def _name(self, slot: str) -> str:
        return self._debug.name(self._writer.function.variables.get(slot, ""))

    def allocate(self, slot: ir.Instruction) -> None:
        writer = self._writer
        if slot.name in self._tensors:
            writer.values[slot.name] = Address(self._tensors[slot.name], whole=True)
        elif slot.name not in self._locals:
            self._declare(slot.name, slot.detail)
        users = writer.users[slot.name]
        if not users or any(map(_starts_lifetime, users)):
            return
        # An argument's copy has no marked lifetime. Started at its first use, it is no state of the loop around it.
        if slot.name.startswith("%agg.tmp") and writer.labels[users[0]] == writer.labels[users[-1]]:
            self._temporaries.setdefault(users[0], []).append(slot.name)
        else:
            self.start(slot.name)

    def start_temporaries(self, instruction: ir.Instruction) -> None:
        for slot in self._temporaries.get(instruction, ()):
            self.start(slot)

    def start(self, slot: str) -> None:
        if slot in self._tensors:
            self._writer.emit(f"{self._tensors[slot]} = None")
        elif slot in self._declarations:
            self._writer.emit("{} = Variable({})".format(*self._declarations[slot]))
        elif any(user.opcode == "load" and user not in self._certain for user in self._writer.users[slot]):
            self._writer.emit(f"{self._locals[slot]} = None")

    def end_before(self, instruction: ir.Instruction) -> None:
        """So that a pointer which outlives its variable is found. A parameter has no marked lifetime."""
        writer = self._writer
        slots = writer.function.ends.get(instruction, [])
        if instruction.opcode == "ret":
            named = writer.function.variables
            slots = [*slots, *(each for each in named if not any(map(_starts_lifetime, writer.users[each])))]
        for slot in slots:
            if slot in self._declarations and self._may_be_kept(slot):
                writer.emit(f"{self._declarations[slot][0]}.end()")

    def _may_be_kept(self, pointer: str) -> bool:
        """Whether anything but loads, stores and the library gets this address."""
        program = self._writer.program
        for user in self._writer.users[pointer]:
            first = getattr(user.operands[0], "name", "")
            if user.opcode == "getelementptr":
                is_kept = self._may_be_kept(user.name)
            elif user.opcode == "call" and program.module.defines(first):
                is_kept = library_number(program, first) is None
            elif user.opcode == "store":
                is_kept = first == pointer
            else:
                is_kept = user.opcode != "load" and not first.startswith("llvm.")
            if is_kept:
                return True
        return False

    def _declare(self, slot: str, type_: ir.Type, *, is_copy: bool = False) -> None:
        writer, declaration = self._writer, stack.Declaration(type_.size, self._name(slot))
        if type_.size > stack.MAX_BYTES:
            raise ir.Unreadable(f"a variable of more than {stack.MAX_BYTES:,} bytes")
        if slot in writer.function.variables:
            declared = self._debug.type_of(writer.function.variables[slot])
            declaration.member = partial(_member_name, declared)
            declaration.points_to_empty_class = partial(_points_to_empty_class, declared)
            if not (is_copy or self._takes_a_result(slot, type_)):
                declaration.natives = tuple(writer.program.catalogue.natives_in(declared))
        self._declarations[slot] = writer.new_name(), writer.constant(declaration)
        writer.values[slot] = Address(self._declarations[slot][0], whole=True)

    def _takes_a_result(self, slot: str, type_: ir.Type) -> bool:
        users = self._writer.users
        return type_.kind == "object" and any(
            use.opcode == "store" for each in users[slot] for use in users.get(each.name, ())
        )

    def receive(self, parameter: ir.Parameter, name: str) -> None:
        if parameter.copied is None:
            self._writer.values[parameter.name] = kept(parameter.type, name)
        else:
            self._declare(parameter.name, parameter.copied, is_copy=True)
            self.start(parameter.name)
            self.copy(
                Address(self._declarations[parameter.name][0], whole=True), Address(name), str(parameter.copied.size)
            )

    def load(self, instruction: ir.Instruction) -> None:
        writer, (pointer,), type_ = self._writer, instruction.operands, instruction.type
        is_set = _slot_of(instruction) in self._locals and instruction in self._certain
        if not is_set and is_ignored_argument(writer, instruction):
            writer.values[instruction.name] = writer.value(ir.Constant(type_, 0))
        elif _slot_of(instruction) in self._locals:
            writer.values[instruction.name] = kept(type_, self._load_local(instruction))
        elif isinstance(pointer, ir.Global) and (read := writer.program.catalogue.variables.get(pointer.name)):
            writer.effects.replayable = False
            writer.values[instruction.name] = kept(type_, writer.named(f"{writer.constant(read)}(core)"))
        elif bit_fields.is_load(instruction):
            writer.values[instruction.name] = kept(type_, bit_fields.load(writer, instruction))
        elif self._only_copies_a_member(instruction):
            writer.values[instruction.name] = Part(writer.address(pointer))
        elif pointer.type.space == ir.GENERIC or is_composite(type_):
            writer.values[instruction.name] = writer.read(writer.address(pointer), type_)
        else:
            writer.effects.reversible = False
            text = f"load(core, {writer.text(pointer)}, {kind_of(type_)}, {self._where(instruction, type_)})"
            writer.values[instruction.name] = kept(type_, writer.named(text))

    def _only_copies_a_member(self, load: ir.Instruction) -> bool:
        """In a method that the compiler wrote. Such a member need not be set."""
        writer, users = self._writer, self._writer.users[load.name]
        if len(users) != 1 or not self._debug.is_implicit(writer.function.subprogram):
            return False
        block = writer.function.blocks[writer.labels[load]]
        next_effect = next((each for each in block[block.index(load) :] if each.opcode in ("store", "call")), None)
        return next_effect is users[0] and users[0].opcode == "store"

    def _where(self, instruction: ir.Instruction, type_: ir.Type) -> str:
        """The place, and the alignment that the address must have."""
        return f"{self._writer.constant(self._writer.place)}, {min(instruction.detail, type_.size)}"

    def _load_local(self, instruction: ir.Instruction) -> str:
        writer, slot = self._writer, _slot_of(instruction)
        local = self._locals[slot]
        if instruction not in self._certain:
            writer.emit(f"if {local} is None: raise unset({writer.constant(self._name(slot) or 'the result')})")
        elif sum(user.opcode == "store" for user in writer.users[slot]) == 1:
            return local  # it cannot change before this value is used
        copy = writer.new_name()
        writer.emit(f"{copy} = {local}")
        return copy

    def store(self, instruction: ir.Instruction) -> None:
        writer, (value, pointer) = self._writer, instruction.operands
        type_, lazy = value.type, writer.values.get(value.name) if isinstance(value, ir.Local) else None
        if _slot_of(instruction) in self._locals:
            writer.emit(f"{self._locals[_slot_of(instruction)]} = {writer.text(value)}")
        elif isinstance(lazy, Part) or is_composite(type_):
            source = lazy.at if isinstance(lazy, Part) else writer.address(value)
            size = (type_.bits + 7) // 8 or type_.size  # an i24 is stored as three bytes
            self.copy(writer.address(pointer), source, str(size))
        elif pointer.type.space == ir.GENERIC and self.is_tensor(writer.address(pointer).base):
            writer.emit(f"{writer.address(pointer).base} = {writer.text(value)}")
        elif pointer.type.space == ir.GENERIC:
            text, (cells, key) = bit_fields.stored(writer, value), cell(writer.address(pointer), kind_of(type_))
            writer.emit(f"{cells}.put({key}, {text})")
        else:
            writer.effects.reversible = False
            text = f"{writer.text(pointer)}, {kind_of(type_)}, {writer.text(value)}"
            writer.emit(f"store(core, {text}, {self._where(instruction, type_)})")

    def copy(self, to: Address, source: Address, size: str) -> None:
        constant, from_tensor = self._writer.constant, self.is_tensor(source.base)
        piece = f"{constant(tensor_locals.as_piece)}({source.base})" if from_tensor else extracted(source, size)
        if self.is_tensor(to.base):
            tensor = source.base if from_tensor else f"{constant(tensor_locals.from_piece)}({piece})"
            self._writer.emit(f"{to.base} = {constant(tensor_locals.assigned)}({to.base}, {tensor})")
        else:
            self.insert(to, piece)

    def insert(self, to: Address, piece: str) -> None:
        cells, offset = split(to)
        self._writer.emit(f"{cells}.insert({offset.text}, {piece})")

    def destination(self, call: ir.Instruction) -> str:
        """The name of the variable or member that takes the object which a call returns."""
        users = self._writer.users
        stores = [
            use for field in users[call.name] for use in [field, *users.get(field.name, ())] if use.opcode == "store"
        ]
        if not stores:
            return ""
        target = stores[0].operands[1]
        while (step := self._writer.definition(target)) and step.opcode == "getelementptr" and step.detail is call.type:
            if len(step.operands) != 3 or step.operands[1] != step.operands[2]:
                break
            target = step.operands[0]
        return self.final_name(target)

    def final_name(self, target: ir.Operand) -> str:
        """A temporary object goes by the name of what it is assigned to."""
        for user in self._writer.users.get(getattr(target, "name", ""), ()):
            if (
                user.opcode == "call"
                and "memcpy" in getattr(user.operands[0], "name", "")
                and user.operands[2] == target
            ):
                return self.name_of(target) or self.name_of(user.operands[1])
        return self.name_of(target)

    def name_of(self, pointer: ir.Operand) -> str:
        """Of the library object that a pointer leads to, without what holds it and without indices."""
        name, type_, offset = self._traced(pointer)
        path = name + types.member_at(type_, offset, until=self._writer.program.catalogue.is_native)[0]
        return path.rpartition(".")[2].partition("[")[0]

    def _traced(self, pointer: ir.Operand) -> tuple[str, types.Type, int]:
        """The variable that a pointer comes from, its type, and the offset in it. An index counts as 0."""
        variables, made = self._writer.function.variables, self._writer.definition(pointer)
        if isinstance(pointer, ir.Local) and pointer.name in variables:
            return self._name(pointer.name), self._debug.type_of(variables[pointer.name]), 0
        if made and made.opcode == "getelementptr":
            name, type_, offset = self._traced(made.operands[0])
            added = offset_of(
                made, lambda index: integers.literal(index.value if isinstance(index, ir.Constant) else 0)
            )
            return name, type_, offset + added.low
        if made and made.opcode == "load":
            name, type_, offset = self._traced(made.operands[0])
            path, found = types.member_at(type_, offset, until=lambda each: False)
            if isinstance(found, types.Pointer):
                return name + path, found.to, 0
        return "", types.VOID, 0


def _member_name(declared: types.Type, offset: int) -> str:
    return types.member_at(declared, offset, until=lambda each: False)[0]


def _points_to_empty_class(declared: types.Type, offset: int) -> bool:
    member = types.member_at(declared, offset, until=lambda each: False)[1]
    return isinstance(member, types.Pointer) and _is_empty_class(member.to)


def _is_empty_class(type_: types.Type) -> bool:
    if not isinstance(type_, types.Record) or type_.size != 1:
        return False
    return all(not field.name and _is_empty_class(field.type) for field in type_.fields)
