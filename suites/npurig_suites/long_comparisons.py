"""Hooks that explain a failed `==` of long values by their first difference.

In CI, or with -v, pytest diffs the values whole, in cubic time: a few thousand items look like a hang.
"""

import reprlib
import textwrap
from collections.abc import Mapping, Sequence, Set

import pytest

_LONGEST_REPR_TO_DIFF = 400
_SHOWN = 60
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = _SHOWN


class _TooLongError(Exception):
    """pytest calls every implementation of this hook, whatever the first returns. Only an exception stops its own."""


@pytest.hookimpl(specname="pytest_assertrepr_compare", tryfirst=True)
def pytest_stop_a_long_diff(op, left, right):
    are_containers = all(isinstance(side, (Sequence, Mapping, Set)) for side in (left, right))
    if op == "==" and are_containers and max(len(repr(left)), len(repr(right))) > _LONGEST_REPR_TO_DIFF:
        raise _TooLongError


@pytest.hookimpl(specname="pytest_assertrepr_compare", wrapper=True)
def pytest_explain_a_long_diff(left, right):
    try:
        return (yield)
    except _TooLongError:
        summary = " == ".join(textwrap.shorten(_brief.repr(side), _SHOWN, placeholder=" ...") for side in (left, right))
        return [[summary] if left == right else [summary, f"First difference at {_first_difference(left, right)}"]]


def _first_difference(left, right, path=""):
    def both(*kinds):
        return isinstance(left, kinds) and isinstance(right, kinds)

    def differ(keys):
        return (key for key in keys if left[key] is not right[key] and left[key] != right[key])

    place = path or "the top"
    if both(Mapping) or both(Set):
        for side, one, other in (("left", left, right), ("right", right, left)):
            for key in one:
                if key not in other:
                    return f"{place}: only the {side} has {_brief.repr(key)}"
        for key in differ(left):
            return _first_difference(left[key], right[key], f"{path}[{key!r}]")
    elif both(Sequence):
        shorter = min(len(left), len(right))
        index = next(differ(range(shorter)), shorter)
        if both(str, bytes):
            return f"{path}[{index}:]: {left[index : index + _SHOWN]!r} != {right[index : index + _SHOWN]!r}"
        if index < shorter:
            return _first_difference(left[index], right[index], f"{path}[{index}]")
        if len(left) != len(right):
            side, longer = "left" if len(left) == shorter else "right", max(len(left), len(right))
            return f"{path}[{index}]: the {side} ends, with {shorter} items against {longer}"
        return f"{place}: a {type(left).__name__} != a {type(right).__name__}"
    return f"{place}: {_brief.repr(left)} != {_brief.repr(right)}"
