"""What the compiler itself provides: built-in types, casts, and the call of a vector function."""

from __future__ import annotations

from functools import partial

from npurig_emulator.ascendc._front import calls, expressions
from npurig_emulator.ascendc._front.initializers import Argument
from npurig_emulator.ascendc._front.scope import Context, Entity, Form, Overloads
from npurig_emulator.ascendc._library._table import Library
from npurig_emulator.ascendc._place import Place
from npurig_emulator.ascendc._typed import tree, types

LIBRARY = Library(
    "",
    """
    enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
    enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
    namespace AscendC { using ::asc_vf_call; }
    """,
)


def _vector_call(context: Context, place: Place, template: tuple[Entity, ...], arguments: list[Argument]) -> tree.Expr:
    if len(template) != 1 or not isinstance(template[0], Overloads):
        raise place.reject("asc_vf_call takes one function as its template argument")
    return calls.call(context, template[0], arguments, place)


def _fixed(entity: Entity, context: Context) -> Entity:
    return entity


_BUILT_IN = {
    **types.SCALARS,
    "int": types.INT32,
    **dict.fromkeys(("size_t", "uintptr_t"), types.UINT64),
    **dict.fromkeys(("ptrdiff_t", "intptr_t"), types.INT64),
    **dict.fromkeys(("static_cast", "reinterpret_cast", "const_cast"), Form(expressions.named_cast)),
    "asc_vf_call": Form(_vector_call),
}
for _name, _entity in _BUILT_IN.items():
    LIBRARY.entity(_name, partial(_fixed, _entity))
