"""Which cores a kernel starts: as its source states it, or else as the code for cube cores shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from npurig.device.chips import Chip
from npurig.toolchain.outline import outline
from npurig_emulator.ascendc.compiler.compilation import Compilation
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed
from npurig_emulator.ascendc.compiler.unit import Unit
from npurig_emulator.ascendc.hardware.team import SPLIT_ARCHITECTURES
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.template_selection import for_instance, number
from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.debug_info import DebugInfo
from npurig_emulator.ascendc.translate.parser import Module

_CORES = {
    **{"AIV_ONLY": (0, 1), "MIX_AIV_1_0": (0, 1), "AIC_ONLY": (1, 0), "MIX_AIC_1_0": (1, 0)},
    **{"MIX_AIC_1_1": (1, 1), "MIX_AIC_1_2": (1, 2)},
}
_FOR_OTHER_CHIPS = ("AICORE", "VECTORCORE", "MIX_AICORE", "MIX_VECTOR_CORE")
"""Huawei's build ignores these where cube and vector cores are split, and all the rest where they are not."""
_STATEMENT = re.compile(r"type (.*?) ?\| ?(.*) ?\| ?(.*?)")
"""As `language.h` marks one: what it applies to, the type, and the tiling key that is being compiled."""
_KIND = re.compile(r"\b(?:KERNEL_TYPE|ASCENDC_TPL)_(AI[CV]_ONLY|MIX_\w+|AICORE|VECTORCORE)\b")
_TASK_TYPE = re.compile(r"\bKERNEL_TASK_TYPE|\bASCENDC_TPL_SEL\b")
_TELLS_SIDES_APART = re.compile(
    r"\b(?:ASCEND_IS_\w+|g_coreType|REGIST_(?:MATMUL|CUBE)_OBJ\w*|__DAV_\w*(?:CUBE|VEC)__)\b"
)
_NAMES_CUBE_MEMORY = re.compile(r"::\s*(?:[ABC][12]|CO1|C2PIPE2GM|TSCM|L1|L0[ABC]|BIAS|FIXBUF)\b|\bTSCM\s*<")
_NAMES_UB = re.compile(r"::\s*(?:VEC(?:IN|OUT|CALC)|UB)\b|\b(?:TBuf|LocalMemAllocator)\s*<\s*>")
_CUBE_CALL = re.compile(r"_ZN7AscendC\d+(?:Mmad|LoadData|Fixpipe)")
_MATMUL_CALL = re.compile(r"_ZNK7AscendC13npurig_matmul13npurig_DirectI.*Iterate")
_MATMUL_CLIENT = re.compile(r"_ZN7AscendC13npurig_matmul14npurig_connect")
_SYMBOL = re.compile(r'@("[^"]*"|[\w.$]+)')


class KernelType(NamedTuple):
    cubes: int
    vectors: int
    """How many cores of each kind one block starts."""
    place: Place
    stated_as: str | None
    """None if the source states no type. `place` is then that of code for cube cores, if there is any."""


def only_type(kernel: str, possible: list[KernelType], chip: Chip) -> KernelType:
    first = possible[0]
    if other := next((each for each in possible if each[:2] != first[:2]), None):
        raise other.place.not_modelled(
            f"a kernel of several types ('{kernel}' is {first.stated_as} or {other.stated_as})",
            ". Choose one, as with -D TILING_KEY_VAR=1",
        )
    if first.cubes and chip.arch not in SPLIT_ARCHITECTURES:
        raise first.place.not_modelled(f"cube or mixed kernels on the {chip.family} ('{kernel}' is {first.stated_as})")
    if first[:2] not in _CORES.values():
        raise first.place.not_modelled(f"the kernel type {first.stated_as}")
    return first


