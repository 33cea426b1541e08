"""The values in a case file's cells. They are written as in Python, and are read without being run."""

from __future__ import annotations

import ast
import math
import re
import warnings
from typing import Any

_NAMES = {"nan": math.nan, "inf": math.inf, "none": None, "true": True, "false": False}
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+(?:[eE][-+]?\d+)?")


def literal(text: str) -> Any:
    """Raises `ValueError` for anything but numbers, strings, and tuples, lists and dictionaries of them."""
    if _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _value(ast.parse(text, mode="eval").body)
    except SyntaxError as error:
        raise ValueError(error.msg) from None
    except (RecursionError, MemoryError):
        raise ValueError("it is nested too deeply") from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name.lower() in _NAMES:
            return _NAMES[name.lower()]
        case ast.Tuple(members):
            return tuple(map(_value, members))
        case ast.List(members):
            return list(map(_value, members))
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand) if isinstance(size := _value(operand), int | float):
            return -size if isinstance(sign, ast.USub) else size
        case ast.Call(ast.Name("float"), [ast.Constant(str() as number)], []):
            return float(number)
    raise ValueError("a cell is never run, so it may hold only numbers, quoted text, tuples, lists and dictionaries")
