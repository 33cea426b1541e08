"""The pieces of Ascend C's syntax that are not C++, and that no macro can stand for."""

from __future__ import annotations

import re

from npurig.toolchain.text import COMMENT, LITERAL

_BRACKETED = r"\[ *(?:host *, *aicore|aicore(?: *, *host)?) *\]".replace(" ", r"[ \t]")
# What follows tells `[aicore]` from an index or a lambda's captures, and so does a `)` before it.
_QUALIFIER = (
    rf"{_BRACKETED}(?=\s*(?!(?:and|or|xor|bitand|bitor|not_eq)\b)(?:[\w~#]|::|\[\[))"
    rf"|(?P<lambda>\)\s*(?:mutable\s*)?){_BRACKETED}(?=\s*(?:\{{|->))"
)
LAUNCH = r"(?P<launch>(?<!operator)<<<[^;]*?>>>)"
# A block has one such variable, as C++ has one that is static. A pointer to the UB has a `*` or an `&`.
_UB_VARIABLE = (
    r"(?<![\w*&])(?P<before>(?:(?:extern|static|typedef|const|volatile)\s+)*)__ubuf__"
    r"(?=\s+(?:[\w:]+(?:<[^;(){}]*>|\([^;{}]*\))?\s+)+\w+\s*(?:\[[^;]*\]\s*)?;)"
)
_FOREIGN = re.compile(rf"{COMMENT}|{LITERAL}|{LAUNCH}|(?P<qualifier>{_QUALIFIER})")
_ANY_UB_VARIABLE = re.compile(r"__ubuf__[^*&;]*(?:\[[^;]*)?;")
_IN_THE_UB = re.compile(rf"{COMMENT}|{LITERAL}|(?P<variable>{_UB_VARIABLE})")
_STRING_POINTER = re.compile(
    rf"{COMMENT}|{LITERAL}|(?P<space>\b__(?:ubuf|gm)__)"
    r'(?=\s+(?:const\s+)?char\s*(?:const\s*)?\*\s*(?:const\s+)?\w+\s*=\s*")'
)
_NULL = re.compile(rf"{COMMENT}|{LITERAL}|\b(?:define|defined|undef|ifn?def)[ \t(]+NULL\b|(?P<use>\bNULL\b)")
_SHORT_VECTOR = re.compile(
    r"\btypedef +([\w ]+?) +((?:u?(?:char|short|int|long|longlong)|float)[234])"
    r" *__attribute__ *\(\( *ext_vector_type\(([234])\) *\)\)"
)


def with_library_vectors(text: str) -> str:
    """Huawei's `int4` and its kin are clang's vectors, so a kernel that defines one for itself gets the same type."""
    return _SHORT_VECTOR.sub(r"typedef __npurig_vector<\1, \3>::type \2", text) if "ext_vector_type" in text else text


def with_integer_null(text: str) -> str:
    """Each of musl's headers makes NULL a `nullptr`. To Huawei's compiler it is a 0, which picks other overloads."""
    return _NULL.sub(lambda found: "__null" if found["use"] else found[0], text) if "NULL" in text else text


def with_plain_strings(text: str) -> str:
    """Huawei's compiler puts a string in the memory that its pointer names. To clang, strings are in none of them."""
    if not re.search(r'char\b[^;"=]*=\s*"', text):
        return text
    return _STRING_POINTER.sub(lambda found: " " * len(found[0]) if found["space"] else found[0], text)


def with_static_ub_variables(text: str) -> str:
    def respelt(found: re.Match[str]) -> str:
        is_automatic = found["variable"] and not re.search("extern|static|typedef", found["before"])
        return f"static {found[0]}" if is_automatic else found[0]

    return _IN_THE_UB.sub(respelt, text) if _ANY_UB_VARIABLE.search(text) else text


def for_clang(text: str, *, keeps_launches: bool = False) -> str:
    """Every line stays where it is. A launch becomes a plain call, which still instantiates its kernel."""

    def respelt(found: re.Match[str]) -> str:
        if found["launch"] and not keeps_launches:
            return re.sub(r"\\\n|(.)", lambda each: " " if each[1] else each[0], found[0])
        if found["qualifier"]:
            return found["lambda"] or "".join(f' __npurig_mark("{each}")' for each in re.findall(r"\w+", found[0]))
        return found[0]

    return _FOREIGN.sub(respelt, text) if "<<<" in text or re.search(_BRACKETED, text) else text
