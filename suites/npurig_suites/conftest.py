"""A deeper run repeats each random case with fresh numbers, unless the case takes `npu_depth` and scales itself.

The repeats share the case's fixtures, so a case that takes `rng` builds whatever it changes itself.
A failed `==` of long values is explained by their first difference.
"""

import inspect
import reprlib
from collections.abc import Mapping, Sequence, Set
from itertools import zip_longest

import pytest

_LONGEST_REPR_TO_DIFF = 400


@pytest.fixture(autouse=True)
def _knows_its_depth(npu_depth):
    """Puts `npu_depth` among the `funcargs` of every case."""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    if "rng" not in arguments or "npu_depth" in arguments:
        return None
    for _ in range(pyfuncitem.funcargs["npu_depth"]):
        pyfuncitem.obj(**arguments)
        if "device" in arguments and arguments["device"].closed:  # to look at its outcome
            break
    return True


class _TooLongError(Exception):
    """Only an exception stops pytest's own diff, which takes minutes for a few thousand items."""


@pytest.hookimpl(specname="pytest_assertrepr_compare", tryfirst=True)
def pytest_stop_a_long_diff(op, left, right):
    if op == "==" and _are_containers(left, right) and max(len(repr(left)), len(repr(right))) > _LONGEST_REPR_TO_DIFF:
        raise _TooLongError


@pytest.hookimpl(specname="pytest_assertrepr_compare", wrapper=True)
def pytest_explain_a_long_diff(left, right):
    try:
        return (yield)
    except _TooLongError:
        summary = f"{reprlib.repr(left):.60} == {reprlib.repr(right):.60}"
        return [[summary] if left == right else [summary, f"First difference at {_first_difference(left, right)}"]]


def _are_containers(*sides):
    return all(isinstance(side, Sequence | Mapping | Set) for side in sides)


def _first_difference(left, right, path=""):
    if type(left) is type(right) and isinstance(left, str | bytes):
        start = next(index for index, (one, other) in enumerate(zip_longest(left, right)) if one != other)
        return f"{path}[{start}:]: {left[start : start + 60]!r} != {right[start : start + 60]!r}"
    if _are_containers(left, right):
        one, other = _by_key(left), _by_key(right)
        for key in one | other:
            if key not in one or key not in other:
                return f"{path}[{key!r}]: only the {'left' if key in one else 'right'} has it"
            if one[key] is not other[key] and one[key] != other[key]:
                return _first_difference(one[key], other[key], f"{path}[{key!r}]")
    return f"{path or 'the top'}: {left!r:.60} != {right!r:.60}"


def _by_key(container):
    if isinstance(container, Sequence):
        return dict(enumerate(container))
    return dict(container) if isinstance(container, Mapping) else dict.fromkeys(container)
