"""How a library module describes its types and calls.

A call is a C++ signature and a binder. clang matches the signature as it would a user's. The binder runs once for each
place of call: it checks what Huawei's compiler would check, and returns `run(core, *arguments)`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from npurig.device.chips import Chip
from npurig.device.errors import Finding
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.place import Place

Run = Callable[..., Any]
Side = Literal["plain", "vector", "cube"]
"""The cores that code is translated for. `plain` is the vector cores of a kernel that knows nothing of the cube."""


@dataclass(frozen=True)
class Site:
    """One place where a library function is called."""

    name: str
    place: Place
    chip: Chip
    template: Mapping[str, Any]
    """The template arguments by name, the class's included: each a `types.Type` or a `types.Constant`."""
    destination: str
    """The variable that takes the result, if any."""
    parameters: Sequence[types.Type]
    side: Side = "plain"

    def element(self, name: str = "T", allowed: str = "") -> types.Scalar:
        """A type argument. `allowed` lists the C++ types that Huawei's headers accept."""
        found = self.template[name]
        if allowed and str(found) not in allowed.split():
            raise self.place.compile_error(f"{self.name} does not take {found}; it takes {', '.join(allowed.split())}")
        if not isinstance(found, types.Scalar) or found.kind == "void":
            raise self.place.not_modelled(f"{self.name} on {found}")
        return found

    def unsupported(self, detail: str) -> Finding:
        """For what Huawei checks only in a debug build. A binder may raise it: it counts once the call is reached."""
        return self.place.finding("unsupported", detail)

    def value(self, name: str) -> Any:
        """A constant argument: an enum as its enumerator's name, and a struct, or a pointer to one, as a dict."""
        return _plain(*self.template[name])

    def fields(self, index: int, argument: Any) -> Any:
        """A struct that was passed as one of the parameters, in the same form."""
        return _plain(self.parameters[index], argument)


def _plain(type_: types.Type, value: Any) -> Any:
    if isinstance(type_, types.Enum):
        return type_.names.get(value, str(value))
    if isinstance(type_, types.Pointer) and value is not None:
        return _plain(type_.to, value)
    if isinstance(type_, types.Record):
        return {field.name: _plain(field.type, each) for field, each in zip(type_.fields, value, strict=True)}
    return value


class Slot(NamedTuple):
    """What a reference or a pointer to one of the kernel's variables leads to."""

    cells: Any
    offset: int
    size: int
    read: Callable[[Any, int], Any]
    write: Callable[[Any, int, Any], None]

    def get(self, index: int = 0) -> Any:
        return self.read(self.cells, self.offset + index * self.size)

    def set(self, value: Any) -> None:
        self.write(self.cells, self.offset, value)


Binder = Callable[[Site], Run]
Route = Callable[[Site, Binder], Run]
"""In a kernel that knows the cube, it binds every call of one name, and is given the call's own binder."""
_Binder = TypeVar("_Binder", bound=Binder)


class Call(NamedTuple):
    signature: str
    binder: Binder
    batchable: bool
    """Whether it touches only registers and the vector unit, and accepts them with a leading axis of iterations."""
    replayable: bool
    """Whether it is batchable, a `Tape` hears of the bytes that it computes or moves, and these steer nothing in it."""
    needs: str
    family: str = ""
    """The folder of its module, which the catalogue fills in."""


class Library:
    """What one module adds to a namespace.

    `source` is C++ that its signatures need, and `helpers` C++ that uses its calls. `needs` is the chip feature that
    the calls require. In `source`, `CONSTRUCTED struct` gets a constructor that takes its fields in order.
    """

    def __init__(self, namespace: str, source: str = "", *, helpers: str = "", needs: str = "") -> None:
        self.namespace, self.source, self.helpers, self._needs = namespace, source, helpers, needs
        self.calls: dict[str, list[Call]] = {"": []}
        self.natives: dict[str, type[Native]] = {}
        self.variables: dict[str, Run] = {}
        self.routes: dict[str, Route] = {}

    def call(
        self, signature: str, *, of: str = "", batchable: bool = False, replayable: bool = False
    ) -> Callable[[_Binder], _Binder]:
        """Decorates the binder of a function, or of a method `of` a native class.

        `run` gets a method's object first. A library object comes as itself, a struct as a list of its fields, and
        what the call may change, or an array, as a `Slot`. For a reference to device memory, it returns the pointer.
        """

        def add(binder: _Binder) -> _Binder:
            self.calls[of].append(Call(signature, binder, batchable, batchable and replayable, self._needs))
            return binder

        return add

    def native(self, declaration: str, factory: type[Native]) -> str:
        """A class whose objects `factory` makes. Returns what `call` takes as `of`."""
        self.natives[declaration], self.calls[declaration] = factory, []
        return declaration

    def variable(self, name: str, read: Run) -> None:
        """An `int64_t` outside every namespace, whose value is `read(core)`."""
        self.variables[name] = read
