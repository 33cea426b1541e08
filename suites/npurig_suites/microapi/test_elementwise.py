"""Each operation by dtype, on special values and at lengths around a block and a register, within Huawei's bounds.

Compiling costs far more than launching, so the operations of one dtype share a kernel, with an output each.
"""

from functools import partial

import numpy as np
import pytest

from npurig.microapi import Graph, generate
from npurig_suites.microapi.data import (
    as_tuple,
    beside_whole_numbers,
    between,
    check_all,
    edge_lengths,
    operands,
    sample,
    special_values,
)
from npurig_suites.microapi.reference import (
    APPROXIMATE,
    BINARY,
    COMPARISONS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    PLAIN_FLOATS,
    ROUNDINGS,
    UNARY,
    expect,
    rule_of,
)

pytestmark = pytest.mark.npu_needs("register-api")

LENGTH = 300


@pytest.fixture
def check_calls(device, rng, npu_depth):
    return partial(_check_calls, device, partial(edge_lengths, rng, npu_depth))


def _check_calls(device, lengths, calls, **named):
    """Each call is an operation and its arguments: names of the arrays and scalars in `named`, or numpy constants."""
    graph = Graph(calls[0][0])
    arrays = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
    scalars = [value for name, value in named.items() if name not in arrays]
    for name, value in named.items():
        (graph.input if name in arrays else graph.scalar)(name, value.dtype)
    for call in calls:
        graph.output(graph.call(*call))
    wanted = [expect(op, *(named[it] if isinstance(it, str) else it for it in rest)) for op, *rest in calls]
    rules = [rule_of(call[0], result.dtype) for call, result in zip(calls, wanted, strict=True)]

    with generate(graph).loaded(device) as run:
        for length in (len(named["x"]), *lengths(named["x"].dtype)):
            results = as_tuple(run(*(array[:length] for array in arrays.values()), *scalars, rule=rules))
            labels = [f"{call} on {length} elements" for call in calls]
            check_all(zip(results, [each[:length] for each in wanted], rules, labels, strict=True))


@pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])
def test_unary(check_calls, rng, npu_depth, dtype):
    calls = [(op, "x") for op in UNARY if dtype in UNARY[op]]
    check_calls(calls, x=operands(rng, dtype, 1, LENGTH * npu_depth)[0])


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_beside_halves_and_whole_numbers(check_calls, dtype):
    check_calls([(op, "x") for op in ROUNDINGS], x=beside_whole_numbers(dtype))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_binary(check_calls, rng, npu_depth, dtype):
    x, y = operands(rng, dtype, 2, LENGTH * npu_depth)
    ops = [op for op in BINARY if dtype in BINARY[op]]
    calls = [(op, "x", "divisor" if op == "div" else "y") for op in ops]
    calls += [(op, "x", "s") for op in ops if op in ("add", "mul", "max", "min")] + [("sub", y[1], "x")]
    divisor = y.copy()
    if dtype in INTEGERS:  # no quotient is documented for 0, nor for the lowest value over -1
        divisor[(y == 0) | ((x == np.iinfo(dtype).min) & (y.astype(float) == -1))] = 3
    check_calls(calls, x=x, y=y, divisor=divisor, s=y[0])


def test_logic(check_calls, rng, npu_depth):
    x, y, c = operands(rng, "bool", 3, LENGTH * npu_depth)
    check_calls([*((op, "x", "y") for op in ("and", "or", "xor")), ("where", "c", "x", "y")], x=x, y=y, c=c)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_compare_and_select(check_calls, rng, npu_depth, dtype):
    x, y = operands(rng, dtype, 2, LENGTH * npu_depth)
    calls = [(op, "x", "y") for op in COMPARISONS]
    calls += [(str(op), "x", "s") for op in rng.permutation(list(COMPARISONS))[: 2 * npu_depth]]
    calls += [("where", "c", "x", "y"), ("where", "y", "x", special_values(dtype)[-1])]
    check_calls(calls, x=x, y=y, c=sample(rng, "bool", len(x)), s=x[0])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shifts(check_calls, rng, npu_depth, dtype):
    (x,), bits = operands(rng, dtype, 1, LENGTH * npu_depth), np.iinfo(dtype).bits
    counts = rng.integers(0, bits + 2, len(x)).astype(dtype.removeprefix("u"))
    calls = [("shift_right", "x", "y"), ("shift_right", "x", np.int16(bits - 1))]
    if bits in (8, 32):
        calls.append(("shift_right", "x", np.int16(bits)))
    calls += [("shift_left", "small", "by"), ("shift_left", "small", "s")]
    # Huawei's pages disagree on whether a left shift keeps the sign bit, so no signed value overflows here.
    small, by = (x, counts) if dtype[0] == "u" else (x >> (bits // 2), counts % (bits // 2))
    check_calls(calls, x=x, y=counts, small=small, by=by, s=np.int16(3))


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_leaky_relu_keeps_the_digits_of_a_small_slope(check_calls, rng, npu_depth, dtype):
    (x,), number = operands(rng, dtype, 1, LENGTH * npu_depth), np.dtype(dtype).type
    calls = [("leaky_relu", "x", number(1.234567e-4)), ("leaky_relu", "x", "s")]
    check_calls(calls, x=x, s=number(-0.3))


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_as_constants(check_calls, rng, npu_depth, dtype):
    calls = [("add", "x", constant) for constant in special_values(dtype)[[1, 5, 6, 7, 13]]]
    check_calls(calls, x=operands(rng, dtype, 1, LENGTH * npu_depth)[0])


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_large_integers_as_constants(check_calls, rng, npu_depth, dtype):
    limits, number = np.iinfo(dtype), np.dtype(dtype).type
    calls = [("xor", "x", number(constant)) for constant in (limits.min, limits.max, limits.max // 3)]
    check_calls(calls, x=operands(rng, dtype, 1, LENGTH * npu_depth)[0])


def test_approximations_across_float16(check_calls, rng, npu_depth):
    """An eighth of all values, or all of them in a deeper run."""
    x = rng.permutation(2**16)[: 2**13 * npu_depth].astype(np.uint16).view(np.float16)
    check_calls([(op, "x") for op in APPROXIMATE], x=x)


def test_approximations_across_float32(check_calls, rng, npu_depth):
    """`exp` from where it vanishes to where it overflows, and the others on numbers of every size."""
    x = between(rng, -104, 89, 2**13 * npu_depth).astype(np.float32)
    y = rng.integers(0, 0x7F800000, len(x), np.uint32).view(np.float32)
    check_calls([(op, "x" if op == "exp" else "y") for op in APPROXIMATE], x=x, y=y)
