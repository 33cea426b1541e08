"""Numbers, characters and strings as they are written."""

from __future__ import annotations

import re
import sys

from tree_sitter import Node

from npurig_emulator.ascendc.front import operators
from npurig_emulator.ascendc.front.scope import Context
from npurig_emulator.ascendc.front.syntax import text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(u?l{0,2}|l{1,2}u)")
_FLOAT = re.compile(r"(0x[0-9a-f.]+p[-+]?\d+|(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?)(f?)")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(.))")
_ESCAPES = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def number(context: Context, node: Node) -> tree.Expr:
    value = unsigned_number(context, node)
    return operators.unary("-", value, context.place(node)) if text(node)[0] == "-" else value


def unsigned_number(context: Context, node: Node) -> tree.Expr:
    spelling, place = text(node).lower().replace("'", ""), context.place(node)
    digits = spelling.lstrip("+-")
    if match := _INTEGER.fullmatch(digits):
        value = _integer(match[1], match[2], place)
    elif match := _FLOAT.fullmatch(digits):
        value = tree.Const(types.DOUBLE, float.fromhex(match[1]) if "x" in digits else float(match[1]))
        value = operators.constant(operators.convert(value, types.FLOAT if match[2] else types.DOUBLE, place), place)
    else:
        raise place.refuse(f"the literal '{text(node)}'")
    return value


def _integer(digits: str, suffix: str, place: Place) -> tree.Const:
    value = int(digits[:80], 8 if digits[0] == "0" and digits.isdigit() else 0)
    signs = (False,) if "u" in suffix else (True, False) if digits[0] == "0" else (True,)
    for bits in (64,) if "l" in suffix else (32, 64):
        for signed in signs:
            if value <= types.integer(bits, signed).limits[1]:
                return tree.Const(types.integer(bits, signed), value)
    raise place.reject(f"{digits} is too large for any integer type")


def character(context: Context, node: Node) -> tree.Expr:
    spelled = _unescaped(text(node)[1:-1])
    if len(spelled) != 1 or not spelled.isascii():
        raise context.place(node).refuse(f"the literal {text(node)}")
    return tree.Const(types.integer(8, True), ord(spelled))


def string(context: Context, node: Node) -> tree.Expr:
    spelled = b""
    for piece in node.named_children if node.type == "concatenated_string" else [node]:
        if not (quoted := text(piece).removeprefix("u8")).startswith('"'):
            raise context.place(node).refuse(f"{text(piece)} as a string")
        spelled += _unescaped(quoted[1:-1])
    return tree.Const(types.STRING, spelled.partition(b"\0")[0].decode(errors="replace"))


def _unescaped(spelling: str) -> bytes:
    def meaning(escape: re.Match[bytes]) -> bytes:
        octal, hexadecimal, code_point, letter = escape.groups()
        if code_point:
            return chr(min(int(code_point[1:], 16), sys.maxunicode)).encode(errors="replace")
        if letter:
            return _ESCAPES.get(letter, escape[4])
        return bytes([int(octal, 8) % 256 if octal else int(hexadecimal, 16)])

    return _ESCAPE.sub(meaning, spelling.encode())
