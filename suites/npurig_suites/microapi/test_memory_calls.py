"""The memory-based vector calls, which are all that a 910B has."""

import numpy as np
import pytest

import npurig
from npurig_suites.microapi.by_hand import one_of
from npurig_suites.microapi.data import between
from npurig_suites.microapi.reference import pairwise
from npurig_suites.queue_kernels import lacked, load

SOURCE = """
extern "C" __global__ __vector__ void calls(__gm__ IN* x, __gm__ IN* y, __gm__ OUT* z, uint32_t n, uint32_t which)
{
    constexpr uint32_t TILE = 512;
    TPipe pipe;
    TQue<TPosition::VECIN, 1> xQueue, yQueue;
    TQue<TPosition::VECOUT, 1> zQueue;
    TBuf<TPosition::VECCALC> spare;
    pipe.InitBuffer(xQueue, 2, TILE * sizeof(IN));
    pipe.InitBuffer(yQueue, 2, TILE * sizeof(IN));
    pipe.InitBuffer(zQueue, 2, TILE * sizeof(OUT));
    pipe.InitBuffer(spare, TILE * 4);
    GlobalTensor<IN> xGm, yGm;
    GlobalTensor<OUT> zGm;
    xGm.SetGlobalBuffer(x);
    yGm.SetGlobalBuffer(y);
    zGm.SetGlobalBuffer(z);
    for (uint32_t at = GetBlockIdx() * TILE; at < n; at += GetBlockNum() * TILE) {
        int32_t count = n - at < TILE ? n - at : TILE;
        LocalTensor<IN> a = xQueue.AllocTensor<IN>(), b = yQueue.AllocTensor<IN>();
        DataCopy(a, xGm[at], TILE);
        DataCopy(b, yGm[at], TILE);
        xQueue.EnQue(a);
        yQueue.EnQue(b);
        a = xQueue.DeQue<IN>();
        b = yQueue.DeQue<IN>();
        LocalTensor<OUT> c = zQueue.AllocTensor<OUT>();
        Duplicate(c, OUT(0), TILE);
        %s
        zQueue.EnQue(c);
        xQueue.FreeTensor(a);
        yQueue.FreeTensor(b);
        c = zQueue.DeQue<OUT>();
        DataCopy(zGm[at], c, TILE);
        zQueue.FreeTensor(c);
    }
}
"""
C_TYPES = {"float16": "half", "float32": "float", "int16": "int16_t", "int32": "int32_t"}
TILE = 512

NUMBERS = {
    "Add(c, a, b, count);": (np.add, "exact"),
    "Sub(c, a, b, count);": (np.subtract, "exact"),
    "Mul(c, a, b, count);": (np.multiply, "exact"),
    "Max(c, a, b, count);": (np.maximum, "exact"),
    "Min(c, a, b, count);": (np.minimum, "exact"),
    "Adds(c, a, IN(3), count);": (lambda a, b: a + 3, "exact"),
    "Muls(c, a, IN(3), count);": (lambda a, b: a * 3, "exact"),
    "Maxs(c, a, IN(3), count);": (lambda a, b: np.maximum(a, 3), "exact"),
    "Duplicate(c, IN(7), count);": (lambda a, b: np.full_like(a, 7), "exact"),
}
FLOATS = {
    "Div(c, a, b, count);": (np.divide, "ulp:1"),
    "Exp(c, a, count);": (lambda a, b: np.exp(a), "ulp:1"),
    "Ln(c, b, count);": (lambda a, b: np.log(b), "ulp:1"),
    "Sqrt(c, b, count);": (lambda a, b: np.sqrt(b), "ulp:1"),
    "Abs(c, a, count);": (lambda a, b: np.abs(a), "exact"),
    "LeakyRelu(c, a, IN(0.25f), count);": (lambda a, b: np.where(a > 0, a, a / 4), "exact"),
    "LocalTensor<uint8_t> bits = spare.Get<uint8_t>(); Compare(bits, a, b, CMPMODE::GT, TILE);"
    " Select(c, bits, b, a, SELMODE::VSEL_TENSOR_TENSOR_MODE, count);": (np.minimum, "exact"),
}
ROUNDINGS = {
    "CAST_RINT": np.rint,
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_TRUNC": np.trunc,
    "CAST_ROUND": lambda values: np.sign(values) * np.floor(np.abs(values) + 0.5),
}


def run(device, bodies, body, x, y, out=None, rule="exact"):
    """Bodies share one kernel, so that it is compiled once. It copies whole tiles, since a 310P cannot copy less."""
    out, count = out or x.dtype.name, x.size
    bodies = [body] if lacked(device, body) else [each for each in bodies if not lacked(device, each)]
    x, y = (np.pad(each, (0, -count % TILE)) for each in (x, y))
    module = load(device, SOURCE % one_of(bodies), IN=C_TYPES[x.dtype.name], OUT=C_TYPES[out])
    which = np.uint32(list(bodies).index(body))
    result = module.run("calls", x, y, npurig.Out(x.size, out, rule=rule), np.uint32(count), which, blocks=2)
    assert not result[count:].any(), "the call wrote past its count"
    return result[:count]


def check(device, rng, table, body, dtype, length):
    reference, rule = table[body]
    # Not near 0, where a quotient is subnormal: a 950 flushes it, and for a 910B Huawei does not say.
    signs = 2 * rng.integers(0, 2, length) - 1
    x, y = (signs * between(rng, 1 / 64, 9, length)).astype(dtype), between(rng, 2, 9, length).astype(dtype)
    expected = reference(x.astype(np.float64), y.astype(np.float64))
    expected = (expected if x.dtype.kind == "f" else expected.astype(np.int64)).astype(dtype)
    npurig.assert_close(run(device, table, body, x, y, rule=rule), expected, rule=rule)


