"""The high-level mathematical functions, activations and reductions, and the mistakes that are particular to them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import npurig
from npurig_suites.kernel_loading.checks import finding
from npurig_suites.queue_kernels import branches, load

ROOM, COUNT = 1024, 123
SOURCE = """
extern "C" __global__ __vector__ void calls(__gm__ T* first, __gm__ T* second, __gm__ T* result, uint32_t which)
{
    TPipe pipe;
    TBuf<TPosition::VECCALC> x, y, z, spare;
    pipe.InitBuffer(x, 4096);
    pipe.InitBuffer(y, 4096);
    pipe.InitBuffer(z, 4096);
    pipe.InitBuffer(spare, 8192);
    GlobalTensor<T> aGm, bGm, cGm;
    aGm.SetGlobalBuffer(first);
    bGm.SetGlobalBuffer(second);
    cGm.SetGlobalBuffer(result);
    auto a = x.Get<T>(), b = y.Get<T>(), c = z.Get<T>();
    auto tmp = spare.Get<uint8_t>();
    DataCopy(a, aGm, 1024);
    DataCopy(b, bGm, 1024);
    DataCopy(c, cGm, 1024);
    PipeBarrier<PIPE_ALL>();
%s
    PipeBarrier<PIPE_ALL>();
    DataCopy(cGm, c, 1024);
}
"""
C_TYPES = {"float32": "float", "float16": "half"}
# Huawei's tolerances, with no element excused.
RULES = {"float32": f"rtol={2**-10},atol={2**-16}", "float16": f"rtol={2**-9},atol={2**-9}"}


class Call(NamedTuple):
    """`body` reads the tensors a and b, and changes c. `reference` gives the start of c, whose rest must stay."""

    body: str
    reference: Callable
    low: float = -6
    high: float = 6
    exact: bool = False


def check(device, rng, table, name, dtype="float32", trials=1):
    if device.chip.family == "310B":
        pytest.skip("the 310B has almost no high-level calls")
    call = table[name]
    source = SOURCE % branches(each.body for each in table.values())
    kernel = load(device, source, T=C_TYPES[dtype]).function("calls")
    for _ in range(trials):
        a, b, c = rng.uniform(call.low, call.high, (3, ROOM)).astype(dtype)
        if call.exact:  # quarters, which have ties and add up exactly
            a, b, c = (np.rint(4 * each) / 4 + 0 for each in (a, b, c))
        start = np.ravel(call.reference(a.astype(np.float64), b.astype(np.float64)))
        result = kernel.run(a, b, npurig.InOut(c), np.uint32(list(table).index(name)))
        npurig.assert_close(result[: start.size], start, rule="rtol=0,atol=0" if call.exact else RULES[dtype])
        npurig.assert_close(result[start.size :], c[start.size :])


def one(body, function, *limits, **options):
    """`body` may be only a name."""
    body = body if "(" in body else f"{body}(c, a, {COUNT});"
    return Call(body, lambda a, b: [float(function(x)) for x in a[:COUNT].tolist()], *limits, **options)


def two(body, function, *limits, **options):
    body = body if "(" in body else f"{body}(c, a, b, {COUNT});"
    return Call(body, lambda a, b: [*map(function, a[:COUNT].tolist(), b[:COUNT].tolist())], *limits, **options)


def erf(x):
    points, weights = np.polynomial.legendre.leggauss(40)
    return x / math.sqrt(math.pi) * weights @ np.exp(-((x * (points + 1) / 2) ** 2))


def logistic(x):
    return (1 + math.tanh(x / 2)) / 2


def gelu(x):
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


FUNCTIONS = {
    "Sin": one("Sin", math.sin, -1000, 1000),
    "Cos": one("Cos(c, a, tmp, 123);", math.cos, -1000, 1000),
    "Tan": one("Tan", math.tan, -1.5, 1.5),
    "Asin": one("Asin", math.asin, -1, 1),
    "Acos": one("Acos", math.acos, -1, 1),
    "Atan": one("Atan", math.atan),
    "Sinh": one("Sinh", math.sinh),
    "Cosh": one("Cosh", math.cosh),
    "Tanh-of-the-whole-tensor": one("a.SetSize(123); Tanh(c, a);", math.tanh),
    "Tanh-in-place": one("Tanh(a, a, 123); Maxs(c, a, T(-2), 123);", math.tanh),
    "Asinh": one("Asinh", math.asinh),
    "Acosh": one("Acosh", math.acosh, 1.1, 99),
    "Atanh": one("Atanh", math.atanh, 0.01, 0.98),
    "Erf": one("Erf", erf, -4, 4),
    "Erfc": one("Erfc", lambda x: 1 - erf(x), -4, 4),
    "Lgamma": one("Lgamma", lambda x: math.log(math.gamma(x)), 0.1, 20),
    "Digamma": one("Digamma", lambda x: math.log(math.gamma(x + 1e-5) / math.gamma(x - 1e-5)) / 2e-5, 0.1, 20),
    "Log": one("Log", math.log, 0.01, 99),
    "Log2": one("Log2", math.log2, 0.01, 99),
    "Log10": one("Log10", math.log10, 0.01, 99),
    "Power": two("Power", math.pow, 0.1, 3),
    "Power-of-a-scalar": one("Power(c, T(2), a, 123);", lambda x: 2**x),
    "Power-by-a-scalar": one("Power(c, a, T(3), 123);", lambda x: x * x * x),
    "Sign": one("Sign", lambda x: (x > 0) - (x < 0), -1, 1, exact=True),
    "Round": one("Round", round, exact=True),
    "Floor": one("Floor", math.floor, exact=True),
    "Ceil": one("Ceil", math.ceil, exact=True),
    "Trunc": one("Trunc", int, exact=True),
    "Frac": one("Frac", lambda x: math.modf(x)[0], exact=True),
    "Fmod": one("Duplicate(b, T(-2), 123); Fmod(c, a, b, 123);", lambda x: math.fmod(x, 2), exact=True),
    "ClampMax": one("ClampMax(c, a, T(1.5f), 123);", lambda x: min(x, 1.5), exact=True),
    "ClampMin": one("ClampMin(c, a, tmp, T(1.5f), 123);", lambda x: max(x, 1.5), exact=True),
    "Sigmoid": one("Sigmoid", logistic),
    "Silu": one("Silu", lambda x: x * logistic(x)),
    "Swish": one("Swish(c, a, 123, T(1.5f));", lambda x: x * logistic(1.5 * x)),
    "Gelu": one("Gelu", gelu),
    "FasterGelu": one("FasterGelu", lambda x: x * logistic(1.702 * x)),
    "GeGLU": two("GeGLU", lambda x, gate: x * gelu(gate)),
    "SwiGLU": two("SwiGLU(c, a, b, 1.5f, 123);", lambda x, gate: x * gate * logistic(1.5 * gate)),
    "ReGlu": two("ReGlu", lambda x, gate: x * max(gate, 0), exact=True),
}


def rows(a, count, length, pitch):
    return a[: count * pitch].reshape(count, pitch)[:, :length]


def by_pattern(name, pattern, function, *limits, **options):
    body = f"uint32_t shape[] = {{5, 72}}; Reduce{name}<float, Pattern::Reduce::{pattern}>(c, a, shape, true);"
    return Call(body, lambda a, b: function(rows(a, 5, 72, 72), axis=pattern.index("R")), *limits, **options)


DOWNWARDS = "static constexpr CumSumConfig config = {false, false, true}; auto last = c[96];"
SUMS = {
    "Sum": Call("Sum(c, a, SumParams{3, 136, 131});", lambda a, b: rows(a, 3, 131, 136).sum(1), exact=True),
    "Mean": Call("Mean(c, a, tmp, MeanParams{3, 24, 19});", lambda a, b: rows(a, 3, 19, 24).mean(1)),
    "CumSum-along-rows": Call(
        "CumSum(c, b, a, CumSumInfo{4, 24});", lambda a, b: rows(a, 4, 24, 24) @ np.tri(24).T, exact=True
    ),
    "CumSum-down-columns": Call(
        f"{DOWNWARDS} CumSum<float, config>(c, last, a, CumSumInfo{{4, 24}});",
        lambda a, b: np.tri(5, 4) @ rows(a, 4, 24, 24),
        exact=True,
    ),
    "Arange": Call("Arange(c, -3.0f, 0.25f, 200);", lambda a, b: [each / 4 - 3 for each in range(200)], exact=True),
}
SINCE_THE_910B = {
    "Exp-by-its-series": one("Exp<T, 10>(c, a, 123);", math.exp),
    "ReduceSum-AR": by_pattern("Sum", "AR", np.sum, exact=True),
    "ReduceMean-RA": by_pattern("Mean", "RA", np.mean),
    "ReduceProd-RA": by_pattern("Prod", "RA", np.prod),
    "ReduceMax-RA": by_pattern("Max", "RA", np.max, exact=True),
    "ReduceMin-AR": by_pattern("Min", "AR", np.min, exact=True),
}
POSITIVE = "auto keep = spare.Get<bool>(); Maxs(b, b, 0.0f, 123);"
ON_THE_950 = {
    "Hypot": two("Hypot", lambda x, y: math.sqrt(x * x + y * y)),
    "Rint": one("Rint", round, exact=True),
    "Fma": two("Fma(c, a, b, a, 123);", lambda x, y: x * y + x, exact=True),
    "Clamp": two("Clamp(c, a, b, 2.0f, 123);", lambda x, least: min(max(x, least), 2), exact=True),
    "SinCos": one("SinCos(b, c, a, 123);", math.cos),
    "IsNan": one("Sqrt(a, a, 123); IsNan(c, a, 123);", lambda x: x < 0, exact=True),
    "LogicalNot-of-bools": one(
        "auto no = spare.Get<bool>(); Duplicate(no, false, 123); LogicalNot(no[128], no, 123);"
        " Where(c, a, b, no[128], 123);",
        lambda x: x,
        exact=True,
    ),
    "LogicalAnd-and-Where": two(
        f"{POSITIVE} LogicalAnd(keep, a, b, 123); Where(c, a, 7.0f, keep, 123);",
        lambda x, y: x if x and y > 0 else 7,
        exact=True,
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(device, rng, npu_depth, name):
    for dtype in C_TYPES:
        check(device, rng, FUNCTIONS, name, dtype, npu_depth)


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_or_a_sequence(device, rng, npu_depth, name):
    check(device, rng, SUMS, name, trials=npu_depth)


@pytest.mark.parametrize("name", SINCE_THE_910B)
def test_calls_that_came_with_the_910b(device, rng, npu_depth, name):
    check(device, rng, SINCE_THE_910B, name, trials=npu_depth)


@pytest.mark.npu_needs("950")
@pytest.mark.parametrize("name", ON_THE_950)
def test_calls_that_came_with_the_950(device, rng, npu_depth, name):
    check(device, rng, ON_THE_950, name, trials=npu_depth)


def test_a_call_leaves_every_lane_on_except_on_a_950(device, rng):
    body = "SetVectorMask<float>(5); Floor(b, b, 8); Abs<float, false>(c, a, MASK_PLACEHOLDER, 1, {1, 1, 8, 8});"
    lanes = 5 if device.chip.family == "950" else 64
    check(device, rng, {"mask": Call(f"{body} ResetMask();", lambda a, b: abs(a[:lanes]))}, "mask")


MISTAKES = {
    "too-little-scratch": ("Lgamma(c, a, spare.Get<uint8_t>(256), 123);", "ub-overflow", "scratch space"),
    "no-room-above-the-buffers": (
        "TBuf<> rest; pipe.InitBuffer(rest, GetUBSizeInBytes() - 20480 - 256); Lgamma(c, a, 123);",
        "ub-overflow",
        "last buffer",
    ),
    "keeps-data-in-the-scratch": ("Lgamma(c, a, y.Get<uint8_t>(), 123); Abs(c, b, 8);", "uninitialized", "as scratch"),
    "keeps-data-in-the-stack": (
        "LocalTensor<float> top; PopStackBuffer<float, TPosition::LCM>(top); Abs(top, a, 8); Lgamma(c, a, 123);"
        " Abs(c, top, 8);",
        "uninitialized",
        "as scratch",
    ),
    "scratch-over-the-source": ("Lgamma(c, a, x.Get<uint8_t>(), 123);", "overlap", "scratch"),
    "copies-in-over-the-scratch": ("Lgamma(c, a, tmp, 123); DataCopy(spare.Get<float>(), bGm, 8);", "missing-sync", ""),
    "nearly-in-place": ("Tanh(c, c[8], 123);", "overlap", "exactly in place"),
    "an-angle-out-of-range": ("Duplicate(a, 1e7f, 8); Sin(c, a, 8);", "uninitialized", "65504"),
    "rows-that-are-not-whole-blocks": ("Sum(c, a, SumParams{3, 19, 19});", "misaligned", "32 bytes"),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.npu_self_test
def test_a_mistake_is_found(device, rng, name):
    table = {each: Call(body, lambda a, b: []) for each, (body, *_) in MISTAKES.items()}
    with finding(*MISTAKES[name][1:]):
        check(device, rng, table, name)


@pytest.mark.npu_self_test
def test_a_reused_source_is_lost(device, rng):
    body = "uint32_t shape[] = {8, 64}; ReduceSum<float, Pattern::Reduce::RA, true>(c, a, shape, true); Abs(c, a, 8);"
    with finding("uninitialized", "as scratch"):
        check(device, rng, {"reuse": Call(body, lambda a, b: [])}, "reuse")


@pytest.mark.npu_self_test
def test_silu_works_in_place_only_on_a_950(device, rng):
    table = {"silu": one("Abs(c, a, 123); Silu(c, c, 123);", lambda x: abs(x) * logistic(abs(x)))}
    if device.chip.family == "950":
        check(device, rng, table, "silu")
        return
    with finding("overlap", "not in place"):
        check(device, rng, table, "silu")
