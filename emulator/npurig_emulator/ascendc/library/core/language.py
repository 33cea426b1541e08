"""What the compiler itself provides: built-in types, casts, and the call of a vector function."""

from __future__ import annotations

from functools import partial

from npurig_emulator.ascendc.front import calls, expressions, syntax
from npurig_emulator.ascendc.front.initializers import Argument
from npurig_emulator.ascendc.front.scope import Context, Entity, Form, Overloads
from npurig_emulator.ascendc.library.binding import Library
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

LIBRARY = Library(
    "",
    """
    enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
    enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
    constexpr float FLT_MAX = std::numeric_limits<float>::max(), FLT_MIN = std::numeric_limits<float>::min(),
        FLT_EPSILON = std::numeric_limits<float>::epsilon(), INFINITY = std::numeric_limits<float>::infinity(),
        NAN = std::numeric_limits<float>::quiet_NaN();
    constexpr float __builtin_inff() { return INFINITY; }
    constexpr float __builtin_huge_valf() { return INFINITY; }
    template <class T> constexpr T min(T a, T b) { return b < a ? b : a; }
    template <class T> constexpr T max(T a, T b) { return a < b ? b : a; }
    namespace AscendC {
        using ::asc_vf_call; using ::VF_CALL;
        using ::SupportType; using ::half; using ::bfloat16_t; using ::complex32; using ::complex64;
        constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
        template <bool C, class A, class B> using Conditional = std::conditional<C, A, B>;
        template <class T> struct NumericLimits {
            static constexpr T Max() { return std::numeric_limits<T>::max(); }
            static constexpr T Min() { return std::numeric_limits<T>::min(); }
            static constexpr T Lowest() { return std::numeric_limits<T>::lowest(); }
            static constexpr T Infinity() { return std::numeric_limits<T>::infinity(); }
            static constexpr T NegativeInfinity() { return -std::numeric_limits<T>::infinity(); }
            static constexpr T QuietNaN() { return std::numeric_limits<T>::quiet_NaN(); }
        };
    }
    constexpr int32_t g_coreType = AscendC::AIV;
    """,
)


def _vector_call(context: Context, place: Place, template: tuple[Entity, ...], arguments: list[Argument]) -> tree.Expr:
    if len(template) != 1 or not isinstance(template[0], Overloads):
        raise place.reject("asc_vf_call takes one function as its template argument")
    return calls.call(context, template[0], arguments, place)


def _is_one_of(context: Context, place: Place, template: tuple[Entity, ...], arguments: list[Argument]) -> tree.Expr:
    if not template or not all(isinstance(each, types.Type) for each in template):
        raise place.refuse("SupportType on anything but types")
    return tree.Const(types.BOOL, template[0] in template[1:])


def _fixed(entity: Entity, context: Context) -> Entity:
    return entity


_BUILT_IN = {
    **types.SCALARS,
    **{
        f"{name[:-2].upper()}_{end}": tree.Const(type_ if type_.size >= 4 else types.INT32, limit)
        for name, type_ in types.SCALARS.items()
        if type_.kind == "int"
        for end, limit in zip(("MIN", "MAX"), type_.limits, strict=True)
        if limit
    },
    "INT_MIN": tree.Const(types.INT32, types.INT32.limits[0]),
    "INT_MAX": tree.Const(types.INT32, types.INT32.limits[1]),
    "int": types.INT32,
    "char": types.integer(8, True),
    "uint": types.integer(32, False),
    "float16_t": types.HALF,
    "float32_t": types.FLOAT,
    **{
        f"float8_{name}_t": types.SCALARS[f"fp8_{own}_t"]
        for name, own in (("e4m3", "e4m3fn"), ("e5m2", "e5m2"), ("e8m0", "e8m0"))
    },
    **{f"float4_{name}x2_t": types.SCALARS[f"fp4x2_{name}_t"] for name in ("e2m1", "e1m2")},
    "SupportType": Form(_is_one_of),
    **dict.fromkeys(("size_t", "uintptr_t"), types.UINT64),
    **dict.fromkeys(("ptrdiff_t", "intptr_t"), types.INT64),
    **dict.fromkeys(("static_cast", "reinterpret_cast", "const_cast"), Form(expressions.named_cast)),
    **dict.fromkeys(("asc_vf_call", "VF_CALL"), Form(_vector_call)),
    "block_idx": tree.Intrinsic(types.INT64, "block_idx", lambda core: core.block, [], syntax.LIBRARY),
    "block_num": tree.Intrinsic(types.INT64, "block_num", lambda core: core.blocks, [], syntax.LIBRARY),
}
for _name, _entity in _BUILT_IN.items():
    LIBRARY.entity(_name, partial(_fixed, _entity))