class Build:
    """A source as it was compiled for one kind of core."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation, self.module = compilation, Module(compilation.ir)
        self.debug = DebugInfo(self.module, compilation.locate, compilation.texts)

    def reached(self, kernel: str) -> set[str]:
        """The functions that it may call, and itself."""
        found, waiting = {kernel}, [kernel]
        while waiting:
            named = set(filter(self.module.defines, _SYMBOL.findall(self.module.text_of(waiting.pop())))) - found
            found |= named
            waiting += named
        return found

    def work(self, kernel: str, *, with_columns: bool) -> set[tuple[Place, str]]:
        """Each store and call in the user's code that it reaches, described so that the two sides can be compared."""
        found = set()
        for function in filter(lambda each: self.debug.place(self.module.subprogram(each)), self.reached(kernel)):
            for step in (step for block in self.module.function(function).blocks.values() for step in block):
                if _does_work(step) and (place := self.debug.place(step.location)):
                    column = self.debug.node(step.location).get("column") if with_columns else None
                    found.add((place, f"{column} {step.opcode} {_fixed_part(step.operands[0])}"))
        return found


def _fixed_part(operand: ir.Operand) -> object:
    """The callee, or the constant that is stored. The names of temporaries differ between the sides."""
    if isinstance(operand, ir.Constant):
        return operand.value
    return operand.name if isinstance(operand, ir.Global) and not operand.name.startswith(".str") else None


def _does_work(step: ir.Instruction) -> bool:
    """Not what clang adds to leave a scope early."""
    names = [each.name for each in step.operands if isinstance(each, ir.Local | ir.Global)]
    is_bookkeeping = any(name.startswith(("%cleanup.dest", "llvm.lifetime")) for name in names)
    return step.opcode in ("store", "call") and bool(step.location) and not is_bookkeeping


class _Statement(NamedTuple):
    applies_to: str
    """A tiling key, `default`, or `template` for the selections of template arguments."""
    kinds: str
    tiling_key: str
    place: Place
    function: frozenset[Place | None]
    """Where the function that it stands in begins. Empty outside any."""


class KernelTypes:
    """`cube_side` compiles the source for cube cores. It is called only if that can tell something."""

    def __init__(self, vector: Build, cube_side: Callable[[], Build], unit: Unit, texts: list[str]) -> None:
        self._vector, self._cube_side, self._texts = vector, cube_side, texts
        self._unit, self._is_split = unit, unit.chip.arch in SPLIT_ARCHITECTURES

    def possible(self, kernel: str, place: Place) -> list[KernelType]:
        """For a kernel's symbol. There are several if that depends on a tiling key or on template arguments."""
        stated = [*_qualified(self._vector.module.marks[kernel], place)]
        if not self._is_split:
            return stated or [KernelType(0, 1, place, None)]
        return [*self._by_macros(kernel), *stated] or [self._inferred(kernel, place)]

    def _by_macros(self, kernel: str) -> list[KernelType]:
        """A type for template arguments beats a key's, and a key's beats the default."""
        found = self._statements
        if any(each.function for each in found):
            vector = self._vector
            reached = {vector.debug.place(vector.module.subprogram(each)) for each in vector.reached(kernel)}
            found = [each for each in found if not each.function or each.function & reached]
        selected, is_complete = [], True
        for each in (each for each in found if each.applies_to == "template"):
            for selection in for_instance(each.kinds.split("ASCENDC_TPL_ARGS_SEL")[1:], self._arguments(kernel)):
                selected += (named := _named(selection, each.place))
                is_complete = is_complete and bool(named)
        if selected and is_complete:
            return selected
        own, others = [], []
        for each in (each for each in found if each.applies_to != "template"):
            if not _KIND.search(each.kinds):
                raise each.place.not_modelled(f"the kernel type '{each.kinds.strip()}'")
            key, chosen = number(each.applies_to), number(each.tiling_key)
            if key is None or chosen is None:
                others += _named(each.kinds, each.place)
            elif key == chosen:
                own += _named(each.kinds, each.place)
        return selected + (own or others)

    def _arguments(self, kernel: str) -> list[int | None]:
        given = self._vector.debug.template(self._vector.module.subprogram(kernel)).values()
        values = [each.value if isinstance(each, types.Constant) else None for each in given]
        return [abs(each.value) if isinstance(each, ir.Constant) else None for each in values]

    @cached_property
    def names_cube_memory(self) -> bool:
        return self._is_split and any(map(_NAMES_CUBE_MEMORY.search, self._texts))

    @cached_property
    def _statements(self) -> list[_Statement]:
        module, debug, found = self._vector.module, self._vector.debug, []
        for symbol, marks in module.marks.items():
            for statement in filter(None, map(_STATEMENT.fullmatch, marks)):
                variable = debug.node(module.variable(symbol).debug)["var"]
                scope = debug.node(variable).get("scope", "")
                function = frozenset([debug.place(scope)] if "spFlags" in debug.node(scope) else [])
                if place := debug.place(variable):
                    found.append(_Statement(statement[1], statement[2], statement[3], place, function))
        # clang emits nothing for a branch that it folds away, while Huawei's build reads the preprocessed text.
        emitted = {each.place for each in found}
        if sum(len(_TASK_TYPE.findall(text)) for text in self._texts) > len(emitted):
            found += [each for each in _written(Preprocessed(self._unit)) if each.place not in emitted]
        return found

    @cached_property
    def _cube(self) -> Build | None:
        return self._cube_side() if any(map(_TELLS_SIDES_APART.search, self._texts)) else None

    def _inferred(self, kernel: str, place: Place) -> KernelType:
        """Cube calls that the source leaves unguarded start cube cores too. Vector cores join if it names the UB."""
        reached = self._vector.reached(kernel)
        if any(map(_MATMUL_CLIENT.match, reached)):
            return KernelType(1, 2, place, None)
        found = self._by_difference(kernel, place)
        if any(map(_MATMUL_CALL.match, reached)) or (self.names_cube_memory and any(map(_CUBE_CALL.match, reached))):
            has_vector_work = found.vectors == 2 or any(map(_NAMES_UB.search, self._texts))
            return KernelType(1, 2 if has_vector_work else 0, place, None)
        return found

    def _by_difference(self, kernel: str, place: Place) -> KernelType:
        """Cube cores start if they have something to do that vector cores do not do as well."""
        cube, vector = self._cube, self._vector
        if cube is None or not cube.module.defines(kernel):
            name = vector.debug.plain_name(vector.module.subprogram(kernel))
            was_left_out = cube is not None and name in cube.compilation.removed
            return KernelType(1, 2, place, None) if was_left_out else KernelType(0, 1, place, None)
        # If only one side needed its macros expanded first, their columns differ.
        with_columns = cube.compilation.texts.keys() == vector.compilation.texts.keys()
        try:
            on_cube, on_vector = (each.work(kernel, with_columns=with_columns) for each in (cube, vector))
        except ir.Unreadable as what:
            raise place.not_modelled(str(what)) from None
        if only_on_cube := on_cube - on_vector:
            return KernelType(1, 2 if on_vector - on_cube else 0, min(only_on_cube)[0], None)
        return KernelType(0, 1, place, None)


