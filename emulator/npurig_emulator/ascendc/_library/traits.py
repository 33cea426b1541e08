"""Type traits."""

from __future__ import annotations

from npurig_emulator.ascendc._library._table import Library
from npurig_emulator.ascendc._typed import tree, types

LIBRARY = Library(
    "std",
    """
    template <class A, class B> struct is_same { static constexpr bool value = is_same_v<A, B>; };
    template <bool C, class A, class B> struct conditional { using type = conditional_t<C, A, B>; };
    """,
)
LIBRARY.trait("is_same_v", "class A, class B", lambda context, given: tree.Const(types.BOOL, given[0] == given[1]))
LIBRARY.trait("conditional_t", "bool C, class A, class B", lambda context, given: given[1 if given[0].value else 2])
