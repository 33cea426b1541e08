"""Every legal cast, in each rounding and saturation that it has."""

import ml_dtypes
import numpy as np
import pytest

from npurig.microapi import Graph, generate
from npurig_suites.microapi.data import (
    as_tuple,
    beside_whole_numbers,
    check,
    check_all,
    operands,
    sample,
    with_neighbours,
)
from npurig_suites.microapi.reference import CASTS, ROUNDINGS, expect, is_float

pytestmark = pytest.mark.npu_needs("register-api")


def largest(dtype):
    return float(ml_dtypes.finfo(dtype).max) if is_float(dtype) else np.iinfo(dtype).max


def precision(dtype):
    return ml_dtypes.finfo(dtype).nmant + 1 if is_float(dtype) else np.iinfo(dtype).bits - 1


def roundings(source, target):
    if not is_float(target):
        return list(ROUNDINGS) if is_float(source) else [None]
    if precision(source) <= precision(target) and (source, target) != ("bfloat16", "float16"):
        return [None]
    if "float8" in target:
        return ["rint"]
    return [*ROUNDINGS, "odd"] if (source, target) == ("float32", "float16") else [*ROUNDINGS]


def saturates(source, target):
    if is_float(source):
        return largest(source) > largest(target)
    return not is_float(target) and np.dtype(source).itemsize > np.dtype(target).itemsize


def hard_values(rng, source, target):
    """Ties, their neighbours, and values either side of the target's limits."""
    if is_float(target):
        ties = np.ldexp(2.0 ** precision(target) + np.arange(-4, 12), rng.integers(-precision(target), 3, (4, 1)))
        values = np.concatenate([ties.ravel(), np.arange(1, 8) * float(ml_dtypes.finfo(target).smallest_subnormal) / 2])
    else:
        values = np.concatenate([np.arange(20) / 4, float(largest(target)) + np.arange(-1, 3), [1.5 * largest(target)]])
    values = np.concatenate([values, -values] if source[0] != "u" else [values])
    values = values[np.abs(values) < min(largest(source), 2**70 if is_float(source) else 2**53)].astype(source)
    if not is_float(source) or values.itemsize == 1:  # every value of a one-byte type is tried anyway
        return values
    return np.concatenate([with_neighbours(values), *([] if is_float(target) else [beside_whole_numbers(source)])])


def choices(rng, depth, source, target):
    """The default rounding in both saturations, and each other one in either. A deeper run takes both."""
    default = "rint" if is_float(target) else "trunc"
    for mode in roundings(source, target):
        stated = {} if mode in (None, default) else {"round": mode}
        both = rng.permutation([False, True])[: depth if stated else 2] if saturates(source, target) else [False]
        for saturate in both:
            yield {"to": target} | stated | ({"saturate": True} if saturate else {})


def documented(x, to, round=None, saturate=False):
    """Huawei does not say whether rounding towards zero can overflow, and says both things of float16 to int16."""
    is_open = round in ("floor", "ceil", "trunc", "odd") if is_float(to) else (x.dtype.name, to) == ("float16", "int16")
    return ~(np.abs(x.astype(np.float64)) > largest(to)) if is_open and not saturate else np.ones(len(x), bool)


@pytest.mark.parametrize("source", CASTS)
def test_casts_from(device, rng, npu_depth, source):
    targets = CASTS[source].split()
    x = np.concatenate([*operands(rng, source, 1, 300 * npu_depth), *(hard_values(rng, source, to) for to in targets)])
    if np.dtype(source).itemsize == 1:
        x = np.concatenate([x, np.arange(256, dtype=np.uint8).view(source)])
    if source == "int64":  # beside a tie by less than float64 can hold
        ties = (2 * rng.integers(-(2**24), 2**24, 60) + 1) << 37
        x = np.concatenate([x, ties + rng.integers(-1, 2, len(ties))])
    casts = [choice for target in targets for choice in choices(rng, npu_depth, source, target)]
    graph = Graph("cast")
    graph.input("x", source)
    for cast in casts:
        graph.output(graph.call("cast", "x", **cast))
    checks = []
    for cast, result in zip(casts, as_tuple(generate(graph).run(device, x)), strict=True):
        known = documented(x, **cast)
        checks.append((result[known], expect("cast", x, **cast)[known], "exact", str(cast)))
    check_all(checks)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "uint64"])
def test_to_and_from_bool(device, rng, dtype):
    (x,) = operands(rng, dtype, 1, 300)
    flags, graph = sample(rng, "bool", len(x)), Graph("truth")
    graph.output(graph.call("cast", graph.input("x", dtype), to="bool"))
    graph.output(graph.call("cast", graph.input("flags", "bool"), to=dtype))
    truth, ones = generate(graph).run(device, x, flags)
    check(truth, x.astype(np.float64) != 0, "exact")
    check(ones, flags.astype(np.float32).astype(dtype), "exact")
