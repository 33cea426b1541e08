"""The part of `std` that kernels use: type traits and limits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ml_dtypes

from npurig_emulator.ascendc.front.scope import Context, Entity
from npurig_emulator.ascendc.library.binding import Library
from npurig_emulator.ascendc.typed import tree, types


def _kind(type_: types.Type) -> str:
    return type_.kind if isinstance(type_, types.Scalar) else ""


_PREDICATES: dict[str, Callable[[Entity], bool]] = {
    "is_integral": lambda type_: _kind(type_) in ("int", "bool"),
    "is_floating_point": lambda type_: type_ in (types.FLOAT, types.DOUBLE),
    "is_arithmetic": lambda type_: _kind(type_) in ("int", "bool") or type_ in (types.FLOAT, types.DOUBLE),
    "is_signed": lambda type_: (_kind(type_) == "int" and type_.signed) or type_ in (types.FLOAT, types.DOUBLE),
    "is_unsigned": lambda type_: _kind(type_) in ("int", "bool") and not type_.signed,
    "is_void": lambda type_: type_ is types.VOID,
    "is_pointer": lambda type_: isinstance(type_, types.Pointer),
    "is_array": lambda type_: isinstance(type_, types.Array),
    "is_enum": lambda type_: isinstance(type_, types.Enum),
    "is_class": lambda type_: isinstance(type_, types.Record),
}
_SAME_TYPE = ("remove_cv", "remove_const", "remove_volatile", "remove_reference", "remove_cvref", "decay")
_TRANSFORMS = (*_SAME_TYPE, "make_unsigned", "make_signed", "remove_pointer", "underlying_type")
_INTEGER_NAMES = [name for name, type_ in types.SCALARS.items() if type_.kind == "int"]

LIBRARY = Library(
    "std",
    """
    template <class T, T v> struct integral_constant { static constexpr T value = v; using value_type = T; };
    template <bool v> using bool_constant = integral_constant<bool, v>;
    using true_type = bool_constant<true>;
    using false_type = bool_constant<false>;
    template <class T> struct negation : bool_constant<!T::value> {};
    template <class A, class B> struct is_same : bool_constant<is_same_v<A, B>> {};
    template <class A, class B> struct is_base_of : bool_constant<is_base_of_v<A, B>> {};
    template <bool C, class A, class B> struct conditional { using type = conditional_t<C, A, B>; };
    template <bool C, class T = void> struct enable_if { using type = enable_if_t<C, T>; };
    template <class T> struct numeric_limits {
        static constexpr T max() { return _max<T>; }
        static constexpr T min() { return _min<T>; }
        static constexpr T lowest() { return _lowest<T>; }
        static constexpr T epsilon() { return _epsilon<T>; }
        static constexpr T infinity() { return _infinity<T>; }
        static constexpr T quiet_NaN() { return _nan<T>; }
    };
    template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
    template <class T> constexpr T max(T a, T b) { return a < b ? b : a; }
    using ::size_t;
    """
    + "".join(f"using ::{name};" for name in _INTEGER_NAMES)
    + "".join(f"template <class T> struct {name} : bool_constant<{name}_v<T>> {{}};" for name in _PREDICATES)
    + "".join(f"template <class T> struct {name} {{ using type = {name}_t<T>; }};" for name in _TRANSFORMS),
)


def _enable_if(context: Context, given: tuple[Entity, ...]) -> Entity:
    if not given[0].value:
        raise context.place(context.unit.root).reject("enable_if is false")
    return given[1]


def _with_sign(signed: bool, context: Context, given: tuple[Entity, ...]) -> Entity:
    if _kind(given[0]) != "int":
        raise context.place(context.unit.root).reject(f"{given[0]} has no sign to change")
    return types.integer(8 * given[0].size, signed)


def _limit(index: int, context: Context, given: tuple[Entity, ...]) -> Entity:
    (type_,) = given
    if _kind(type_) in ("int", "bool"):
        low, high = type_.limits
        return tree.Const(type_, (high, low, low, 0, 0, 0)[index])
    if _kind(type_) != "float":
        raise context.place(context.unit.root).refuse(f"the limits of {type_}")
    info = ml_dtypes.finfo(type_.dtype)
    return tree.Const(type_, float((info.max, info.tiny, info.min, info.eps, "inf", "nan")[index]))


def _holds(predicate: Callable[..., bool], context: Context, given: tuple[Entity, ...]) -> Entity:
    return tree.Const(types.BOOL, predicate(*given))


LIBRARY.trait("is_same_v", "class A, class B", partial(_holds, lambda first, second: first == second))
LIBRARY.trait("is_base_of_v", "class A, class B", partial(_holds, lambda a, b: types.path_to(b, a) is not None))
LIBRARY.trait("conditional_t", "bool C, class A, class B", lambda context, given: given[1 if given[0].value else 2])
LIBRARY.trait("enable_if_t", "bool C, class T = void", _enable_if)
LIBRARY.trait("make_signed_t", "class T", partial(_with_sign, True))
LIBRARY.trait("make_unsigned_t", "class T", partial(_with_sign, False))
LIBRARY.trait("remove_pointer_t", "class T", lambda context, given: getattr(given[0], "to", given[0]))
LIBRARY.trait("underlying_type_t", "class T", lambda context, given: getattr(given[0], "underlying", given[0]))
for _name in _SAME_TYPE:
    LIBRARY.trait(f"{_name}_t", "class T", lambda context, given: given[0])
for _name, _predicate in _PREDICATES.items():
    LIBRARY.trait(f"{_name}_v", "class T", partial(_holds, _predicate))
for _index, _name in enumerate(("_max", "_min", "_lowest", "_epsilon", "_infinity", "_nan")):
    LIBRARY.trait(_name, "class T", partial(_limit, _index))
