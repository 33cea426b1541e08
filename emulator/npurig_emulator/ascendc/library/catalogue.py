"""The whole library: its header for clang, and its calls by the numbers that the header gives them."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from functools import cache
from importlib import resources

from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Call, Library, Route, Run

MODULES = {
    "core": "language constants system printing scalars flags tensors buffers queues builtins cores cross_core "
    "operator_build op_common tensor_lists tensor_extras own_pools",
    "memory": "masks copies fills lanewise casts layout reductions selection sorting proposals records slices "
    "fused_casts interpolation operators internals instructions",
    "cube": "quantisation structures copies loads windows products results",
    "matmul": "tilings calls",
    "register": "creation aligned unaligned indexed moves masks lanewise casts reductions intrinsics",
    "highlevel": "stack functions activations logic sums patterns sequences "
    "tilings softmax softmax_flash norms norms_in_steps sorts broadcast reshaping filters quantisation dequantisation",
}
"""Each has a `LIBRARY`. As in any C++, one may use only what those before it declare."""
THREAD_MODULES = {"simt": "threads warps atomics maths conversions", "c_api": "copies registers"}
"""Only for a source that speaks of threads or of the 950's C API, since they take names such as `float2` and `sqrtf`.

A module's `SIMT`, if it has one, is a second library, for the namespace of that name.
"""
_CLASS_NAME = re.compile(r"struct (\w+)")
_REFERENCE_ARGUMENT = re.compile(r"const \w+& (\w+)(?= =|,|>)")
_CONSTRUCTED = re.compile(r"CONSTRUCTED (struct (\w+) \{((?:[^{}]|\{[^{}]*\})*))")
_ROOM = "__npurig_room"
_MOST_NATIVES_AT_START = 64


def _with_constructors(struct: re.Match[str]) -> str:
    """One that takes nothing, and one that takes every field that has a default."""
    whole, name, fields = struct[1], struct[2], re.findall(r"(\w+) = ", struct[3])
    parameters = ", ".join(f"decltype({each}) {each}_" for each in fields)
    values = ", ".join(f"{each}({each}_)" for each in fields)
    return f"{whole} {name}() = default; constexpr {name}({parameters}) : {values} {{}}"


class Catalogue:
    def __init__(self, libraries: list[tuple[str, Library]]) -> None:
        """Each library comes with the name of its family."""
        self.calls: list[Call] = []
        self.variables: dict[str, Run] = {}
        self.routes: dict[str, Route] = {}
        self._natives: dict[str, type[Native]] = {}
        lines = [resources.files(__package__).joinpath("language.h").read_text("utf-8")]
        for family, library in libraries:
            self.variables |= library.variables
            self.routes |= library.routes
            first = len(self.calls)
            inside = [
                _CONSTRUCTED.sub(_with_constructors, library.source),
                *(self._class(library, each) for each in library.natives),
            ]
            inside += [*map(self._definition, library.calls[""]), library.helpers]
            self.calls[first:] = [each._replace(family=family) for each in self.calls[first:]]
            lines += [f'extern "C" const int64_t {name};' for name in library.variables]
            lines += [f"namespace {library.namespace} {{", *inside, "}"] if library.namespace else inside
        self.header = "\n".join(lines) + "\n"

    def _definition(self, call: Call, suffix: str = "") -> str:
        """The body is never run. The translator finds the call's number in it."""
        self.calls.append(call)
        signature = call.signature if suffix or call.signature.startswith("template") else f"inline {call.signature}"
        # A trait that is a static of the user's template may get no definition, and taking its address may crash clang.
        uses = "".join(
            f"static constexpr auto copy_{name} = {name}; auto uses_{name} = &copy_{name}; "
            for name in _REFERENCE_ARGUMENT.findall(signature.split("(")[0])
        )
        return f"{signature}{suffix} {{ {uses}__npurig_call({len(self.calls) - 1}); }}"

    def _class(self, library: Library, declaration: str) -> str:
        name = _CLASS_NAME.findall(declaration)[0]
        self._natives[f"{library.namespace}::{name}".lstrip(":")] = library.natives[declaration]
        members = [] if _ROOM in declaration else [f"{_ROOM} room[1];"]
        for call in library.calls[declaration]:
            makes_or_ends = re.search(rf"(^|[~ ]){name}\(", call.signature)
            members.append(self._definition(call, " " if makes_or_ends else " const"))
        return "\n".join([declaration.removesuffix("};"), *members, "};"])

    def native_of(self, type_: types.Type) -> tuple[int, type[Native]] | None:
        """For a class of the library, or one that derives from it: where its object lies, and what makes one."""
        if not isinstance(type_, types.Record):
            return None
        if factory := self._natives.get(type_.qualified_name.partition("<")[0]):
            return 0, factory
        for base in type_.fields:
            if not base.name and (found := self.native_of(base.type)):
                return base.offset + found[0], found[1]
        return None

    def is_native(self, type_: types.Type) -> bool:
        return isinstance(type_, types.Record) and type_.qualified_name.partition("<")[0] in self._natives

    def natives_in(self, type_: types.Type, offset: int = 0) -> Iterator[tuple[int, type[Native]]]:
        if self.is_native(type_) and (found := self.native_of(type_)):
            yield offset, found[1]
        elif isinstance(type_, types.Record) and not type_.union:
            for field in type_.fields:
                yield from self.natives_in(field.type, offset + field.offset)
        elif isinstance(type_, types.Array) and type_.count <= _MOST_NATIVES_AT_START:
            for index in range(type_.count):
                yield from self.natives_in(type_.of, offset + index * type_.of.size)


@cache
def catalogue(threads: bool = False) -> Catalogue:
    families = MODULES | THREAD_MODULES if threads else MODULES
    modules = [
        (family, importlib.import_module(f"{__package__}.{family}.{name}"))
        for family, names in families.items()
        for name in names.split()
    ]
    libraries = [(family, module.LIBRARY) for family, module in modules]
    return Catalogue(libraries + [(family, module.SIMT) for family, module in modules if hasattr(module, "SIMT")])
