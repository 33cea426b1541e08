"""Which of an `ASCENDC_TPL_SEL`'s selections admit an instance of a kernel."""

from __future__ import annotations

import re
from collections.abc import Sequence

_CHOICE = re.compile(r"\bASCENDC_TPL_(UINT|BOOL|DTYPE|DATATYPE|FORMAT|SHARED_KERNEL_TYPE)_SEL\s*\(")
_KERNEL_TYPES = {0: "AIV_ONLY", 1: "AIC_ONLY", 4: "MIX_AIV_1_0", 5: "MIX_AIC_1_0", 6: "MIX_AIC_1_1", 7: "MIX_AIC_1_2"}
"""As a template argument numbers them."""


def number(text: str) -> int | None:
    found = re.fullmatch(r"(?i)[(\s]*(0x[0-9a-f]+|[1-9][0-9]*|0)[ul]*[)\s]*", text)
    return int(found[1], 0) if found else {"false": 0, "true": 1}.get(text.strip("() "))


def for_instance(selections: Sequence[str], arguments: Sequence[int | None]) -> list[str]:
    """Those that may admit these template arguments, or all if none does. An argument is None if it is no number."""
    return [found for each in selections if (found := _admitted(each, arguments)) is not None] or list(selections)


def _admitted(selection: str, arguments: Sequence[int | None]) -> str | None:
    """A selection has one choice for each template parameter, in their order. A shared type is narrowed to one."""
    parts = _CHOICE.split(selection)
    kinds, lists = parts[1::2], parts[2::2]
    if len(kinds) != len(arguments):
        return selection
    shared = None
    for kind, text, argument in zip(kinds, lists, arguments, strict=True):
        words = [each.strip() for each in _inside_brackets(text).split(",")][1:]
        if argument is None:
            continue
        if kind == "SHARED_KERNEL_TYPE" and argument in _KERNEL_TYPES:
            shared = f"ASCENDC_TPL_{_KERNEL_TYPES[argument]}"
            if shared not in words:
                return None
        elif not _may_list(words, argument, has_form=kind == "UINT"):
            return None
    return shared or selection


def _inside_brackets(text: str) -> str:
    depth = 1
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if not depth:
            return text[:index]
    return text


def _may_list(words: list[str], argument: int, *, has_form: bool) -> bool:
    """An integer's values are a list, or a count of ranges and their bounds, which a list may follow."""
    is_list = not has_form or words[:1] in (["ASCENDC_TPL_UI_LIST"], ["1"])
    values = [value for each in words[has_form:] if (value := number(each)) is not None]
    if not values or len(values) < len(words[has_form:]):
        return True
    if is_list:
        return argument in values
    bounds, listed = values[1 : 1 + 2 * values[0]], values[1 + 2 * values[0] :]
    return argument in listed or any(
        low <= argument <= high for low, high in zip(bounds[::2], bounds[1::2], strict=False)
    )
