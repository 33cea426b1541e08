"""Python for integer arithmetic.

The IR's integers have no sign, and Python's have no width. So each expression carries the range of its value, which
equals the IR's modulo the width. It is wrapped only where its use needs that, and the range does not already show it.
"""

from __future__ import annotations

from typing import NamedTuple

_WIDEST = 1 << 200


class Integer(NamedTuple):
    text: str
    low: int
    high: int

    @property
    def constant(self) -> int | None:
        return self.low if self.text == f"({self.low})" else None


def literal(value: int) -> Integer:
    return Integer(f"({value})", value, value)


def of_width(text: str, bits: int) -> Integer:
    """One that is kept as variables and arguments are: without a sign."""
    return Integer(text, 0, (1 << bits) - 1)


def unsigned(value: Integer, bits: int) -> Integer:
    mask = (1 << bits) - 1
    if value.constant is not None:
        return literal(value.low & mask)
    return value if value.low >= 0 and value.high <= mask else Integer(f"({value.text} & {mask})", 0, mask)


def signed(value: Integer, bits: int) -> Integer:
    half = 1 << bits - 1
    if value.constant is not None:
        return literal((value.low + half & 2 * half - 1) - half)
    if -half <= value.low and value.high < half:
        return value
    return Integer(f"(({value.text} + {half} & {2 * half - 1}) - {half})", -half, half - 1)


def add(left: Integer, right: Integer) -> Integer:
    if left.constant is not None and right.constant is not None:
        return literal(left.low + right.low)
    if 0 in (left.constant, right.constant):
        return right if left.constant == 0 else left
    return Integer(f"({left.text} + {right.text})", left.low + right.low, left.high + right.high)


def subtract(left: Integer, right: Integer) -> Integer:
    return Integer(f"({left.text} - {right.text})", left.low - right.high, left.high - right.low)


def multiply(left: Integer, right: Integer) -> Integer:
    if left.constant is not None and right.constant is not None:
        return literal(left.low * right.low)
    if right.constant == 1:
        return left
    corners = [a * b for a in left[1:] for b in right[1:]]
    return Integer(f"({left.text} * {right.text})", min(corners), max(corners))


def binary(opcode: str, left: Integer, right: Integer, bits: int) -> tuple[Integer, bool]:
    """The result, and whether computing it may raise."""
    if opcode in ("add", "sub", "mul"):
        made = {"add": add, "sub": subtract, "mul": multiply}[opcode](left, right)
        return unsigned(made, bits) if max(made.high, -made.low) > _WIDEST else made, False
    if opcode in ("and", "or", "xor"):
        left, right = unsigned(left, bits), unsigned(right, bits)
        high = min(left.high, right.high) if opcode == "and" else (1 << max(left.high, right.high).bit_length()) - 1
        return Integer(
            f"({left.text} {dict(zip(('and', 'or', 'xor'), '&|^', strict=True))[opcode]} {right.text})", 0, high
        ), False
    if opcode in ("shl", "lshr", "ashr"):
        return _shifted(opcode, left, right, bits)
    return _divided(opcode, left, right, bits)


def _shifted(opcode: str, value: Integer, count: Integer, bits: int) -> tuple[Integer, bool]:
    checks = not 0 <= count.low <= count.high < bits
    by = f"shift_count({count.text}, {bits})" if checks else count.text
    if opcode == "shl":
        return of_width(f"({value.text} << {by} & {(1 << bits) - 1})", bits), checks
    value = unsigned(value, bits) if opcode == "lshr" else signed(value, bits)
    return Integer(f"({value.text} >> {by})", min(value.low, 0), max(value.high, 0)), checks


def _divided(opcode: str, left: Integer, right: Integer, bits: int) -> tuple[Integer, bool]:
    view = signed if opcode[0] == "s" else unsigned
    left, right, divides = view(left, bits), view(right, bits), opcode.endswith("div")
    if left.low < 0 or right.low < 0:
        reach = max(-left.low, left.high)
        return Integer(f"{'quotient' if divides else 'remainder'}({left.text}, {right.text})", -reach, reach), True
    checks = right.low == 0
    by = f"divisor({right.text})" if checks else right.text
    return Integer(f"({left.text} {'//' if divides else '%'} {by})", 0, left.high), checks


def compared(predicate: str, left: Integer, right: Integer, bits: int) -> Integer:
    view = signed if predicate[0] == "s" else unsigned
    operator = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}[predicate[-2:]]
    return Integer(f"({view(left, bits).text} {operator} {view(right, bits).text})", 0, 1)
