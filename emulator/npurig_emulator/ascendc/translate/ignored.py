"""Values that are only passed to functions that ignore them, as a template does with what another variant needs.

A compiler drops the load of such a value, so it need not be set, nor wait for a pipe.
"""

from __future__ import annotations

from functools import lru_cache

from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.library_signatures import library_number
from npurig_emulator.ascendc.translate.writer import Program, Writer

_Users = dict[str, list[ir.Instruction]]
_CASTS = ("zext", "sext", "trunc", "fpext", "fptrunc", "bitcast", "addrspacecast")


def is_ignored_argument(writer: Writer, load: ir.Instruction) -> bool:
    if load.volatile or load.type.kind not in ("int", "float", "pointer"):
        return False
    search = _Search(writer.program)
    return search.is_unused(writer.function, writer.users, load.name, 0) and search.has_met_a_call


class _Search:
    def __init__(self, program: Program) -> None:
        self._program, self.has_met_a_call = program, False
        self._seen: dict[tuple[str, str], int] = {}

    def is_unused(self, function: ir.Function, users: _Users, name: str, depth: int) -> bool:
        """`name` leads to the value through `depth` pointers."""
        if (key := (function.name, name)) in self._seen:
            return self._seen[key] == depth
        self._seen[key] = depth
        return all(self._ignores(function, users, each, name, depth) for each in users.get(name, ()))

    def _ignores(self, function: ir.Function, users: _Users, user: ir.Instruction, name: str, depth: int) -> bool:
        positions = [at for at, each in enumerate(user.operands) if isinstance(each, ir.Local) and each.name == name]
        if user.opcode == "call":
            return 0 not in positions and all(self._callee_ignores(user, at - 1, depth) for at in positions)
        if user.opcode == "store" and positions == [0]:
            slot = getattr(user.operands[1], "name", "")
            return _is_variable(function, slot) and self.is_unused(function, users, slot, depth + 1)
        if user.opcode == "store":
            return depth > 0 and positions == [1]
        if user.opcode == "load":
            return depth > 0 and self.is_unused(function, users, user.name, depth - 1)
        passes_on = user.opcode in _CASTS or (user.opcode == "getelementptr" and positions == [0])
        return passes_on and not depth and self.is_unused(function, users, user.name, 0)

    def _callee_ignores(self, call: ir.Instruction, index: int, depth: int) -> bool:
        module, callee = self._program.module, call.operands[0]
        if not isinstance(callee, ir.Global):
            return False
        if not module.defines(callee.name) or library_number(self._program, callee.name) is not None:
            return callee.name.startswith("llvm.lifetime")
        function, self.has_met_a_call = module.function(callee.name), True
        parameter = function.parameters[index] if index < len(function.parameters) else None
        if not parameter or parameter.copied or parameter.name == "%this":
            return False
        return self.is_unused(function, _users_in(function), parameter.name, depth)


def _is_variable(function: ir.Function, name: str) -> bool:
    return any(each.opcode == "alloca" and each.name == name for each in next(iter(function.blocks.values())))


@lru_cache(maxsize=256)
def _users_in(function: ir.Function) -> _Users:
    return ir.users_among(each for block in function.blocks.values() for each in block)
