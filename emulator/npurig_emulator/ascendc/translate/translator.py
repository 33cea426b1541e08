"""Translating the functions of one module, each when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from npurig.device.chips import Chip
from npurig.device.errors import RigError
from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.threads.launch import INDICES, UbArray
from npurig_emulator.ascendc.library.binding import Side
from npurig_emulator.ascendc.library.catalogue import Catalogue
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate import calls, ir
from npurig_emulator.ascendc.translate.debug_info import DebugInfo
from npurig_emulator.ascendc.translate.functions import FunctionWriter
from npurig_emulator.ascendc.translate.library_signatures import library_number
from npurig_emulator.ascendc.translate.operations import evaluate
from npurig_emulator.ascendc.translate.parser import VOID, Module, pointer
from npurig_emulator.ascendc.translate.statements import Namespace
from npurig_emulator.ascendc.translate.writer import Effects, Writer, initialise, outside_threads

if TYPE_CHECKING:
    from npurig_emulator.ascendc.translate.threads.function import ThreadFunction


class Translator:
    """`on_function` hears of each of the user's functions as it is translated. Without `batches`, loops run plainly."""

    def __init__(
        self,
        module: Module,
        debug: DebugInfo,
        catalogue: Catalogue,
        chip: Chip,
        refusals: list[RigError],
        on_function: Callable[[str, Place], None],
        *,
        batches: bool = True,
        marks_calls: bool = False,
        side: Side = "plain",
    ) -> None:
        self.module, self.debug, self.catalogue, self.chip = module, debug, catalogue, chip
        self.refusals, self.batches, self.on_function = refusals, batches, on_function
        self.marks_calls = marks_calls
        """Whether each library call sets `Core.call_start`."""
        self.side: Side = side
        self.namespace = Namespace()
        self._functions: dict[tuple[str, Place], tuple[str, Effects]] = {}
        self._variables: dict[tuple[str, Place | None], stack.Variable] = {}

    def executable(self, name: str, place: Place) -> Callable[..., Any]:
        """The function as `run(core, *arguments)`, with all that it calls."""
        before = dict(self._functions), dict(self._variables)
        try:
            run: Callable[..., Any] = self.namespace.values[self.function(name, place)[0]]
        except BaseException:
            self._functions, self._variables = before  # some of the new ones may call the one that failed
            raise
        return run

    def function(self, name: str, caller: Place) -> tuple[str, Effects]:
        subprogram = self.module.subprogram(name)
        own = None if self.debug.is_implicit(subprogram) else self.debug.place(subprogram)
        key = name, own or caller
        if key not in self._functions:
            python_name = self.namespace.new_name("f")
            self._functions[key] = python_name, Effects(reversible=False)  # for a call that comes back to it
            try:
                parsed = self.module.function(name)
                if library_number(self, name) is not None:
                    parsed = _forwarding(parsed)
                writer = self.writer_of(parsed, key[1], bool(own))
            except ir.Unreadable as what:
                raise key[1].not_modelled(str(what)) from None
            self.namespace.define(writer.definitions(python_name))
            self._functions[key] = python_name, writer.effects
            if own:
                self.on_function(name, own)
        return self._functions[key]

    def writer_of(self, function: ir.Function, place: Place, is_users: bool) -> FunctionWriter:
        return FunctionWriter(Writer(self, function, place, evaluate), is_users)

    def thread_function(self, name: str, place: Place) -> ThreadFunction:
        raise place.compile_error("only a kernel's own code can start a thread function")

    def ub_array(self, name: str) -> UbArray:
        type_, value, debug = self.module.variable(name)
        if isinstance(value, ir.Constant) and value.value:
            raise ir.Unreadable("a __ubuf__ variable with a first value")
        shown = self.debug.name(self.debug.node(debug).get("var", "")) or calls.readable(name)
        return UbArray(name, shown, None if value is None else type_.size)

    def variable(self, name: str, user: Place) -> stack.Variable:
        if name in INDICES and self.module.variable(name).value is None:
            raise outside_threads(name, user)
        if self.module.defines(name):
            return self._function_pointer(name, user)
        if (name, None) not in self._variables:
            if f"@{name}" not in self.module.definitions:
                return stack.NOWHERE  # a function with no body, such as a pure virtual one
            type_, value, debug = self.module.variable(name)
            shown = self.debug.name(self.debug.node(debug).get("var", "")) or calls.readable(name)
            if value is None:
                raise user.not_modelled(f"'{shown}'", ", and the source declares it without defining it")
            if name in self.module.set_at_start:
                source = self.module.copied_at_start(name)
                own_size, (type_, value, _) = type_.size, self.module.variable(source or name)
                if not source or value is None or type_.size != own_size:
                    raise user.not_modelled(f"the global variable '{shown}', whose first value is not a constant")
            made = self._variables[name, None] = stack.ReadOnly(stack.Declaration(type_.size, shown))
            initialise(self, made, 0, value, user)
        return self._variables[name, None]

    def _function_pointer(self, name: str, user: Place) -> stack.Variable:
        key = name, None if self.debug.place(self.module.subprogram(name)) else user
        if key not in self._variables:
            made = self._variables[key] = stack.ReadOnly(stack.Declaration(0, calls.readable(name)))
            made.function = partial(self._call, self.function(name, user)[0])
        return self._variables[key]

    def _call(self, python_name: str, *arguments: Any) -> Any:
        return self.namespace.values[python_name](*arguments)


def _forwarding(library: ir.Function) -> ir.Function:
    """For a pointer to a function of the library: one that only calls it."""
    arguments = [ir.Local(each.type, each.name) for each in library.parameters]
    returns = library.result is not VOID
    call = ir.Instruction("call", library.result, [ir.Global(pointer(), library.name), *arguments])
    call.name = "%.result" if returns else ""
    leave = ir.Instruction("ret", VOID, [ir.Local(library.result, call.name)] if returns else [], [])
    return ir.Function(library.name, library.result, library.parameters, library.subprogram, {"%entry": [call, leave]})
