"""Source text, compiled for one chip."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

from npurig.device.chips import Chip
from npurig.device.commands import Source
from npurig.device.errors import InputError, NotModelledError, RigError, unknown_name
from npurig.toolchain.build_options import AUTO_SYNC_OFF, NO_FINAL_FLUSH, known_options
from npurig.toolchain.outline import Region, outline
from npurig_emulator.ascendc.compiler.compilation import Compilation, compile_unit
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed
from npurig_emulator.ascendc.compiler.unit import Unit
from npurig_emulator.ascendc.hardware.team import Team
from npurig_emulator.ascendc.kernel import Kernel, Signature
from npurig_emulator.ascendc.kernel_type import Build, KernelTypes, only_type
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Side
from npurig_emulator.ascendc.library.catalogue import catalogue
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate.calls import LEFT_OUT
from npurig_emulator.ascendc.translate.kernel_translator import KernelTranslator

_ENTRY = re.compile(r"\s*((?:::)?\w+(?:\s*::\s*\w+)*)\s*(<[\w\s:,<>*&()+/%|.?=!~^-]*>)?\s*")
_MARKED_PARAMETER = re.compile(r"llvm\.var\.annotation[^(]*\([^%,]*%(\w+)\.addr\b")
"""`__kfc_workspace__` is the only mark that `language.h` puts on a parameter."""
_NOT_MODELLED = {"aicpu": "AI CPU code"}


class Program:
    """`source.entries` names the instances of templates, and any functions but kernels, that will be asked for.

    A `compilation` stands for the usual one, if the caller has compiled the source with C++ of its own.
    Without `batched`, kernels take no shortcut of any kind. That plain path defines what the others must do.
    """

    def __init__(
        self, source: Source, chip: Chip, *, batched: bool = True, compilation: Compilation | None = None
    ) -> None:
        self._source, self._chip = source, chip
        self._auto_sync = AUTO_SYNC_OFF not in known_options(source.options)
        self.unit = unit = Unit(source, chip)
        self._entries = [each for each in source.entries if not self._is_plain_kernel(each)]
        uses = "".join(map(self._use, enumerate(self._entries)))
        self.build = build = Build(compilation or compile_unit(self.unit, uses))
        self._compilation, self._module, self._debug = build.compilation, build.module, build.debug
        texts = [*self.unit.texts.values(), *source.options]
        self._cube_build = cache(lambda: Build(compile_unit(Unit(source, chip, "CUBE"), uses)))
        self._types = KernelTypes(build, self._cube_build, unit, texts)
        self._batched = batched
        self._translators: dict[Side, KernelTranslator] = {}
        self._kernels: dict[str, Kernel] = {}

    @cached_property
    def outline(self) -> Region:
        return outline(Preprocessed(self.unit).own_text)

    def _is_plain_kernel(self, entry: str) -> bool:
        """Such a one is compiled unasked, so the same run of clang serves whether it is named or not."""
        defines = re.compile(rf"(?<![>\s])\s*\b__global__\b[^;{{}}]*\b{re.escape(entry)}\s*\(")
        return entry.isidentifier() and bool(defines.search(self._source.text.replace('extern "C"', "")))

    def _use(self, numbered: tuple[int, str]) -> str:
        """C++ that makes clang emit a function."""
        number, entry = numbered
        return f'extern "C" void __npurig_entry_{number}() {{ auto entry = &{self.qualified(entry)}; }}\n'

    def qualified(self, entry: str) -> str:
        """A name that only one namespace has needs no qualifiers."""
        if not (found := _ENTRY.fullmatch(entry)):
            raise InputError(f"{entry!r} is not the name of a function, such as add or add<half, 128>")
        if ":" in found[1] or not any(
            re.search(r"(?<!using )\bnamespace\b", each) for each in self.unit.texts.values()
        ):
            return entry
        homes = self._homes(found[1])
        return homes.pop() + entry if len(homes) == 1 else entry

    def _homes(self, name: str) -> set[str]:
        """The qualifiers, such as `outer::inner::`, of each function of this name."""
        functions = [each for each in self.outline.walk() if each.kind == "function" and each.name == name]
        return {"".join(f"{each.name}::" for each in reversed([*one.around()][1:]) if each.name) for one in functions}

    @cached_property
    def kernel_symbols(self) -> dict[str, str]:
        """The qualified name of each `__global__` function that was compiled, by its symbol."""
        marked = [symbol for symbol, marks in self._module.marks.items() if "global" in marks]
        return {
            each: self._debug.qualified_name(self._module.subprogram(each))
            for each in marked
            if self._module.defines(each)
        }

    def check(self) -> None:
        """Translate the entries and every kernel that is not a template, as a compiler would compile them.

        A kernel that is not modelled is refused here only if all are. Otherwise it is refused when it is launched.
        """
        if self._compilation.rejection:
            raise self._compilation.rejection
        plain = [name for name in self.kernel_symbols.values() if "<" not in name]
        wanted, refusals = [*self._source.entries, *plain], []
        for each in wanted:
            try:
                self.kernel(each)
            except NotModelledError as error:
                refusals.append(error)
        if refusals and len(refusals) == len(wanted):
            raise refusals[0]

    def _symbol(self, entry: str) -> str:
        if entry in self._entries:
            use = self._module.text_of(f"__npurig_entry_{self._entries.index(entry)}")
            if left_out := re.search(rf"@{LEFT_OUT}\(i32 noundef (\d+)\)", use):
                raise self._no_such_function(entry, self._compilation.refusals[int(left_out[1])])
            found = [name for name in re.findall(r'@("[^"]*"|[\w.$]+)', use)[1:] if self._module.defines(name)]
        else:
            names = self.kernel_symbols.items()
            found = [symbol for symbol, name in names if name == entry.strip(": ")]
            found = found or [symbol for symbol, name in names if name.endswith(f"::{entry}")]
            plain = entry.rpartition("::")[2]
            if not found and plain in self.kernel_symbols:  # the IR gives an extern "C" function no namespace
                wanted = f"::{entry.strip(': ')}"
                found = [plain] if any(f"::{home}{plain}".endswith(wanted) for home in self._homes(plain)) else []
        if len(found) != 1:
            raise self._no_such_function(entry, None)
        return str(found[0])

    def _no_such_function(self, entry: str, reason: RigError | None) -> RigError:
        name = entry.partition("<")[0].rpartition("::")[2].strip()
        functions = [each for each in self.outline.walk() if each.kind == "function"]
        if known := self._compilation.removed.get(name):
            return known
        if not any(each.name.rpartition("::")[2] == name for each in functions):
            listed = [each.name for each in functions if each.marks & {"global", "vector_function"}]
            return self._compilation.rejection or unknown_name("kernel", name, listed)
        if reason and not str(reason).startswith(f"{self._source.name}:1: "):
            return reason
        why = f": {str(reason).partition(': ')[2]}" if reason else ""
        return InputError(f"{entry!r} does not name exactly one function of {self._source.name}{why}")

    def signature(self, entry: str) -> Signature:
        """Of a kernel, or of one of the source's entries."""
        symbol, debug = self._symbol(entry), self._debug
        subprogram = self._module.subprogram(symbol)
        parameters = list(zip(debug.parameter_names(subprogram), debug.signature(subprogram)[1], strict=True))
        place = debug.place(subprogram) or Place(self._source.name, 1)
        marked = _MARKED_PARAMETER.findall(self._module.text_of(symbol))
        workspace = next((index for index, (name, _) in enumerate(parameters) if name in marked), None)
        marks = self._module.marks.get(symbol, set())
        return Signature(debug.plain_name(subprogram), place, marks, parameters, workspace)

    def tiling_structs(self, entry: str) -> list[types.Record]:
        """Those that it reads with `GET_TILING_DATA` and its kin."""
        functions = map(self._module.subprogram, sorted(self.build.reached(self._symbol(entry))))
        found = (each for function in functions for each in self._debug.aliased(function, "__npurig_tiling"))
        return [each for each in dict.fromkeys(found) if isinstance(each, types.Record)]

    def kernel(self, entry: str) -> Kernel:
        symbol = self._symbol(entry)
        if symbol not in self._kernels:
            signature = self.signature(entry)
            if "global" not in signature.marks:
                raise InputError(f"{signature.place}: '{signature.name}' is not __global__, so it cannot be launched")
            place, alone, has_threads = signature.place, None, True
            if self.unit.is_simt_alone:
                with self._bounded():
                    alone = self._translator("plain").thread_function(symbol, place)
                team, runs = Team(), [alone.as_kernel]
            else:
                team = self._team(symbol, signature)
                cube: Side = "cube"
                vector: Side = "vector" if team.knows_cube else "plain"
                sides = [cube] * team.cubes + [vector] * team.vectors
                runs = [self.translated(symbol, place, side) for side in sides]
                has_threads = self._translator(sides[-1]).function(symbol, place)[1].starts_threads
            self._kernels[symbol] = Kernel(
                signature,
                runs,
                self._chip,
                team=team,
                has_threads=has_threads,
                alone=alone,
                auto_sync=self._auto_sync,
                shortcuts=self._batched,
                flushes_at_end=NO_FINAL_FLUSH not in known_options(self._source.options),
            )
        return self._kernels[symbol]

    def _team(self, symbol: str, signature: Signature) -> Team:
        cubes, vectors, _, stated_as = only_type(
            signature.name, self._types.possible(symbol, signature.place), self._chip
        )
        if cubes:
            cube = self._cube_build()
            if error := cube.compilation.rejection:
                raise error
            if not cube.module.defines(symbol):
                absent = signature.place.not_modelled(f"'{signature.name}', which the build for cube cores lacks")
                raise cube.compilation.removed.get(signature.name, absent)
        return Team(cubes, vectors, bool(stated_as), bool(cubes) or self._types.names_cube_memory)

    def translated(self, symbol: str, place: Place, side: Side = "plain") -> Callable[..., Any]:
        """Any function of the IR, with all that it calls."""
        with self._bounded():
            return self._translator(side).executable(symbol, place)

    def _translator(self, side: Side) -> KernelTranslator:
        if side not in self._translators:
            build = self._cube_build() if side == "cube" else self.build
            refusals, admit = build.compilation.refusals, partial(self._admit, build)
            self._translators[side] = KernelTranslator(
                build.module,
                build.debug,
                catalogue(self.unit.has_threads),
                self._chip,
                refusals,
                admit,
                batches=self._batched,
                marks_calls=not self._auto_sync and self._chip.arch != 3510,
                side=side,
            )
        return self._translators[side]

    @property
    def rejection(self) -> RigError | None:
        """What would stop Huawei's compiler, whichever kernel is asked for."""
        return self._compilation.rejection

    def _admit(self, build: Build, symbol: str, place: Place) -> None:
        """For each function of the user's that a kernel reaches."""
        marks, subprogram = build.module.marks.get(symbol, set()), build.module.subprogram(symbol)
        name, owner = build.debug.plain_name(subprogram), build.debug.owner(subprogram)
        for mark in marks & _NOT_MODELLED.keys():
            raise place.not_modelled(f"{_NOT_MODELLED[mark]} ('{name}')")
        if marks - {"host", "bound"} or (owner and not owner.name):  # the second is a lambda
            return
        lines = self.unit.texts[place.file].split("\n")[max(place.line - 2, 0) : place.line]
        if not re.search(r"\bconstexpr\b|=\s*default\b", "\n".join(lines)):
            what = f"the constructor of {name}" if owner and owner.name == name else f"'{name}'"
            place.warn(f"{what} lacks __aicore__, so Huawei's compiler would take it for host code")

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        """Translating makes many objects and little garbage, so the collector waits."""
        collects = gc.isenabled()
        gc.disable()
        try:
            yield
        except (RecursionError, SyntaxError, MemoryError):  # how Python's compiler meets its limits of nesting
            raise NotModelledError(f"{self._source.name}: loops or calls nest too deeply for the emulator") from None
        finally:
            if collects:
                gc.enable()
