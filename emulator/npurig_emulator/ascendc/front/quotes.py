"""Telling code from the string and character literals in it, for the steps that work on text."""

from __future__ import annotations

import re

LITERAL = (
    r'(?P<literal>\b(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\((?P<raw>[\s\S]*?)\)(?P=fence)"'
    r"""|"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\.|[^'\\\n])')"""
)
_ESCAPED = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def in_code(pattern: str) -> re.Pattern[str]:
    """Matches each literal whole, as the group `literal`, so that `pattern` is found only outside them."""
    return re.compile(f"{pattern}|{LITERAL}")


def replace(pattern: re.Pattern[str], template: str, text: str) -> str:
    """`pattern` is one that `in_code` made."""
    return pattern.sub(lambda match: match["literal"] or match.expand(template), text)


def without_literals(text: str) -> str:
    return re.sub(LITERAL, "0", text)


def ordinary(match: re.Match[str]) -> str:
    """A literal as pcpp can read it: not raw, so with none of its line breaks, and with nothing like a trigraph."""
    spelt = match["literal"]
    if match["raw"] is not None:
        spelt = f'{spelt.partition("R")[0]}"{match["raw"].translate(_ESCAPED)}"'
    return re.sub(r"(?<=\?)\?", r"\\?", spelt)
