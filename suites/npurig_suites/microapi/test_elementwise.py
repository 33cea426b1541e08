"""Each operation alone, within the error that Huawei documents for it."""

import numpy as np
import pytest

import npurig
from npurig.microapi import Graph, generate

pytestmark = pytest.mark.npu_needs("register-api")

LENGTH = 777
FLOATS = ["float16", "float32"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]

# Operation: reference, rule, and the range of the operands' magnitudes and whether they may be negative.
UNARY = {
    "abs": (np.abs, "exact", (0.01, 100, True)),
    "neg": (np.negative, "exact", (0.01, 100, True)),
    "relu": (lambda x: np.where(x > 0, x, 0.0), "exact", (0.01, 100, True)),
    "exp": (np.exp, "ulp:1", (0.01, 9, True)),
    "ln": (np.log, "ulp:1", (0.01, 1000, False)),
    "sqrt": (np.sqrt, "ulp:1", (0.01, 1000, False)),
}
BINARY = {
    "add": (np.add, "exact"),
    "sub": (np.subtract, "exact"),
    "mul": (np.multiply, "exact"),
    "div": (np.divide, "ulp:1"),
    "max": (np.maximum, "exact"),
    "min": (np.minimum, "exact"),
}
ON_INTEGERS = {
    **{name: BINARY[name][0] for name in ("add", "sub", "mul", "max", "min")},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
}


def sample(rng, dtype, low=0.1, high=100, signed=True):
    signs = rng.choice([-1, 1], LENGTH) if signed else 1
    return (rng.uniform(low, high, LENGTH) * signs).astype(dtype)


def apply(device, op, *operands, rule="exact"):
    """An array becomes an input, a numpy scalar a launch argument, and a Python number a constant."""
    graph, values = Graph(op), []
    for index, operand in enumerate(operands):
        declare = graph.input if isinstance(operand, np.ndarray) else graph.scalar
        values.append(declare(f"x{index}", operand.dtype) if hasattr(operand, "dtype") else operand)
    graph.output(graph.call(op, *values))
    arrays = [each for each in operands if isinstance(each, np.ndarray)]
    scalars = [each for each in operands if isinstance(each, np.generic)]
    return generate(graph).run(device, *arrays, *scalars, rule=rule)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", UNARY)
def test_unary(device, rng, op, dtype):
    reference, rule, domain = UNARY[op]
    x = sample(rng, dtype, *domain)
    npurig.assert_close(apply(device, op, x, rule=rule), reference(x.astype(np.float64)).astype(dtype), rule=rule)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("form", ["tensor", "scalar", "constant", "scalar first"])
@pytest.mark.parametrize("op", BINARY)
def test_binary(device, rng, op, form, dtype):
    reference, rule = BINARY[op]
    x, y = sample(rng, dtype), sample(rng, dtype)
    operands = {"tensor": (x, y), "scalar": (x, y[0]), "constant": (x, float(y[0])), "scalar first": (y[0], x)}[form]
    expected = reference(*(np.asarray(each, np.float64) for each in operands)).astype(dtype)
    npurig.assert_close(apply(device, op, *operands, rule=rule), expected, rule=rule)


@pytest.mark.parametrize("dtype", FLOATS)
def test_leaky_relu_keeps_the_digits_of_a_small_slope(device, rng, dtype):
    x, slope = sample(rng, dtype, low=1), float(np.dtype(dtype).type(1.234567e-4))
    wide = x.astype(np.float64)
    expected = np.where(wide > 0, wide, wide * slope).astype(dtype)
    npurig.assert_close(apply(device, "leaky_relu", x, slope), expected, rule="exact")


@pytest.mark.parametrize(
    ("op", "dtype"), [(op, dtype) for op in ON_INTEGERS for dtype in INTEGERS if op != "mul" or "8" not in dtype]
)
def test_integers_wrap(device, rng, op, dtype):
    limits = np.iinfo(dtype)
    operands = rng.integers(limits.min, limits.max, (1 if op == "not" else 2, LENGTH), endpoint=True)
    expected = ON_INTEGERS[op](*operands).astype(dtype)
    npurig.assert_close(apply(device, op, *operands.astype(dtype)), expected, rule="exact")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["add", "sub", "mul"])
def test_overflow_infinities_and_nan_follow_ieee(device, op, dtype):
    largest = np.finfo(dtype).max
    special = np.array([0.0, 1.0, -1.0, largest, -largest, np.inf, -np.inf, np.nan], dtype)
    x, y = (np.ascontiguousarray(grid) for grid in np.meshgrid(special, special))
    with np.errstate(all="ignore"):
        expected = BINARY[op][0](x.astype(np.float64), y.astype(np.float64)).astype(dtype)
    # Not `exact`: which NaN comes out is the chip's choice.
    npurig.assert_close(apply(device, op, x, y, rule="ulp:0"), expected, rule="ulp:0")
