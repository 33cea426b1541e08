"""Source text, parsed for one chip."""

from __future__ import annotations

import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from npurig.device.chips import Chip
from npurig.device.commands import Source
from npurig.device.errors import CompileError, InputError, NotModelledError, unknown_name
from npurig_emulator.ascendc import library
from npurig_emulator.ascendc.front import calls, declarations, macros, names, templates
from npurig_emulator.ascendc.front.preprocess import Expanded, preprocess
from npurig_emulator.ascendc.front.scope import Compilation, Context, Declaration, Entity, Overloads
from npurig_emulator.ascendc.front.syntax import Unit, bare, part, split_name
from npurig_emulator.ascendc.kernel import Kernel
from npurig_emulator.ascendc.kernel_type import KernelTypes
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree


class Program:
    """Parsing happens here. A function is checked and specialised when it is first asked for."""

    def __init__(self, source: Source, chip: Chip) -> None:
        self._name, self._chip = source.name, chip
        defines, folders, first = _options(source.options)
        self._auto_sync = not {"--cce-auto-sync=off", "--cce-auto-sync=false"} & set(source.options)
        built_in = macros.predefined(chip)
        self._compilation = Compilation(chip)
        self._kernels: dict[tree.Function, Kernel] = {}
        with self.bounded():
            expanded = preprocess(source.text, source.name, source.includes, folders, built_in | defines, first)
            self._compilation.missing_headers += expanded.missing_headers
            library.install(self._compilation)
            unit = Unit(expanded.lines, expanded.places, expanded.packings)
            self.context = Context(self._compilation, unit, self._compilation.root)
            declarations.declare(self.context, unit.root)

        def cube_side() -> Expanded | None:
            if not any(re.search(r"__DAV_\w*(CUBE|VEC)__", each) for each in (source.text, *source.includes.values())):
                return None
            for_cube = macros.predefined(chip, "CUBE") | defines
            try:
                return preprocess(source.text, source.name, source.includes, folders, for_cube, first)
            except CompileError:  # such as an #error, so it has no cube half
                return None

        self.kernel_types = KernelTypes(unit, expanded, chip, defines.get("TILING_KEY_VAR", ""), cube_side)

    def declared(self, qualifier: str) -> list[Declaration]:
        """The functions that are marked, for example, `__global__` or `__simd_vf__`."""
        functions = self._compilation.functions
        return [each for each in functions if qualifier in each.context.unit.qualifiers(each.node)]

    def exported(self) -> dict[str, bool]:
        """Each kernel that is no template, by its qualified name, and whether it has C linkage."""
        found: dict[str, bool] = {}
        for each in self.declared("__global__"):
            path, c_linkage, node = [each.name], False, each.node
            while node.parent:
                node = node.parent
                c_linkage |= node.type == "linkage_specification" and part(node, "value").text == b'"C"'
                if node.type == "namespace_definition" and (name := node.child_by_field_name("name")):
                    path.insert(0, (name.text or b"").decode())
            if not each.template_parameters:
                found["::".join(path)] = c_linkage or found.get("::".join(path), False)
        return found

    def check(self, entries: Sequence[str] = ()) -> None:
        """Compile `entries` and every kernel that is not a template, as a compiler would.

        A kernel that is not modelled is refused here only if all are. Otherwise it is refused when it is launched.
        """
        kernels, refusals = self.declared("__global__"), []
        wanted: list[Declaration | str] = [*entries, *(each for each in kernels if not each.template_parameters)]
        for each in wanted:
            try:
                with self.bounded():
                    _ = self.kernel(each) if isinstance(each, str) else self._kernel(calls.specialise(_signature(each)))
            except NotModelledError as error:
                refusals.append(error)
        if refusals and len(refusals) == len(wanted) and (entries or len(wanted) == len(kernels)):
            raise refusals[0]
        if not kernels:
            self.context.unit.require_valid(self.context.unit.root)

    def signature(self, entry: str) -> calls.Signature:
        """The declaration of a function, such as `add` or `ops::add<half, 128>`. Its body is not read."""
        unit = Unit([f"void entry() {{ {entry}(); }}"], [Place(self._name, 1)])
        statements = [] if unit.root.has_error else part(unit.root.named_children[0], "body").named_children
        if len(statements) != 1 or [each.type for each in statements[0].named_children] != ["call_expression"]:
            raise InputError(f"{entry!r} is not the name of a function, such as add or add<half, 128>")
        name = part(statements[0].named_children[0], "function")
        qualifiers, last = split_name(name)
        functions = [each for each in self._compilation.functions if each.name == bare(last)]
        if not functions and not qualifiers:
            self.context.unit.require_valid(self.context.unit.root)  # it may have been lost in a syntax error
            known = self.declared("__global__") + self.declared("__simd_vf__")
            raise unknown_name("kernel", bare(last), [each.name for each in known])
        # A name that only one namespace has needs no qualifiers.
        home = functions[0].context if len(functions) == 1 and not qualifiers else self.context
        with self.bounded():
            found = names.resolve(home._replace(unit=unit), name)
            own = [each for each in getattr(found, "declarations", []) if not each.context.unit.is_library]
            own = [each for each in own if each.node.child_by_field_name("body")] or own
            if not isinstance(found, Overloads) or len(own) != 1:
                raise InputError(f"{entry!r} does not name exactly one function of {self._name}")
            return _signature(own[0], found.template_arguments)

    def function(self, entry: str) -> tree.Function:
        """The typed form of a function."""
        with self.bounded():
            return calls.specialise(self.signature(entry))

    def kernel(self, entry: str) -> Kernel:
        function = self.function(entry)
        if "__global__" not in function.qualifiers:
            raise InputError(f"{function.place}: '{function.name}' is not __global__, so it cannot be launched")
        return self._kernel(function)

    def _kernel(self, function: tree.Function) -> Kernel:
        if function not in self._kernels:
            with self.bounded():
                self.kernel_types.require_vector_only(function)
                self._kernels[function] = Kernel(function, self._chip, auto_sync=self._auto_sync)
        return self._kernels[function]

    @contextmanager
    def bounded(self) -> Iterator[None]:
        """For each step of compiling. It makes many objects and little garbage, so the collector waits."""
        collects = gc.isenabled()
        gc.disable()
        try:
            yield
        except (RecursionError, SyntaxError, MemoryError):  # how Python's compiler meets its limits of nesting
            raise NotModelledError(
                f"{self._name}: loops, expressions or definitions nest too deeply for the emulator"
            ) from None
        finally:
            if collects:
                gc.enable()


def _signature(declaration: Declaration, arguments: tuple[Entity, ...] = ()) -> calls.Signature:
    place = declaration.context.place(declaration.node)
    return calls.signature(declaration, templates.by_name(declaration.template_parameters, arguments, place), place)


def _options(options: tuple[str, ...]) -> tuple[dict[str, str], list[str], list[str]]:
    """The macros, the include folders and the headers to include first."""
    defines, folders, first = {}, [], []
    words = iter(options)
    for word in words:
        if word == "-include":
            first.append(next(words, ""))
        elif word.startswith(("-D", "-I")):
            value = word[2:] or next(words, "")
            if not value:
                raise CompileError(f"the option {word} needs a value")
            if word.startswith("-I"):
                folders.append(value)
            else:
                name, equals, text = value.partition("=")
                defines[name] = text if equals else "1"
    return defines, folders, first