def _written(text: Preprocessed) -> Iterator[_Statement]:
    whole = outline(text.own_text)

    def line(offset: int) -> int:
        return whole.text.count("\n", 0, offset)

    for mark in re.finditer(r'annotate\("(type [^"]*)"', whole.text):
        statement, place = _STATEMENT.fullmatch(mark[1]), text.places[line(mark.start())]
        function = next((each for each in whole.at(mark.start()).around() if each.kind == "function"), None)
        if statement and place and function:
            head = frozenset(text.places[line(function.start) : line(function.brace) + 1])
            yield _Statement(statement[1], statement[2], statement[3], place, head)


def _qualified(marks: set[str], place: Place) -> Iterator[KernelType]:
    for mark in sorted(marks):
        if mark in ("cube", "vector"):
            yield KernelType(int(mark == "cube"), int(mark == "vector"), place, f"__{mark}__")
        elif mark.startswith("mix "):
            spelt = f"__mix__({mark.removeprefix('mix ')})"
            cubes, vectors = map(number, mark.removeprefix("mix ").split(",", 1))
            if cubes is None or vectors is None:
                raise place.not_modelled(f"{spelt}, whose ratio is not two numbers")
            yield KernelType(cubes, vectors, place, spelt)


def _named(text: str, place: Place) -> list[KernelType]:
    found = [each for each in _KIND.finditer(text) if each[1] not in _FOR_OTHER_CHIPS]
    for each in found:
        if each[1] not in _CORES:
            raise place.not_modelled(f"the kernel type '{each[0]}'")
    return [KernelType(*_CORES[each[1]], place, each[0]) for each in found]
