"""`c = a + b` and the like on whole tensors. The operator only names the work, and the assignment does it."""

from __future__ import annotations

from npurig_emulator.ascendc.library.binding import Library

_ARITHMETIC = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}
_LOGIC = {"&": "And", "|": "Or"}
_COMPARISONS = {"<": "LT", ">": "GT", "==": "EQ", "<=": "LE", ">=": "GE", "!=": "NE"}
_BODIES = {
    **{sign: f"{name}(to, a, b, to.GetSize());" for sign, name in _ARITHMETIC.items()},
    **{
        sign: f"auto words = _words(to); {name}(words, _words(a), _words(b), words.GetSize());"
        for sign, name in _LOGIC.items()
    },
    **{sign: f"Compare(to, a, b, CMPMODE::{mode}, a.GetSize());" for sign, mode in _COMPARISONS.items()},
}

LIBRARY = Library(
    "AscendC",
    helpers="""
    template <class T> auto _words(const LocalTensor<T>& tensor) {
        if constexpr (SupportType<T, int32_t, uint32_t>()) return tensor.template ReinterpretCast<int16_t>();
        else return tensor;
    }
    """
    + "".join(
        f"""
        template <class T> struct _Operation{number} {{
            using IsOperation = void;
            LocalTensor<T> a, b;
            template <class U> void Into(const LocalTensor<U>& to) const {{ {body} }}
        }};
        template <class T> _Operation{number}<T> operator{sign}(const LocalTensor<T>& a, const LocalTensor<T>& b) {{
            return {{a, b}};
        }}
        """
        for number, (sign, body) in enumerate(_BODIES.items())
    ),
)