def call_name(body):
    return body.split(";")[-2].split("(")[0].strip()


@pytest.mark.parametrize("dtype", C_TYPES)
@pytest.mark.parametrize("body", NUMBERS, ids=call_name)
def test_arithmetic(device, rng, body, dtype):
    check(device, rng, NUMBERS, body, dtype, TILE + 123)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("body", FLOATS, ids=call_name)
def test_float_functions(device, rng, body, dtype):
    check(device, rng, FLOATS, body, dtype, TILE + 123)


@pytest.mark.npu_needs("950")
def test_a_subnormal_quotient_is_flushed(device):
    x, y = np.float16([2**-12, -(2**-12), 2**-12]), np.float16([8, 8, 4])
    result = run(device, FLOATS, "Div(c, a, b, count);", x, y)
    npurig.assert_close(result, np.float16([0, -0.0, 2**-14]), rule="exact")


@pytest.mark.parametrize("length", [1, 7, 8, 9, 63, 64, 65, TILE - 1, TILE, 5 * TILE + 1])
def test_lengths_around_a_block_a_repeat_and_a_tile(device, rng, length):
    check(device, rng, NUMBERS, "Sub(c, a, b, count);", "float32", length)


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_cast_rounds_as_asked(device, rng, mode):
    bodies = {each: f"Cast(c, a, RoundMode::{each}, count);" for each in ROUNDINGS}
    x = (rng.integers(-400, 400, 300) / 4).astype(np.float32)
    result = run(device, bodies.values(), bodies[mode], x, x, "int32")
    npurig.assert_close(result, ROUNDINGS[mode](x.astype(np.float64)).astype(np.int32), rule="exact")


def every_other_lane(a, b):
    return np.where(np.arange(TILE) % 2, 0, a + b)


def one_row_for_all(a, b):
    return (a.reshape(-1, 64) * b[:64]).ravel()


def even_blocks(a, b):
    return np.pad(np.abs(a).reshape(-1, 8)[::2].ravel(), (0, TILE // 2))


def padded(values):
    return np.pad(np.ravel(values), (0, TILE - np.size(values)))


SHAPES = {
    "a mask of bits": (
        "uint64_t mask[2] = {0x5555555555555555, 0}; Add(c, a, b, mask, 8, {1, 1, 1, 8, 8, 8});",
        every_other_lane,
    ),
    "a mask by length": (
        "Adds(c, a, 1.0f, 20, 8, {1, 1, 8, 8});",
        lambda a, b: np.where(np.arange(TILE) % 64 < 20, a + 1, 0),
    ),
    "a repeat stride of zero": ("Mul(c, a, b, 64, 8, {1, 1, 1, 8, 8, 0});", one_row_for_all),
    "a block stride": ("Abs(c, a, 64, 4, {1, 2, 8, 16});", even_blocks),
    "sums of repeats": ("WholeReduceSum(c, a, 64, 8, 1, 1, 8);", lambda a, b: padded(a.reshape(8, 64).sum(axis=1))),
    "maxima of blocks": ("BlockReduceMax(c, a, 8, 64, 1, 1, 8);", lambda a, b: padded(a.reshape(64, 8).max(axis=1))),
    "a product with the destination": (
        "Adds(c, a, 1.0f, TILE); FusedMulAdd(c, a, b, TILE);",
        lambda a, b: a * (a + 1) + b,
    ),
    "one sum": ("ReduceSum(c, a, spare.Get<float>(), 301);", lambda a, b: padded(a[:301].sum())),
    "a block for each element": ("Brcb(c, a, 8, {1, 8});", lambda a, b: a[:64].repeat(8)),
    "a gather in reverse": (
        "LocalTensor<int32_t> offsets = spare.Get<int32_t>(); CreateVecIndex(offsets, 0, TILE);"
        " Muls(offsets, offsets, -4, TILE); Adds(offsets, offsets, int32_t(4 * TILE - 4), TILE);"
        " Gather(c, a, offsets.ReinterpretCast<uint32_t>(), 0, TILE);",
        lambda a, b: a[::-1],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_masks_strides_and_reductions(device, rng, shape):
    bodies = {name: body for name, (body, _) in SHAPES.items()}
    # Whole numbers add to the same bits in any order.
    x, y = (rng.integers(1, 100, (2, TILE)) * [[-1], [2]]).astype(np.float32)
    y += 101
    expected = SHAPES[shape][1](x.astype(np.float64), y.astype(np.float64)).astype(np.float32)
    npurig.assert_close(run(device, bodies.values(), bodies[shape], x, y), expected, rule="exact")


@pytest.mark.parametrize("repeats", [1, 3, 8])
def test_a_sum_follows_its_chips_order(device, rng, repeats):
    """A 910B adds up the sums of its repeats in turn. A 950 adds up to four repeats lane by lane, and more in pairs.

    A 310P and a 310B always add in pairs.
    """
    body = "ReduceSum(c, a, spare.Get<float>(), count);"
    for x in rng.standard_normal((12, repeats, 64)).astype(np.float32):
        if device.chip.family in ("310P", "310B"):
            expected = pairwise(np.pad(pairwise(x).ravel(), (0, 8 - repeats)))
        elif not device.supports("register-api"):
            expected = sum(pairwise(x))
        else:
            expected = pairwise(sum(x) if repeats <= 4 else pairwise(x).ravel())
        npurig.assert_close(run(device, [body], body, x.ravel(), x.ravel())[:1], expected, rule="exact")
